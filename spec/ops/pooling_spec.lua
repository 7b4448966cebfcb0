local checks = require("spec.support.checks")
local core = require("tide.core")
local layouts = require("spec.support.layouts")
local tide = require("tide")

local F = tide.nn.functional
local fails, near = checks.fails, checks.near

local function row(values)
  return tide.tensor({ values }):float()
end

local function gradient(pool, x)
  x = x:detach():requires_grad_()
  pool(x):sum():backward()
  return x.grad
end

describe("max pooling", function()
  it("gives each window's maximum, and its position in the channel from 1", function()
    local image = tide.tensor({ { { 9.0, 2, 3, 4 }, { 5, 6, 7, 8 } } })
    local values, positions = F.max_pool2d(image, 2, { return_indices = true })
    assert.same({ { { { 9, 8 } } }, { { { 1, 8 } } } }, { values:tolist(), positions:tolist() })
    assert.equal("int64", positions.dtype)
    assert.equal(1, select("#", F.max_pool2d(image, 2)))
  end)

  it("never chooses padding", function()
    local values, positions = F.max_pool1d(row({ -math.huge, -3, -2 }), 2, 2, 1, { return_indices = true })
    assert.same({ { { -math.huge, -2 } }, { { 1, 3 } } }, { values:tolist(), positions:tolist() })
  end)

  it("lets NaN win", function()
    near({ { 0 / 0, 0 / 0, 5 } }, F.max_pool1d(row({ 0 / 0, 9, 9, 0 / 0, 4, 5 }), 2))
  end)

  it("spaces a window's elements by the dilation", function()
    near({ { 3, 9, 5 } }, F.max_pool1d(row({ 1, 9, 3, 4, 5 }), 2, 1, { dilation = 2 }))
  end)

  it("keeps a partial window in ceil_mode, unless it starts in the padding", function()
    near({ { 2, 3 } }, F.max_pool1d(row({ 1, 2, 3 }), 2, { ceil_mode = true }))
    near({ { 1, 3 } }, F.max_pool1d(row({ 1, 2, 3 }), 2, 2, 1, { ceil_mode = true }))
  end)

  it("sends the gradient to the first of equals, once for each window", function()
    near({ { 0, 3, 0 } }, gradient(function(x) return F.max_pool1d(x, 3, 1, 1) end, row({ 1, 7, 7 })))
  end)

  it("keeps an infinite gradient from the elements that lost", function()
    near({ { 0, math.huge } }, gradient(function(x) return F.max_pool1d(x, 2) * math.huge end, row({ 1, 2 })))
  end)

  it("stays inside the gradient whatever positions it is given", function()
    local backward, positions = core.op("max_pool_backward"), tide.tensor({ { 0, 5, -7, 1 << 30 } })
    local grad = backward(row({ 1, 1, 1, 1 }), { 1 }, { 1 }, { 0 }, { 1 }, "floor", { 1, 4 }, "row_major", positions)
    near({ { 0, 0, 0, 0 } }, grad)
  end)
end)

describe("average pooling", function()
  local x = row({ 3, 6, 9, 12 })

  it("counts padding unless told not to", function()
    near({ { 3, 9 } }, F.avg_pool1d(x, 3, 2, 1))
    near({ { 4.5, 9 } }, F.avg_pool1d(x, 3, 2, 1, { count_include_pad = false }))
  end)

  it("does not count what a partial window has beyond the padding", function()
    near({ { 3, 9, 6 } }, F.avg_pool1d(x, 3, 2, 1, true))
  end)

  it("divides by divisor_override", function()
    near({ { { -15 } } }, F.avg_pool2d(x:view({ 1, 2, 2 }), 2, { divisor_override = -2 }))
  end)

  it("gives no gradient to elements outside every window", function()
    near({ { 0.5, 0.5, 0, 0 } }, gradient(function(input) return F.avg_pool1d(input, 2, 3) end, x))
  end)
end)

