local checks = require("spec.support.checks")
local tide = require("tide")
local init = tide.nn.init

local COUNT = 40000
local T = tide.tensor

local function blank()
  return tide.empty(COUNT)
end

-- For each random op: a call that takes the options, and its distribution's mean and variance.
local DRAWS = {
  bernoulli = { function(o) return tide.full({ COUNT }, 0.3):bernoulli(o) end, 0.3, 0.21 },
  bernoulli_ = { function(o) return blank():bernoulli_(o) end, 0.5, 0.25 },
  cauchy_ = { function(o) return ((blank():cauchy_(1, 2, o) - 1) / 2):atan() end, 0, math.pi ^ 2 / 12 },
  exponential_ = { function(o) return blank():exponential_(2, o) end, 0.5, 0.25 },
  geometric_ = { function(o) return blank():geometric_(0.25, o) end, 4, 12 },
  log_normal_ = { function(o) return blank():log_normal_(1, 2, o):log() end, 1, 4 },
  multinomial = { function(o) return T({ 1.0, 0, 3 }):multinomial(COUNT, true, o) end, 2.5, 0.75 },
  normal = { function(o) return tide.normal(1, 2, { COUNT }, o) end, 1, 4 },
  ["normal of tensors"] = { function(o) return tide.normal(tide.ones(COUNT), T(3.0), o) end, 1, 9 },
  ["poisson at a low rate"] = { function(o) return tide.poisson(tide.full({ COUNT }, 2.5), o) end, 2.5, 2.5 },
  ["poisson at a high rate"] = { function(o) return tide.poisson(tide.full({ COUNT }, 40.0), o) end, 40, 40 },
  randint_like = { function(o) return blank():randint_like(2, 8, o) end, 4.5, 35 / 12 },
  random_ = { function(o) return tide.empty(COUNT, { dtype = "uint8" }):random_(o) end, 127.5, 65535 / 12 },
  randperm = { function(o) return tide.randperm(COUNT, o) end, (COUNT + 1) / 2, COUNT ^ 2 / 12 },
  ["init.trunc_normal_"] = { function(o) return init.trunc_normal_(blank(), 0, 1, 0, 9, o) end, 0.79788, 0.36338 },
  ["init.sparse_"] = { function(o) return init.sparse_(blank():view(-1, 4), 0.25, 2, o) end, 0, 3 },
  ["init.orthogonal_"] = { function(o) return init.orthogonal_(blank():view(-1, 4), 100, o) end, 0, 1 },
}

for name, case in pairs(DRAWS) do
  describe(name, function()
    local draw, mean, variance = table.unpack(case)

    it("has the moments of its distribution", function()
      tide.manual_seed(1)
      local x = draw({}):double()
      assert.near(mean, x:mean():item(), 4 * math.sqrt(variance / COUNT))
      assert.near(1, x:var():item() / variance, 0.06)
    end)

    it("draws from a given generator, and from no other", function()
      local before = tide.get_rng_state()
      local x = draw({ generator = tide.Generator():manual_seed(5) })
      assert.is_true(tide.equal(before, tide.get_rng_state()))
      tide.manual_seed(5)
      assert.is_true(tide.equal(x, draw({})))
    end)
  end)
end

describe("a generator", function()
  it("goes on from a state that was saved to a file", function()
    local folder <close> = checks.temporary_folder()
    tide.manual_seed(-3)
    tide.rand(2)
    tide.save({ rng = tide.get_rng_state() }, folder.path .. "/state")
    local copy, expected = tide.default_generator:clone_state(), tide.randn(5):tolist()
    local state = tide.load(folder.path .. "/state").rng
    assert.same(expected, tide.randn(5, { generator = copy }):tolist())
    assert.same(expected, tide.randn(5, { generator = tide.Generator():set_state(state) }):tolist())
    tide.set_rng_state(state)
    assert.same(expected, tide.randn(5):tolist())
    assert.equal(-3, tide.initial_seed())
  end)

  it("reports the seed that the system gave it", function()
    local generator = tide.Generator()
    local first, second = generator:seed(), generator:seed()
    assert.are_not.equal(first, second)
    assert.equal(second, generator:initial_seed())
  end)

  it("refuses what is not a seed, a state or a generator", function()
    checks.fails(function() tide.manual_seed(1.5) end, "seed must be an integer", "1.5")
    checks.fails(function() tide.set_rng_state(tide.zeros(16)) end, "f32[16]", "u8[17]")
    checks.fails(function() tide.set_rng_state(tide.zeros(17):byte()) end, "version 0")
    checks.fails(function() tide.rand(2, { generator = 7 }) end, "generator must be a tide.Generator", "7")
    checks.fails(function() tide.Generator().initial_seed() end, "colon")
    checks.fails(function() tide.Generator():manual_sed(1) end, 'did you mean "manual_seed"')
  end)
end)

