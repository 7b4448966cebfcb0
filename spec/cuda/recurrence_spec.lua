-- Whole recurrent layers, wider than a block of threads.
local gpu = require("spec.support.gpu")
local tide = require("tide")

gpu.need(describe, pending)("on a GPU,", function()
  for _, kind in ipairs({ "RNN", "GRU", "LSTM" }) do
    it(("a bidirectional %s gives the CPU's outputs and gradients"):format(kind), function()
      gpu.check_same(function(device)
        local layer = tide.nn[kind](3, 37, { bidirectional = true }):to(device)
        local x = tide.randn({ 4, 9, 3 }):to(device):requires_grad_()
        local y = layer(x)
        y:square():sum():backward()
        return y, x.grad, layer.weight_hh_l0.grad, layer.bias_hh_l0_reverse.grad
      end)
    end)
  end
end)
