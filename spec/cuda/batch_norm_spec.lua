-- Batch normalisation of tensors that are shared among blocks, or read in packs.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")

local F = tide.nn.functional

local function check(size, format, dtype)
  gpu.check_same(function(device)
    local norm = tide.nn.BatchNorm2d(size[2])
    tide.nn.init.normal_(norm.weight)
    tide.nn.init.normal_(norm.bias)
    norm:to(device)
    local x = (tide.randn(size) + 2):to(dtype):contiguous({ memory_format = format }):to(device):requires_grad_()
    local y = norm(x)
    y:backward(tide.randn(size):to(dtype):to(device))
    return y, x.grad, norm.weight.grad, norm.bias.grad, norm.running_mean, norm.running_var, norm:eval()(x)
  end)
end

gpu.need(describe, pending)("on a GPU, batch normalisation", function()
  it("takes 16-bit channels last with float32 parameters, in tiles and parts", function()
    check({ 3, 136, 10, 9 }, "channels_last", "bfloat16")
  end)

  it("takes long rows in parts", function() check({ 3, 2, 76, 77 }, "contiguous_format", "float32") end)

  it("joins many parts", function() check({ 2, 1, 139, 141 }, "contiguous_format", "float32") end)

  it("keeps a variance that is small beside the mean, whatever comes first", function()
    local x = tide.arange(6000):remainder(2):float():add(1e6):view(3000, 2):t():reshape(6000, 1)
    local y = F.batch_norm(x:cuda(), { training = true, eps = 0 })
    checks.near({ -1, 1 }, { y:min():item(), y:max():item() })

    x[1] = 0
    local variance = tide.zeros(1):cuda()
    F.batch_norm(x:cuda(), tide.zeros(1):cuda(), variance, { training = true, momentum = 1 })
    assert.near(1, variance:item() / x:double():var():item(), 1e-5)
  end)

  it("gives the same bits with a compiled ReLU", function()
    local function layer(x)
      local y <close> = F.batch_norm(x, { training = true })
      return y:relu()
    end
    local x = tide.randn(9, 8):cuda()
    assert.equal(layer(x):tobytes(), tide.compile(layer)(x):tobytes())
  end)
end)
