local checks = require("spec.support.checks")
local core = require("tide.core")
local images = require("spec.support.images")
local tide = require("tide")

local Resize = tide.nn.image.Resize

local ROW = { 0, 200, 30, 255, 10, 90, 70 }

-- ROW at 3 and at 9 pixels, from OpenCV in float32 and from Pillow in uint8.
local OPENCV = {
  nearest_neighbor = { { 0, 30, 10 }, { 0, 0, 200, 30, 255, 255, 10, 90, 70 } },
  bilinear = { { 133.333, 255, 83.333 }, { 0, 133.333, 124.444, 80, 255, 64.444, 54.444, 83.333, 70 } },
  bicubic = { { 155.926, 255, 92.593 }, { -13.169, 155.926, 127.668, 64.516, 255, 56.979, 36.886, 92.593, 68.683 } },
  area = { { 90, 120.714, 70 }, { 0, 142.857, 127.143, 62.143, 255, 45, 55.714, 84.286, 70 } },
}
OPENCV.auto = { OPENCV.area[1], OPENCV.bilinear[2] }
local PILLOW = {
  nearest_neighbor = { { 200, 255, 90 }, { 0, 200, 200, 30, 255, 10, 90, 90, 70 } },
  bilinear = { { 92, 131, 66 }, { 0, 133, 124, 80, 255, 64, 54, 83, 70 } },
  bicubic = { { 94, 129, 67 }, { 0, 148, 128, 62, 255, 52, 43, 89, 69 } },
  area = { { 100, 98, 80 }, { 0, 200, 200, 30, 255, 10, 90, 90, 70 } },
}

-- As a row and as a column, with one channel and with three.
local function check_line(expected, line, options, tolerance)
  for channels = 1, 3, 2 do
    options.channels = channels
    local row = tide.tensor(line, { dtype = options.dtype }):view(1, 1, #line, 1):expand(1, 1, #line, channels)
    checks.near(expected, Resize({ #expected, 1 }, options)(row)[{ 1, 1, {}, -1 }], tolerance)
    checks.near(expected, Resize({ 1, #expected }, options)(row:transpose(2, 3))[{ 1, {}, 1, -1 }], tolerance)
  end
end

local function blank(width, height)
  return tide.zeros(height, width, 3, { dtype = "uint8" })
end

describe("nn.image.Resize", function()
  local best, available = core.get_isa()
  after_each(function() core.set_isa(best) end)

  for _, isa in ipairs(available) do
    it("samples as OpenCV does, and with antialias as Pillow does, on " .. isa, function()
      core.set_isa(isa)
      for size = 1, 2 do
        for name, results in pairs(OPENCV) do
          check_line(results[size], ROW, { interpolation_type = name, dtype = "float32" }, 1e-3)
          local levels = tide.tensor(results[size]):clamp(0, 255):tolist()
          check_line(levels, ROW, { interpolation_type = name, dtype = "uint8" }, 0.5)
        end
        for name, results in pairs(PILLOW) do
          check_line(results[size], ROW, { interpolation_type = name, dtype = "uint8", antialias = true }, 0)
        end
      end
    end)
  end

  it("antialiases only when told to, whatever the dtype", function()
    for _, dtype in ipairs({ "uint8", "float32" }) do
      check_line({ 0, 30 }, { 0, 0, 0, 70 }, { interpolation_type = "bilinear", dtype = dtype, antialias = true })
      check_line({ 0, 35 }, { 0, 0, 0, 70 }, { interpolation_type = "bilinear", dtype = dtype })
    end
  end)

  it("takes the width first", function()
    local resized, scale, new_size = Resize({ 4, 2 })(tide.tensor_buffer({ blank(8, 4), blank(2, 8) }))
    assert.same({ 2, 2, 4, 3 }, { table.unpack(resized.shape) })
    assert.same({ { 0.5, 0.5 }, { 2, 0.25 } }, scale:tolist())
    assert.is_nil(new_size)
  end)

  it("casts after it has resized", function()
    local options = { channels = 1, dtype = "float32" }
    assert.equal(1, Resize({ 1, 1 }, options)(tide.tensor_buffer({ images.grey({ { 0, 1, 1 } }) })):item())
    local floats = tide.tensor({ -5, 0 / 0, 7.6, 300 }):view(1, 1, 4, 1)
    assert.same({ 0, 0, 8, 255 },
      Resize({ 4, 1 }, { channels = 1, interpolation_type = "nn" })(floats):flatten():tolist())
  end)

  it("keeps the aspect ratio, within the limit on the other side", function()
    local function size(width, height, target, options)
      options.keep_aspect_ratio = true
      local resized, _, new_size = Resize(target, options)(tide.tensor_buffer({ blank(width, height) }))
      assert.same({ resized[1]:size(2), resized[1]:size(1) }, new_size[1]:tolist())
      return new_size[1]:tolist()
    end
    assert.same({ 341, 256 }, size(500, 375, 256, {}))
    assert.same({ 75, 100 }, size(375, 500, 80, { max_size = 100 }))
    assert.same({ 2, 2 }, size(5, 4, 2, {})) -- 2.5 goes to the even side
    assert.same({ 20, 5 }, size(40, 10, 20, { resize_side = "longer" }))
    assert.same({ 32, 8 }, size(40, 10, 20, { resize_side = "longer", min_size = 8 }))
    assert.same({ 4, 1 }, size(400, 1, 4, { resize_side = "longer" }))
  end)

  it("reads a crop in place", function()
    local crop = images.ruler(8, 9)[{ { 3, 6 }, { 2, 5 } }]
    local resized = Resize({ 2, 2 }, { interpolation_type = "nn" })(tide.tensor_buffer({ crop }))
    assert.same({ { { 2, 1, 0 }, { 2, 3, 0 } }, { { 4, 1, 0 }, { 4, 3, 0 } } }, resized[1]:tolist())
  end)

  it("says which setting or image is wrong", function()
    checks.fails(function() Resize(16) end, "16", "{width, height}")
    checks.fails(function() Resize({ 4, 0 }) end, "{4, 0}")
    checks.fails(function() Resize({ 1 << 20, 1 << 20 }) end, "over the limit")
    checks.fails(function() Resize(16, { keep_aspect_ratio = true, max_size = 15 }) end, "max_size")
    checks.fails(function() Resize({ 4, 2 }, { interpolation_type = "blurry" }) end, "blurry", "bicubic")
    local resize = Resize({ 4, 2 })
    checks.fails(function() resize(tide.tensor_buffer({ tide.zeros(2, 2, 1) })) end, "image 1", "(H, W, 3)")
    checks.fails(function() resize(tide.tensor_buffer({ blank(2, 2), blank(2, 2):long() })) end, "image 2", "int64")
    checks.fails(function() resize(tide.tensor_buffer({ blank(0, 2) })) end, "image 1", "pixels")
    checks.fails(function() resize(tide.tensor_buffer({})) end, "empty")
    checks.fails(function() resize(blank(2, 2)) end, "tensor buffer", "u8[2, 2, 3]")
    local enlarge = Resize(math.maxinteger, { keep_aspect_ratio = true })
    checks.fails(function() enlarge(tide.tensor_buffer({ blank(9, 1) })) end, "9 by 1", "over the limit")
  end)
end)
