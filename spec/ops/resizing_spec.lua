local checks = require("spec.support.checks")
local tide = require("tide")
local F = tide.nn.functional

describe("pad", function()
  local row = tide.tensor({ { 1, 2, 3, 4 } })

  it("fills the margins in each mode", function()
    assert.same({ { 9, 9, 1, 2, 3, 4, 9 } }, F.pad(row, { 2, 1 }, "constant", 9):tolist())
    assert.same({ { 3, 2, 1, 2, 3, 4, 3 } }, F.pad(row, { 2, 1 }, "reflect"):tolist())
    assert.same({ { 1, 1, 1, 2, 3, 4, 4 } }, F.pad(row, { 2, 1 }, "replicate"):tolist())
    assert.same({ { 3, 4, 1, 2, 3, 4, 1 } }, F.pad(row, { 2, 1 }, "circular"):tolist())
  end)

  it("takes the last dim first, and fills corners", function()
    local square = tide.tensor({ { { 1, 2 }, { 3, 4 } } })
    assert.same({ { { 4, 3, 4 }, { 2, 1, 2 }, { 4, 3, 4 } } }, F.pad(square, { 1, 0, 1, 0 }, "reflect"):tolist())
    assert.same({ { { 1, 2, 0 }, { 3, 4, 0 } } }, F.pad(square, { 0, 1 }):tolist())
  end)

  it("crops by a negative margin, before wrapping but after reflecting", function()
    assert.same({ { 3, 4, 3 } }, F.pad(row, { -2, 1 }, "circular"):tolist())
    assert.same({ { 3, 4, 3, 2, 1 } }, F.pad(row, { -2, 3 }, "reflect"):tolist())
  end)

  it("gives a copy even with no margins, and fills all around an empty tensor", function()
    F.pad(row, { 0, 0 }):zero_()
    assert.equal(10, row:sum():item())
    assert.same({ 7, 7, 7 }, F.pad(tide.zeros(0), { 1, 2 }, "constant", 7):tolist())
  end)

  it("refuses margins that the mode cannot fill", function()
    checks.fails(function() F.pad(row, { 4, 0 }, "reflect") end, "dim 2 of i64[1, 4]", "at most 3")
    checks.fails(function() F.pad(row, { 0, 5 }, "circular") end, "at most 4")
    checks.fails(function() F.pad(row, { -3, -2 }) end, "removes more than its 4")
    checks.fails(function() F.pad(row, { math.mininteger, math.maxinteger }) end, "removes more")
    checks.fails(function() F.pad(row, { math.maxinteger, math.maxinteger }) end, "cannot pad dim 2")
    checks.fails(function() F.pad(row, { 1 }) end, "two for each dim")
    checks.fails(function() F.pad(row, { 1, 1 }, "reflect", 2) end, 'only the mode "constant"')
    checks.fails(function() F.pad(row:to("uint8"), { 1, 1 }, "constant", 256) end, "does not fit in uint8")
  end)
end)

-- Expected values that are not plain arithmetic are PyTorch's.
local ramp = tide.tensor({ { { { 0.0, 10, 40, 70 } } } })

describe("interpolate", function()
  local function resized(width, options)
    return F.interpolate(ramp, { 1, width }, options):flatten()
  end

  it("samples with each filter", function()
    checks.near({ 0, 10, 40 }, resized(3, { mode = "nearest" }))
    checks.near({ 0, 40, 70 }, resized(3, { mode = "nearest-exact" }))
    checks.near({ 5, 25, 55 }, resized(3, { mode = "area" }))
    checks.near({ 0, 25, 70 }, resized(3, { mode = "bilinear", align_corners = true }))
    checks.near({ -0.868056, 2.1875, 14.652773, 33.263889, 57.8125, 72.604172 }, resized(6, { mode = "bicubic" }), 1e-4)
    checks.near({ 6.776859, 51.652893 }, resized(2, { mode = "bicubic", antialias = true }), 1e-4)
    checks.near({ -0.06516, 23.75, 65.536911 }, resized(3, { mode = "lanczos", antialias = true }), 1e-4)
  end)

  it("antialiases only on request", function()
    local spike = tide.tensor({ { { { 0.0, 0, 0, 70 } } } })
    checks.near({ 0, 35 }, F.interpolate(spike, { 1, 2 }, { mode = "bilinear" }):flatten())
    checks.near({ 0, 30 }, F.interpolate(spike, { 1, 2 }, { mode = "bilinear", antialias = true }):flatten())
  end)

  it("spaces samples by scale_factor, unless that is recomputed from the sizes", function()
    local options = { scale_factor = { 1, 1.4 }, mode = "bilinear" }
    checks.near({ 0, 5.714286, 18.571432, 40, 61.428574 }, F.interpolate(ramp, options):flatten(), 1e-4)
    options.recompute_scale_factor = true
    checks.near({ 0, 7, 25, 49, 70 }, F.interpolate(ramp, options):flatten(), 1e-4)
  end)

  it("rounds bytes and keeps them in range", function()
    local edge = tide.tensor({ { { { 0, 255 } } } }, { dtype = "uint8" })
    assert.same({ 0, 64, 191, 255 }, F.interpolate(edge, { 1, 4 }, { mode = "bilinear" }):flatten():tolist())
    assert.same({ 0, 58, 197, 255 }, F.interpolate(edge, { 1, 4 }, { mode = "bicubic" }):flatten():tolist())
  end)

  it("keeps channels last", function()
    local x = tide.rand(2, 3, 4, 4):contiguous({ memory_format = "channels_last" })
    assert.is_true(F.interpolate(x, { scale_factor = 2 }):is_contiguous({ memory_format = "channels_last" }))
  end)

  it("refuses settings that contradict each other", function()
    checks.fails(function() F.interpolate(ramp) end, "either size or scale_factor")
    checks.fails(function() F.interpolate(ramp, 2, 2) end, "either size or scale_factor")
    checks.fails(function() F.interpolate(ramp, { 1, 2, 3 }) end, "size has 3 values")
    checks.fails(function() F.interpolate(ramp, { scale_factor = { 1, "2" } }) end, "item 2 of scale_factor")
    checks.fails(function() F.interpolate(ramp, 2, { mode = "linear" }) end, '"linear" needs 3 dims')
    checks.fails(function() F.interpolate(ramp, 2, { align_corners = false }) end, "takes no align_corners")
    for _, factor in ipairs({ 0.1, -1, 0 / 0, 1e300 }) do
      checks.fails(function() F.interpolate(ramp, { scale_factor = factor }) end, "cannot scale dim 3")
    end
  end)
end)

