local checks = require("spec.support.checks")
local tide = require("tide")
local nn = tide.nn

describe("tide.summary", function()
  it("lists outputs and parameters, and counts a tied weight once", function()
    local shared = nn.Tanh()
    local model = nn.Sequential({ nn.Linear(40, 40), shared, nn.Linear(40, 40), shared, nn.LSTM(40, 1) })
    model[3].weight = model[1].weight
    model[5]:requires_grad_(false)
    assert.equal(table.concat({
      "Layer    Type        Output                Parameters",
      "(model)  Sequential  [5, 1] [1, 1] [1, 1]",
      "0        Linear      [5, 40]                    1,640",
      "1        Tanh        [5, 40] (2 calls)",
      "2        Linear      [5, 40]                40 + tied",
      "4        LSTM        [5, 1] [1, 1] [1, 1]         172",
      "1,852 parameters, 1,680 trainable; 0.0 MB with the buffers",
    }, "\n"), tostring(tide.summary(model, tide.ones(5, 40))))
  end)

  it("needs no inputs to count", function()
    local summary = tide.summary(nn.BatchNorm1d(3))
    assert.same({ 6, 4 * 3 * 4 + 8, 0 }, { summary.parameters, summary.bytes, summary.layers[1].calls })
  end)

  it("leaves the model, the input and the generator as they were, also after an error", function()
    local Restless = nn.Module:extend("Restless")
    function Restless:init()
      self.norm = nn.BatchNorm1d(2)
      self:register_buffer("calls", tide.zeros(1))
    end
    function Restless:forward(x)
      self.calls:add_(1)
      return self.norm(x:add_(tide.rand(1)))
    end
    local model, x, state = Restless(), tide.zeros(1, 2), tide.get_rng_state()
    tide.summary(model, x)
    checks.fails(function() tide.summary(model, tide.zeros(1, 3)) end, "cannot normalise", "in norm")
    assert.same({ 0, 0, true, false }, { model.calls:item(), x:sum():item(), model.norm.training, model.norm._hooks })
    assert.is_true(tide.equal(state, tide.get_rng_state()) and tide.is_grad_enabled())
  end)
end)
