local checks = require("spec.support.checks")
local tide = require("tide")
local D = tide.distributions

local INF = math.huge
local T = tide.tensor

describe("Normal", function()
  before_each(function() tide.manual_seed(1) end)

  it("has the density, entropy and distribution function of the tables", function()
    local normal = D.Normal(T({ 0.0, 1 }), T({ 1.0, 2 }))
    checks.near({ -1.418939, -1.612086 }, normal:log_prob(T(1.0)))
    checks.near({ 1.418939, 2.112086 }, normal:entropy())
    checks.near({ 0.841345, 0.5 }, normal:cdf(T(1.0)))
    checks.near({ 1.959964, 4.919928 }, normal:icdf(T(0.975)))
    checks.near({ { 0, 1 }, { 1, 4 } }, tide.stack({ normal.mean, normal.variance }))
    checks.near({ 0.443147, 0 }, D.kl_divergence(normal, D.Normal(1, 2)))
  end)

  it("draws in the sample's shape, then the batch's", function()
    local draws = D.Normal(T({ 0.0, 10 }):double(), 3):sample({ 100, 200 })
    assert.same({ { 100, 200, 2 }, "float64" }, { draws.shape, draws.dtype })
    checks.near({ { 3, 3 }, { 0, 10 } }, tide.stack({ draws:std_mean({ 1, 2 }) }), 0.08)
  end)

  it("passes a gradient through rsample only", function()
    local loc, scale = T(1.0, { requires_grad = true }), T(2.0, { requires_grad = true })
    assert.is_false(D.Normal(loc, scale):sample().requires_grad)
    local draws = D.Normal(loc, scale):rsample(5)
    draws:sum():backward()
    checks.near({ 5, (draws:sum():item() - 5) / 2 }, { loc.grad:item(), scale.grad:item() })
  end)
end)

describe("Bernoulli", function()
  before_each(function() tide.manual_seed(1) end)

  it("is the same by probs as by logits", function()
    for _, coin in ipairs({ D.Bernoulli(0.25), D.Bernoulli({ logits = -math.log(3) }) }) do
      checks.near({ math.log(0.75), math.log(0.25) }, coin:log_prob(T({ 0, 1 })))
      checks.near({ 0.562335, 0.25, 0.1875, 0 }, tide.stack({ coin:entropy(), coin.mean, coin.variance, coin.mode }))
      checks.near(0.130812, D.kl_divergence(coin, D.Bernoulli(0.5)))
      checks.near(0.25, coin:sample(20000):mean(), 0.012)
    end
  end)

  it("stays exact near certainty", function()
    local sure = D.Bernoulli({ logits = T({ 200, INF }) })
    checks.near({ { -200, -INF }, { 0, 0 } }, sure:log_prob(T({ { 0 }, { 1 } })))
    checks.near({ 0, 0 }, sure:entropy())
    checks.near({ INF, 0 }, D.kl_divergence(D.Bernoulli(T({ 0.5, 1 })), D.Bernoulli(1)))
  end)
end)

describe("Categorical", function()
  before_each(function() tide.manual_seed(1) end)

  it("counts classes from 1", function()
    local die = D.Categorical({ logits = T({ 1.0, 2, 3 }) })
    checks.near({ -2.407606, -0.407606 }, die:log_prob(T({ 1, 3 })))
    assert.equal(3, die.mode:item())
    checks.near({ 0.090031, 0.244728, 0.665241 }, die:sample(20000):bincount() / 20000, 0.012)
    checks.fails(function() die:log_prob(T({ 1, 0 })) end, "1..3", "count from 1", "element 2 is 0")
  end)

  it("keeps each member of a batch to its own weights", function()
    local sure = D.Categorical(tide.eye(4):view(2, 2, 4) * 5)
    assert.same({ { 1, 2 }, { 3, 4 } }, sure:sample():tolist())
    assert.same({ { { 1, 2 }, { 3, 4 } } }, sure:sample(3):unique({ dim = 1 }):tolist())
    checks.near(tide.zeros(3, 2, 2), sure:log_prob(sure:sample(3)))
    assert.same({ 0, 2, 2 }, sure:sample(0).shape)
  end)

  it("lets a logit of minus infinity mask a class", function()
    local logits = T({ 0, -INF, math.log(3) }, { requires_grad = true })
    local masked, even = D.Categorical({ logits = logits }), D.Categorical(tide.ones(3))
    checks.near(0.562335, masked:entropy())
    checks.near({ 0.536277, INF }, tide.stack({ D.kl_divergence(masked, even), D.kl_divergence(even, masked) }))
    masked:entropy():backward()
    checks.near({ 0.205990, 0, -0.205990 }, logits.grad)
  end)
end)

describe("a distribution", function()
  after_each(function() D.Distribution.set_default_validate_args(true) end)

  it("draws from a given generator", function()
    for _, d in ipairs({ D.Normal(0, 1), D.Bernoulli(0.5), D.Categorical(tide.ones(9)) }) do
      local draws = d:sample({ 50 }, { generator = tide.Generator():manual_seed(4) })
      tide.manual_seed(4)
      assert.is_true(tide.equal(draws, d:sample(50)))
    end
  end)

  it("names the parameter or value that breaks a rule", function()
    checks.fails(function() D.Normal(0, T({ 1, 0.0 })) end, "Normal: scale must be positive", "element 2 is 0")
    checks.fails(function() D.Bernoulli(1.5) end, "probs must be in [0, 1]", "1.5")
    checks.fails(function() D.Bernoulli(0.5):log_prob(T(2)) end, "value must be 0 or 1")
    checks.fails(function() D.Categorical(T({ -1, -1 })) end, "not negative", "-1")
    checks.fails(function() D.Categorical(T({ 0, 0 })) end, "sums of probs must be positive")
    checks.fails(function() D.Categorical({ logits = T({ -INF, -INF }) }) end, "logits must be a number")
  end)

  it("can be told not to check", function()
    checks.near(0 / 0, D.Normal(0, -1, { validate_args = false }):entropy())
    D.Distribution.set_default_validate_args(false)
    checks.near(0 / 0, D.Normal(0, -1):entropy())
    checks.fails(function() D.Normal(0, -1, true) end, "scale")
  end)

  it("explains a wrong call", function()
    checks.fails(function() D.Bernoulli({ probs = 0.5, logits = 0 }) end, "either probs or logits")
    checks.fails(function() D.Bernoulli(0.5):rsample() end, "Bernoulli has no gradient")
    checks.fails(function() D.Normal(0, 1).sample() end, "colon")
    checks.fails(function() D.Normal(0, 1).entropy() end, "colon")
    checks.fails(function() D.Normal(0, 1):cdf(0.5) end, "cdf: value must be a tensor")
    checks.fails(function() D.kl_divergence(D.Normal(0, 1), D.Bernoulli(0.5)) end, "Normal and Bernoulli")
  end)
end)
