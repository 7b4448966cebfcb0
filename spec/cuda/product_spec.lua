-- Matrix products, in each of the ways that shapes, strides and the library's answers choose.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")
local F = tide.nn.functional

local function random(device, ...)
  return tide.randn({ ... }):to(device)
end

-- How many kernels `step` launches once `setup` and earlier steps have run, on the simulator.
local function launches_of(setup, step, prefix)
  local function count(repeats)
    local folder <close> = checks.temporary_folder()
    local output, status = checks.run(
      ([[local tide = require("tide"); local F = tide.nn.functional
         local function random(...) return tide.randn({ ... }):cuda():requires_grad_() end
         %s; for _ = 1, %d do %s end]]):format(setup, repeats, step),
      ("TIDE_SIMULATOR_COUNTS=%s/counts %s"):format(folder.path, prefix or "")
    )
    assert.equal(0, status, output)
    return dofile(folder.path .. "/counts").launches
  end
  return count(4) - count(3)
end

gpu.need(describe, pending)("on a GPU, a matrix product", function()
  it("takes transposed, sliced and repeated operands", function()
    gpu.check_same(function(device)
      local x, y = random(device, 24, 24), random(device, 24, 24)
      local row, column = x:narrow(1, 3, 1), y:narrow(2, 3, 1)
      return x:t():mm(y:t()), x:narrow(2, 1, 8):mm(y:narrow(1, 1, 8)), row:mm(column), column:mm(row),
        row:expand(5, 24):mm(y), x:mm(column:expand(24, 5)), row:matmul(y:expand(3, 24, 24))
    end)
  end)

  it("takes operands and biases that start anywhere, in one shape", function()
    gpu.check_same(function(device)
      local results = {}
      for _, dtype in ipairs({ "float16", "bfloat16", "float32", "float64" }) do
        local all = tide.randn({ 400 }):to(dtype):to(device)
        for _, starts in ipairs({ { 1, 1, 1 }, { 2, 1, 1 }, { 1, 3, 1 }, { 1, 1, 2 }, { 9, 17, 33 } }) do
          local x, weight = all:narrow(1, starts[1], 256):view(16, 16), all:narrow(1, starts[2], 128):view(8, 16)
          results[#results + 1] = F.linear(x, weight, all:narrow(1, starts[3], 8))
        end
      end
      return table.unpack(results)
    end)
  end)

  it("takes batches that are uneven, broadcast or very long", function()
    gpu.check_same(function(device)
      local heads = random(device, 2, 5, 3, 4):transpose(2, 3)
      return heads:matmul(heads:transpose(3, 4)), random(device, 2, 1, 3, 4):matmul(random(device, 3, 4, 2)),
        F.linear(random(device, 130, 2, 4):transpose(1, 2), random(device, 3, 4), random(device, 3)),
        F.linear(heads, random(device, 3, 4)), random(device, 66000, 1, 2):bmm(random(device, 66000, 2, 1))
    end)
  end)

  it("sums 16-bit floats in float32, on any stream", function()
    local ones = tide.ones(2, 4096):bfloat16():cuda()
    local function multiply() return ones:mm(ones:t()):tolist() end
    assert.same({ { 4096, 4096 }, { 4096, 4096 } }, multiply())
    assert.same({ { 4096, 4096 }, { 4096, 4096 } }, tide.cuda.stream(tide.cuda.Stream(), multiply))
  end)

  it("keeps all of float32's bits by default", function()
    local x = tide.full({ 64, 64 }, 1 + 2 ^ -20):cuda()
    assert.is_true(x:mm(tide.eye(64):cuda()):cpu():equal(x:cpu()))
  end)

  it("is the bias, or zero, when there is nothing to sum", function()
    local x, weight = tide.ones(2, 0):cuda(), tide.ones(3, 0):cuda()
    assert.same({ { 0, 0, 0 }, { 0, 0, 0 } }, F.linear(x, weight):tolist())
    assert.same({ { 1, 2, 3 }, { 1, 2, 3 } }, F.linear(x, weight, tide.tensor({ 1.0, 2, 3 }):cuda()):tolist())
  end)

  it("multiplies integers across tiles, and lets them wrap", function()
    gpu.check_same(function(device)
      local x, y = tide.randint(-99, 99, { 2, 19, 35 }), tide.randint(-99, 99, { 2, 18, 35 })
      local bytes = y:to("int8"):to(device)
      return (x * (1 << 50)):to(device):matmul(y:to(device):transpose(2, 3)),
        F.linear(x:to("int8"):to(device), bytes[1], bytes[2]:select(2, 1))
    end)
  end)

  it("outlasts its cache of plans", function()
    local ones = tide.ones(2200):cuda()
    for length = 1, 2200 do
      local part = ones:narrow(1, 1, length)
      assert.equal(length, part:dot(part):item())
    end
  end)

  local RECTIFIES = [[
    local tide = require("tide")
    local x, weight, bias = tide.randn({ 8, 16 }), tide.randn({ 8, 16 }):cuda(), tide.randn({ 8 }):cuda()
    x[1]:fill_(0 / 0)
    local function layer(input)
      local y <close> = tide.nn.functional.linear(input, weight, bias)
      return y:relu()
    end
    local compiled, expected = tide.compile(layer), layer(x:cuda()):cpu()
    assert(expected:allclose(tide.nn.functional.linear(x, weight:cpu(), bias:cpu()):relu(), 1e-4, 1e-4, true))
    for _ = 1, 3 do
      assert(compiled(x:cuda()):cpu():allclose(expected, 0, 0, true))
    end
    local function both(input)
      local y = tide.nn.functional.linear(input, weight, bias)
      return y, y:relu()
    end
    assert(tide.compile(both)(x:cuda()):cpu():lt(0):any():item())
  ]]

  it("gives eager's values, NaN too, with a compiled ReLU", function() assert(load(RECTIFIES))() end)

  if tide.cuda.is_available() and tide.cuda.get_device_name():find("[Ss]imulat") then
    it("gives them whatever the library declines or does to NaN", function()
      for _, trait in ipairs({ "no-bias", "nothing", "drops-nan" }) do
        assert.same({ "", 0 }, { checks.run(RECTIFIES, "TIDE_SIMULATOR_CUBLASLT=" .. trait) })
      end
    end)

    it("is one launch with its bias and a compiled ReLU", function()
      local setup = [[local x, weight, bias = random(8, 16), random(8, 16), random(8)
        local layer = tide.compile(function() local y <close> = F.linear(x, weight, bias); return y:relu() end)]]
      assert.equal(1, launches_of(setup, "layer()"))
    end)

    it("differentiates a linear layer with two products and a sum", function()
      local setup = [[local x, weight, bias = random(2, 8, 16), random(24, 16), random(24)
        local grad = random(2, 8, 24):detach()]]
      local step = "x.grad, weight.grad, bias.grad = nil; F.linear(x, weight, bias):backward(grad)"
      assert.equal(1 + 3, launches_of(setup, step))
    end)
  end
end)
