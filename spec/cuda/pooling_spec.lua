-- Pooling in the forms that wide channels and large windows choose.
local gpu = require("spec.support.gpu")
local tide = require("tide")

local F = tide.nn.functional

local function check(f, size, format, dtype)
  gpu.check_same(function(device)
    local x = tide.randn(size):to(dtype or "float32"):contiguous({ memory_format = format }):to(device)
    local y, positions = f(x:requires_grad_())
    y:backward(tide.randn(y.shape):to(y.dtype):to(device))
    return y, x.grad, positions
  end)
end

gpu.need(describe, pending)("on a GPU, pooling", function()
  it("takes channels in packs", function()
    local function maxima(x) return F.max_pool2d(x, 3, { stride = 2, padding = 1, return_indices = true }) end
    check(maxima, { 2, 16, 7, 6 }, "channels_last", "bfloat16")
    check(function(x) return F.avg_pool2d(x, 3, 2, 1, true) end, { 2, 8, 8, 6 }, "channels_last")
  end)

  it("gives a block to each large window", function()
    for _, format in ipairs({ "contiguous_format", "channels_last" }) do
      check(function(x) return F.adaptive_max_pool2d(x, { 2, 1 }, true) end, { 1, 4, 33, 19 }, format)
      check(function(x) return F.avg_pool2d(x, { 19, 17 }) end, { 1, 4, 19, 17 }, format)
    end
  end)

  it("chooses the last NaN or the first maximum of a large window", function()
    local x = tide.zeros(3, 600)
    x[1][70], x[1][500], x[2][3], x[2][300], x[2][599] = 1, 1, 0 / 0, 0 / 0, 5
    x[3] = -math.huge
    local _, positions = F.adaptive_max_pool1d(x:cuda(), 1, true)
    assert.same({ { 70 }, { 300 }, { 1 } }, positions:tolist())
  end)
end)