describe("grid_sample", function()
  local grid = tide.tensor({ { { { -1.5, 0 }, { 0.1, 0 }, { 1, 0 } } } })

  it("reads x before y, and treats the outside as padding_mode says", function()
    checks.near({ 0, 31, 35 }, F.grid_sample(ramp, grid):flatten())
    checks.near({ 0, 31, 70 }, F.grid_sample(ramp, grid, "bilinear", "border"):flatten())
    checks.near({ 5, 31, 70 }, F.grid_sample(ramp, grid, "bilinear", "reflection"):flatten())
    checks.near({ 0, 40, 0 }, F.grid_sample(ramp, grid, "nearest"):flatten())
    checks.near({ 2.1875, 28.795021, 75.625 }, F.grid_sample(ramp, grid, "bicubic", "reflection"):flatten(), 1e-4)
  end)

  it("stays inside the image for wild coordinates", function()
    local wild = tide.tensor({ { { { 1e30, 0 }, { 0, -1e30 }, { 0 / 0, 0 } } } })
    checks.near({ 0, 0, 0 / 0 }, F.grid_sample(ramp, wild):flatten())
  end)

  it("mirrors an image with a grid from affine_grid", function()
    local mirror = F.affine_grid(tide.tensor({ { { -1.0, 0, 0 }, { 0, 1, 0 } } }), ramp.shape)
    checks.near({ 70, 40, 10, 0 }, F.grid_sample(ramp, mirror):flatten(), 1e-4)
    checks.fails(function() F.affine_grid(tide.zeros(1, 2, 3), { 1, 4, 4 }) end, "does not fit the size")
    checks.fails(function() F.affine_grid(tide.zeros(1, 2, 3), tide.ones(40):long():tolist()) end, "size has 40 dims")
  end)
end)

describe("rearranging", function()
  local image = tide.arange(1.0, 7):view(1, 1, 2, 3)

  it("unfolds patches into columns, and adds overlaps when it folds them", function()
    local columns = F.unfold(image, 2)
    assert.same({ { { 1, 2 }, { 2, 3 }, { 4, 5 }, { 5, 6 } } }, columns:tolist())
    assert.same({ { { { 1, 4, 3 }, { 4, 10, 6 } } } }, F.fold(columns, { 2, 3 }, 2):tolist())
    checks.fails(function() F.fold(columns, { 3, 3 }, 2) end, "channels * 4, 4")
    checks.fails(function() F.unfold(image, 3) end, "height is 2")
  end)

  it("shuffles channels into pixels and back", function()
    local channels = tide.arange(1, 9):view(4, 1, 2)
    assert.same({ { { 1, 3, 2, 4 }, { 5, 7, 6, 8 } } }, F.pixel_shuffle(channels, 2):tolist())
    assert.same(channels:tolist(), F.pixel_unshuffle(F.pixel_shuffle(channels, 2), 2):tolist())
    checks.fails(function() F.pixel_shuffle(channels, 3) end, "a multiple of 9")
  end)

  it("puts maxima back where they were", function()
    local maxima, indices = F.max_pool2d(image, 2, { return_indices = true })
    assert.same({ { { { 0, 0, 0 }, { 0, 5, 0 } } } },
      F.max_unpool2d(maxima, indices, 2, { output_size = image.shape }):tolist())
    checks.fails(function() F.max_unpool2d(maxima, indices, 2) end, "the position 5", "1..4")
  end)

  it("takes norms of windows, and of neighbouring channels", function()
    checks.near({ { 5, 13 } }, F.lp_pool1d(tide.tensor({ { 3.0, 4, -5, 12 } }), 2, 2))
    checks.near({ 1 / 2, 2 / 6 }, F.local_response_norm(tide.tensor({ { { 1.0 }, { 2 } } }), 2, 2, 1):flatten())
  end)
end)
