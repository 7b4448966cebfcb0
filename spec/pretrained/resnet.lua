-- Published weights against PyTorch's logits. It downloads them, so `make examples` runs this, not `make test`.
local checks = require("spec.support.checks")
local tide = require("tide")

-- From torchvision's models in eval mode: the logits of classes 1, 101, ... 901, and the mean and the best of all.
local EXPECTED = {
  resnet18 = {
    sample = { -7.9552, -3.0695, -7.7036, -8.5603, -7.6515, -10.004, -7.4505, -6.4906, -10.3463, -8.0475 },
    mean = -7.8287, best = -1.9228, best_class = 138,
  },
  resnet50 = {
    sample = { -7.9677, -2.6873, -8.4738, -10.1935, -7.5059, -7.9462, -7.2549, -8.593, -6.1283, -7.3843 },
    mean = -7.4396, best = 0.2626, best_class = 138,
  },
}

-- A chirp, which has detail at every scale.
local function picture()
  local position = tide.arange(3 * 224 * 224, { dtype = "float64" })
  return (position * position * 1e-6):sin():float():view(1, 3, 224, 224)
end

for name, expected in pairs(EXPECTED) do
  it(name .. " gives PyTorch's logits", function()
    local model = tide.models[name]({ weights = ("timm/%s.a1_in1k"):format(name) }):eval()
    local logits = tide.no_grad(model, picture())[1]
    checks.near(expected.sample, logits[{ { 1, -1, 100 } }], 1e-3)
    checks.near(expected.mean, logits:mean(), 1e-3)
    checks.near(expected.best, logits:max(), 1e-3)
    assert.equal(expected.best_class, logits:argmax():item())
  end)
end