describe("multinomial", function()
  before_each(function() tide.manual_seed(1) end)

  it("counts from 1, and never draws a weight of 0", function()
    assert.same({ { 1 }, { 3 } }, T({ { 2.0, 0, 0 }, { 0, 0, 5 } }):multinomial(1):tolist())
    assert.same({ 2, 4 }, T({ 0, 1e-30, 0, 1e-30, 0 }):multinomial(1000, true):unique():tolist())
    assert.same({ 1, 3, 4 }, T({ 1e-30, 0, 1, 1e30 }):multinomial(3):sort():tolist())
  end)

  it("without replacement, draws each class from what is left", function()
    local pairs_drawn = T({ 1.0, 2, 3 }):expand(COUNT, 3):multinomial(2)
    local shares = (pairs_drawn:select(2, 1) * 3 + pairs_drawn:select(2, 2) - 3):bincount(nil, 9) / COUNT
    checks.near({ 0, 1 / 15, 1 / 10, 1 / 12, 0, 1 / 4, 1 / 6, 1 / 3, 0 }, shares, 0.01)
  end)

  it("refuses weights that are no distribution", function()
    checks.fails(function() T({ 1, -0.5 }):multinomial(1) end, "not negative", "element 2 is -0.5")
    checks.fails(function() T({ 0 / 0, 1 }):multinomial(1) end, "finite", "nan")
    checks.fails(function() T({ { 1.0, 1 }, { 0, 0 } }):multinomial(1) end, "sum must be positive", "element 2 is 0")
    checks.fails(function() T({ 1.0, 0 }):multinomial(2) end, "positive weights", "num_samples")
    checks.fails(function() T({ 1.0, 1 }):multinomial(3) end, "3 distinct", "replacement")
  end)
end)

describe("parameters in tensors", function()
  it("are certain at the ends of their range", function()
    assert.same({ 0, 1000 }, T({ 0.0, 1 }):half():expand(1000, 2):bernoulli():sum(1):tolist())
    assert.same({ 0 }, tide.poisson(tide.zeros(100)):unique():tolist())
  end)

  it("pass on no gradient", function()
    local p = tide.full({ 3 }, 0.5, { requires_grad = true })
    assert.is_false(p:bernoulli().requires_grad or tide.normal(p, p).requires_grad or tide.poisson(p).requires_grad)
  end)

  it("are refused outside it, and nothing is written", function()
    local x = tide.full({ 2 }, 7.0)
    checks.fails(function() x:bernoulli_(T({ 0.5, 1.5 })) end, "[0, 1]", "element 2 is 1.5")
    checks.fails(function() tide.normal(x, -x) end, "std must not be negative", "-7")
    checks.fails(function() tide.poisson(x / 0) end, "finite", "inf")
    assert.same({ 7, 7 }, x:tolist())
  end)
end)

describe("nn.init", function()
  it("makes rows or columns orthonormal, whichever are fewer", function()
    local wide, tall = init.orthogonal_(tide.empty(3, 2, 4), 2):flatten(2), init.orthogonal_(tide.empty(5, 2))
    checks.near(4 * tide.eye(3), wide:matmul(wide.T))
    checks.near(tide.eye(2), tall.T:matmul(tall))
  end)

  it("makes layers that pass their input on", function()
    assert.same({ { 1, 0, 0 }, { 0, 1, 0 } }, init.eye_(tide.ones(2, 3)):tolist())
    local x = tide.randn(1, 4, 3, 5)
    checks.near(x, tide.nn.functional.conv2d(x, init.dirac_(tide.ones(4, 2, 3, 3), 2), { padding = 1, groups = 2 }))
    checks.fails(function() init.dirac_(tide.ones(3, 2, 3), 2) end, "3 output channels", "2 groups")
    checks.fails(function() init.eye_(tide.ones(3)) end, "f32[3]", "2 dims")
  end)

  it("zeroes the same share of each column", function()
    assert.same({ 6, 6, 6 }, init.sparse_(tide.empty(10, 3), 0.35):count_nonzero(1):tolist())
  end)

  it("keeps truncated draws within bounds, and refuses bounds that hold none", function()
    local low, high = init.trunc_normal_(tide.nn.Parameter(blank()), 1, 5):aminmax()
    assert.is_true(low:item() >= -2 and high:item() <= 2)
    checks.fails(function() init.trunc_normal_(blank(), 100) end, "[-2, 2]", "mean 100")
  end)
end)