describe("adaptive pooling", function()
  it("overlaps windows where the sizes do not divide", function()
    near({ { 1.5, 3, 4.5 } }, F.adaptive_avg_pool1d(row({ 1, 2, 3, 4, 5 }), 3))
    near({ { 2, 4, 5 } }, F.adaptive_max_pool1d(row({ 1, 2, 3, 4, 5 }), 3))
  end)

  it("can enlarge", function()
    near({ { 2, 3, 4 } }, F.adaptive_avg_pool1d(row({ 2, 4 }), 3))
  end)

  it("averages a large channel without drift", function()
    near({ { { 0.1 } } }, F.adaptive_avg_pool2d(tide.full({ 1, 1000, 1000 }, 0.1), 1), 1e-6)
  end)

  it("can give nothing, and then has a gradient of zero", function()
    near({ { 0, 0 } }, gradient(function(x) return F.adaptive_max_pool1d(x, 0) end, row({ 1, 2 })))
    near({ { 0, 0 } }, gradient(function(x) return F.adaptive_avg_pool1d(x, 0) end, row({ 1, 2 })))
  end)
end)

describe("pooling", function()
  -- Windows of 2 that do not overlap are dims of their own in a view.
  local function by_reduction(reduce)
    return function(x)
      local n, c, d, h, w = table.unpack(x.shape)
      return reduce(x:reshape({ n, c, d // 2, 2, h // 2, 2, w // 2, 2 }), { 4, 6, 8 })
    end
  end

  for name, definition in pairs({ max_pool3d = by_reduction(tide.amax), avg_pool3d = by_reduction(tide.mean) }) do
    for _, layout in ipairs({ "contiguous", "channels_last" }) do
      it(("with %s equals a reduction on a large input, and keeps it %s"):format(name, layout), function()
        for _, channels in ipairs({ 3, 77 }) do
          local shape = { 3, channels, 2, 6, 140 }
          local x = layouts[layout](tide.randperm(3 * channels * 1680):double():view(shape)):float():requires_grad_()
          local y, expected = F[name](x, 2), definition(x)
          local weights = tide.randn(y.shape)
          local grad = tide.autograd.grad(y, { x }, weights)[1]
          assert.equal(0, (y - expected):abs():max():item())
          assert.equal(0, (grad - tide.autograd.grad(expected, { x }, weights)[1]):abs():max():item())
          assert.same({ x:stride(2) == 1, x:stride(2) }, { y:stride(2) == 1, grad:stride(2) })
        end
      end)
    end
  end

  it("passes an empty batch through", function()
    assert.same({ 0, 3, 2, 2 }, { table.unpack(F.max_pool2d(tide.zeros({ 0, 3, 4, 4 }), 2).shape) })
  end)

  it("takes no longer for a window that is nearly all padding", function()
    near({ { 2, 2 } }, F.max_pool1d(row({ 1, 2 }), (1 << 31) - 1, 1, (1 << 30) - 1))
  end)

  describe("refuses", function()
    local image = tide.zeros({ 1, 4, 5 })

    it("an input with the wrong dims, no positions, or integers", function()
      fails(function() F.max_pool3d(image, 2) end, "max_pool3d", "[1, 4, 5]", "[channels, depth, height, width]")
      fails(function() F.adaptive_avg_pool1d(tide.zeros({ 2, 0 }), 1) end, "[2, 0] has 0 positions")
      fails(function() F.avg_pool2d(image:long(), 2) end, "int64")
    end)

    it("a window that is larger than the input", function()
      fails(function() F.max_pool2d(image, 3, { dilation = 2 }) end, "[1, 4, 5]", "dim 2", "spans 5", "has 4")
    end)

    it("windows that hold only padding", function()
      fails(function() F.avg_pool2d(image, 3, 1, 2) end, "padding 2", "kernel_size 3", "at most half")
      fails(function() F.max_pool1d(row({ 1, 2 }), 2, 1, 1, 3) end, "dilation 3 steps over")
    end)

    it("settings that are out of range", function()
      fails(function() F.max_pool2d(image, 0) end, "kernel_size cannot be 0")
      fails(function() F.max_pool2d(image, 2, { 1, 0 }) end, "stride cannot be 0")
      fails(function() F.max_pool2d(image, 2, 2, -1) end, "padding cannot be -1")
      fails(function() F.max_pool2d(image, 2, 2, 0, math.maxinteger) end, "dilation cannot be 9223372036854775807")
      fails(function() F.max_pool2d(image, { 2, 2, 2 }) end, "kernel_size has 3 values")
      fails(function() F.avg_pool2d(image, 2, { divisor_override = 0 }) end, "divisor_override cannot be 0")
      fails(function() F.adaptive_max_pool2d(image, -1) end, "output_size cannot be -1")
      fails(function() F.adaptive_max_pool2d(image, 1 << 20) end, "1099511627776 positions")
    end)
  end)
end)
