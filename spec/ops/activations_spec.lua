local checks = require("spec.support.checks")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

describe("activations", function()
  local x = tide.tensor({ -4, -1, 0.25, 2, 100 })
  -- PyTorch's values.
  for class, expected in pairs({
    SELU = { -1.725899, -1.111331, 0.262675, 2.101402, 105.070099 },
    CELU = { -0.981684, -0.632121, 0.25, 2, 100 },
    Mish = { -0.072592, -0.303401, 0.169572, 1.943959, 100 },
    Softsign = { -0.8, -0.5, 0.2, 0.666667, 0.990099 },
    Tanhshrink = { -3.000671, -0.238406, 0.005081, 1.035972, 99 },
    Hardshrink = { -4, -1, 0, 2, 100 },
    Softshrink = { -3.5, -0.5, 0, 1.5, 99.5 },
    Hardswish = { 0, -0.333333, 0.135417, 1.666667, 100 },
    Hardsigmoid = { 0, 0.333333, 0.541667, 0.833333, 1 },
    LogSigmoid = { -4.01815, -1.313262, -0.575939, -0.126928, 0 },
    PReLU = { -1, -0.25, 0.25, 2, 100 },
  }) do
    it("include " .. class .. ", which passes NaN on", function()
      checks.near(expected, nn[class]()(x), 2e-5)
      checks.near(0 / 0, nn[class]()(tide.tensor(0 / 0)))
    end)
  end

  it("include those with settings", function()
    checks.near({ 7, 7, 7, 2, 100 }, nn.Threshold(0.25, 7)(x))
    checks.near({ -1, -0.25, 0.25, 2, 100 }, nn.RReLU(0.2, 0.3):eval()(x))
    checks.near({ 3, 0 }, nn.GLU()(tide.tensor({ 6.0, 5, 0, -1000 })))
    checks.near({ 0.75, 0.25 }, nn.Softmin(1)(tide.tensor({ 0, math.log(3) })))
  end)

  it("stay finite where exp overflows", function()
    checks.near({ -1000, 0 }, F.logsigmoid(tide.tensor({ -1000.0, 1000 })))
    checks.near({ 0, 1000 }, F.mish(tide.tensor({ -1000.0, 1000 })))
  end)

  it("give prelu a slope for each channel of dim 2", function()
    checks.near({ { { -2, -2 }, { -3, -3 } } }, F.prelu(-tide.ones(1, 2, 2), tide.tensor({ 2.0, 3 })))
    checks.fails(function() F.prelu(tide.ones(1, 2, 3), tide.ones(3)) end, "each of the 2 channels")
  end)

  it("draw one-hot classes by their probabilities in gumbel_softmax", function()
    tide.manual_seed(1)
    local draws = F.gumbel_softmax(tide.tensor({ 0.2, 0.8 }):log():expand(4000, 2), { hard = true })
    assert.same({ 0, 1 }, draws:unique():tolist())
    checks.near({ 0.2, 0.8 }, draws:mean(1), 0.03)
  end)
end)

describe("dropout", function()
  it("drops whole channels", function()
    tide.manual_seed(1)
    for rank, shape in ipairs({ { 40, 50, 3 }, { 40, 50, 2, 3 }, { 40, 50, 2, 2, 2 } }) do
      local drop, ones = nn[("Dropout%dd"):format(rank)](0.75), tide.ones(shape)
      local channels = drop(ones):flatten(3)
      assert.is_true(tide.equal(channels:amin(3), channels:amax(3)))
      assert.same({ 0, 4 }, channels:unique():tolist())
      checks.near(1, channels:mean(), 0.15)
      assert.is_true(tide.equal(ones, drop:eval()(ones)))
    end
    checks.fails(function() F.dropout2d(tide.ones(2, 3)) end, "must have 4 dims")
    checks.fails(function() F.dropout1d(tide.ones(2, 3), 1.5, false) end, "p must be in [0, 1]")
  end)

  it("keeps the mean and the variance in its alpha form", function()
    tide.manual_seed(1)
    local y = nn.AlphaDropout(0.3)(tide.randn(40000))
    checks.near({ 0, 1 }, { y:mean():item(), y:var():item() }, 0.03)
  end)
end)
