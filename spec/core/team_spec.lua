-- Work that is large enough to be shared between threads. `make sanitize-threads` looks for races in it.
local checks = require("spec.support.checks")
local tide = require("tide")
local F = tide.nn.functional

local programs = {
  ["pointwise ops and reductions"] = function(x) return (x * x:transpose(3, 4)):tanh():sum(1):cumsum(2) end,
  ["a fused chain"] = tide.compile(function(x) return (x * 2 + 1):sigmoid() * x end),
  ["a matrix product"] = function(x) return x:view(-1, 32):matmul(x[1][1]) end,
  ["a convolution"] = function(x) return F.conv2d(x, x:view(-1):narrow(1, 1, 256):view(4, 16, 2, 2)) end,
  ["a depthwise convolution"] = function(x)
    return F.conv2d(x, x:view(-1):narrow(1, 1, 144):view(16, 1, 3, 3), { groups = 16 })
  end,
  ["normalisation"] = function(x)
    return F.layer_norm(F.batch_norm(x, nil, nil, { training = true }), { 32 }):softmax(-1)
  end,
  ["pooling"] = function(x) return F.max_pool2d(x, 2) + F.avg_pool2d(x, 2) end,
  ["attention"] = function(x) return F.scaled_dot_product_attention(x, x, x) end,
  ["sorting and dropout"] = function(x) return F.dropout((x:sort(-1))) end,
}

describe("three threads compute what one does, for", function()
  checks.with_settings_restored()

  local function run_on(count, program)
    tide.set_num_threads(count)
    tide.manual_seed(1)
    local x = tide.randn(8, 16, 32, 32):requires_grad_()
    local y = program(x)
    y:backward(tide.randn_like(y))
    return tide.cat({ y:detach():flatten(), x.grad:flatten() })
  end

  for name, program in pairs(programs) do
    it(name, function()
      local alone = run_on(1, program)
      checks.near(0, (run_on(3, program) - alone):abs():max() / alone:abs():max())
    end)
  end
end)
