-- 3x3 convolutions with enough channels and pixels to be done by Winograd's method.
local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")

local F = tide.nn.functional

local function convolve(x, ...)
  return F[("conv%dd"):format(x.ndim - 2)](x, ...)
end

-- The output and the gradients of the input and the weight.
local function results(dtype, x, weight, bias, padding)
  x, weight = x:to(dtype):detach():requires_grad_(), weight:to(dtype):detach():requires_grad_()
  local y = convolve(x, weight, bias:to(dtype), { padding = padding })
  local upstream = tide.arange(y:numel(), { dtype = "float64" }):pow(2):sin():to(dtype):view(y.shape)
  return { y, table.unpack(tide.autograd.grad({ y }, { x, weight }, { grad_outputs = { upstream } })) }
end

-- float64 is always summed directly, and convolution_spec.lua holds that to the definition.
local function check(x, weight, padding)
  local bias = tide.randn(weight:size(1))
  local expected = results("float64", x, weight, bias, padding)
  for _, isa in ipairs(select(2, core.get_isa())) do
    core.set_isa(isa)
    for i, actual in ipairs(results("float32", x, weight, bias, padding)) do
      local worst = (actual - expected[i]):abs():max() / expected[i]:abs():max()
      assert.is_true(worst:item() < 5e-6, ("result %d of %s with %s, %s"):format(i, x.shape, weight.shape, isa))
    end
  end
end

describe("Winograd's convolution", function()
  before_each(function() tide.manual_seed(1) end)
  checks.with_settings_restored()

  it("handles every padding, and sizes that end inside a tile", function()
    for i, padding in ipairs({ 0, 1, 2, { 5, 0 } }) do
      check(tide.randn(2, 20, 12 + i, 19 - i), tide.randn(24, 20, 3, 3), padding)
    end
  end)

  it("handles channel counts on either side of a vector, a panel and a block", function()
    for _, channels in ipairs({ { 16, 16 }, { 33, 65 }, { 275, 17 }, { 17, 140 } }) do
      check(tide.randn(1, channels[1], 12, 12), tide.randn(channels[2], channels[1], 3, 3), 1)
    end
  end)

  it("handles a few tiles", function()
    for _, size in ipairs({ { 7, 7 }, { 4, 12 }, { 14, 4 } }) do
      check(tide.randn(1, 53, table.unpack(size)), tide.randn(70, 53, 3, 3), 1)
    end
  end)

  it("gives the same when compiled with what follows, even if that is in place or not finite", function()
    tide.set_num_threads(1)
    local x, weight, other = tide.randn(2, 16, 27, 30), tide.randn(16, 16, 3, 3), tide.randn(2, 16, 27, 30)
    for _, corner in ipairs({ 1, math.huge }) do
      x[{ 2, 1, 27, 30 }] = corner
      for _, join in ipairs({ tide.add, function(y, rest) return rest:add_(y) end }) do
        local function block()
          local rest = other:contiguous({ memory_format = "channels_last" })
          return join(F.conv2d(x, weight, { padding = 1 }), rest):relu_()
        end
        assert.is_true(tide.equal(block(), tide.compile(block)()))
      end
    end
  end)

  it("handles 3 dims, with any number of planes in the kernel", function()
    check(tide.randn(2, 17, 3, 8, 7), tide.randn(19, 17, 3, 3, 3), 1)
    check(tide.randn(1, 50, 4, 8, 8), tide.randn(16, 50, 4, 3, 3), { 1, 1, 1 })
    check(tide.randn(1, 16, 2, 8, 8), tide.randn(16, 16, 1, 3, 3), { 2, 1, 1 })
  end)

  it("reads a weight in any layout", function()
    local x = tide.randn(2, 20, 12, 12)
    check(x, tide.randn(35, 20, 3, 3):contiguous({ memory_format = "channels_last" }), 1)
    check(x, tide.randn(3, 3, 20, 35):permute(4, 3, 2, 1), 1)
    check(x, tide.randn(35, 40, 3, 6)[{ {}, { 1, -1, 2 }, {}, { 1, -1, 2 } }], 1)
    check(x, tide.randn(1, 20, 3, 1):expand(35, 20, 3, 3), 1)
  end)

  it("gives the same however the work is shared", function()
    for _, count in ipairs({ 1, 2, 5 }) do
      tide.set_num_threads(count)
      check(tide.randn(3, 16, 32, 36), tide.randn(24, 16, 3, 3), 1)
      check(tide.randn(1, 70, 8, 8), tide.randn(135, 70, 3, 3), 1)
    end
  end)

  it("keeps an infinity to the pixels and the taps that it reaches", function()
    local x, weight = tide.ones(1, 16, 16, 16), tide.ones(16, 16, 3, 3):requires_grad_()
    x[{ 1, 1, 1, 1 }] = math.huge
    local y = F.conv2d(x, weight)
    assert.same({ { math.huge, 144 }, { 144, 144 } }, y[{ 1, 1, { 1, 2 }, { 1, 2 } }]:tolist())
    y:sum():backward()
    assert.same({ math.huge, 196, 196 }, weight.grad[{ 1, 1, 1 }]:tolist())
  end)
end)
