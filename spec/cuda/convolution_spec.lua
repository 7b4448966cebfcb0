-- Convolutions that are large enough to go to cuDNN. The generic spec's samples mostly run directly.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")

local F = tide.nn.functional

-- The result of f(input, weight, bias), and its gradients.
local function check(f, sizes, dtype)
  gpu.check_same(function(device)
    local args = {}
    for i, size in ipairs(sizes) do
      args[i] = tide.randn(size):to(dtype or "float32"):to(device):requires_grad_()
    end
    local y = f(table.unpack(args))
    y:backward(tide.randn(y.shape):to(y.dtype):to(device))
    return y, args[1].grad, args[2].grad, args[3] and args[3].grad
  end)
end

local function with(f, options)
  return function(x, weight, bias) return f(x, weight, bias, options) end
end

gpu.need(describe, pending)("on a GPU, a convolution", function()
  it("takes every float dtype, and is true float32", function()
    for _, dtype in ipairs({ "float16", "bfloat16", "float32", "float64" }) do
      check(with(F.conv2d, { padding = 1 }), { { 2, 16, 6, 5 }, { 8, 16, 3, 3 } }, dtype)
    end
  end)

  it("takes 1 to 3 dims with groups, strides, dilation and a bias", function()
    local options = { stride = 2, padding = 2, dilation = 2, groups = 2 }
    check(with(F.conv1d, options), { { 3, 32, 60 }, { 16, 16, 3 }, { 16 } })
    check(with(F.conv3d, options), { { 2, 16, 5, 6, 7 }, { 12, 8, 2, 3, 2 }, { 12 } })
    options.output_padding = 1
    check(with(F.conv_transpose2d, options), { { 2, 16, 6, 7 }, { 16, 8, 3, 2 }, { 16 } })
  end)

  it("takes padding that differs between the ends", function()
    check(with(F.conv2d, { padding = "same" }), { { 2, 16, 6, 5 }, { 12, 16, 2, 4 } })
    for _, padding in ipairs({ 0, 2 }) do
      local options = { padding = padding, dilation = 3, output_padding = { 2, 0 } }
      check(with(F.conv_transpose2d, options), { { 2, 16, 6, 7 }, { 16, 12, 2, 3 } })
    end
  end)

  it("takes a weight that starts anywhere", function()
    gpu.check_same(function(device)
      local all = tide.randn(2 * 16 * 16 + 1):to(device)
      local x = tide.randn(2, 16, 12, 12):to(device)
      local function convolve(first) return F.conv2d(x, all:narrow(1, first, 2 * 16 * 16):view(32, 16, 1, 1)) end
      return convolve(1), convolve(2)
    end)
  end)

  it("rounds to TF32 only while that is allowed", function()
    local x, weight = tide.full({ 1, 32, 8, 8 }, 1 + 2 ^ -12):cuda(), tide.ones(32, 32, 1, 1):cuda()
    tide.cuda.allow_tf32(true)
    local ok, rounded = pcall(F.conv2d, x, weight)
    tide.cuda.allow_tf32(false)
    assert(ok, rounded)
    assert.near(32, rounded:max():item(), 0.01)
    assert.equal(32 + 2 ^ -7, F.conv2d(x, weight):min():item())
  end)

  it("gives the same with a compiled ReLU", function()
    local function layer(x, weight, bias)
      local y <close> = F.conv2d(x, weight, bias)
      return y:relu()
    end
    local args = { tide.randn(1, 32, 8, 8):cuda(), tide.randn(32, 32, 1, 1):cuda(), tide.randn(32):cuda() }
    local compiled = tide.compile(layer)
    for _ = 1, 4 do
      checks.near(layer(table.unpack(args)), compiled(table.unpack(args)))
    end
  end)

  it("works where cuDNN suggests no engine, or has none for the shape", function()
    local code = [[local tide = require("tide")
      local x, weight = tide.ones(1, 32, 8, 8):cuda():requires_grad_(), tide.ones(32, 32, 1, 1):cuda():requires_grad_()
      local y = tide.nn.functional.conv2d(x, weight, tide.ones(32):cuda())
      y:sum():backward()
      io.write(("%g %g %g"):format(y:mean():item(), x.grad:mean():item(), weight.grad:mean():item()))]]
    for _, trait in ipairs({ "fallback", "narrow" }) do
      assert.same({ "33 32 64", 0 }, { checks.run(code, "TIDE_SIMULATOR_CUDNN=" .. trait) })
    end
  end)

  it("says so if cuDNN has no engines at all", function()
    if not gpu.is_simulated() then pending("only the stand-in can lose its engines") end
    local code = [[local tide = require("tide")
      tide.nn.functional.conv2d(tide.ones(1, 32, 8, 8):cuda(), tide.ones(32, 32, 1, 1):cuda())]]
    assert.matches("cuDNN has no engine for any convolution", (checks.run(code, "TIDE_SIMULATOR_CUDNN=nothing")))
  end)

  it("does without a workspace when memory is short, before tuning and after", function()
    local code = [[local tide = require("tide")
      local x, weight = tide.ones(2, 32, 8, 8):cuda(), tide.ones(32, 32, 1, 1):cuda()
      local function mean(input) return tide.nn.functional.conv2d(input, weight):mean():item() end
      local roomy = mean(x)
      tide.limit_memory(200e3, "cuda")
      io.write(("%g %g %g"):format(roomy, mean(x), mean(x:narrow(1, 1, 1))))]]
    assert.same({ "32 32 32", 0 }, { checks.run(code) })
  end)

  it("is tuned once", function()
    local function waits(calls)
      return gpu.count(pending, ([[local x, weight = tide.ones(1, 32, 8, 8):cuda(), tide.ones(32, 32, 1, 1):cuda()
        for _ = 1, %d do tide.nn.functional.conv2d(x, weight) end]]):format(calls)).waits
    end
    assert.equal(waits(1), waits(3))
  end)
end)
