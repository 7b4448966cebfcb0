local checks = require("spec.support.checks")
local tide = require("tide")
local optim, schedulers = tide.optim, tide.optim.lr_scheduler

local function sgd()
  return optim.SGD({ tide.zeros(1) }, { lr = 1, momentum = 0.5 })
end

-- The first group's `key` (by default its rate) before each of `count` steps.
local function follow(scheduler, count, key)
  local seen = {}
  for i = 1, count do
    seen[i] = scheduler.optimizer.param_groups[1][key or "lr"]
    scheduler:step()
  end
  return seen
end

local function warm_up_then_halve(optimizer)
  return { schedulers.LinearLR(optimizer, 0.5, 1, 2), schedulers.ExponentialLR(optimizer, 0.5) }, { 2 }
end

-- Each class's arguments after the optimiser, and its rates from 1. OneCycleLR's are PyTorch's.
local CASES = {
  LambdaLR = { { function(step) return 1 / (step + 1) end }, { 1, 1 / 2, 1 / 3, 1 / 4, 1 / 5 } },
  StepLR = { { 2, 0.5 }, { 1, 1, 0.5, 0.5, 0.25 } },
  MultiStepLR = { { { 1, 4, 4 }, 0.5 }, { 1, 0.5, 0.5, 0.5, 0.125 } },
  ExponentialLR = { { 0.5 }, { 1, 0.5, 0.25, 0.125, 0.0625 } },
  ConstantLR = { { 0.25, 4 }, { 0.25, 0.25, 0.25, 0.25, 1, 1 } },
  LinearLR = { { 0.2, 1, 4 }, { 0.2, 0.4, 0.6, 0.8, 1, 1 } },
  PolynomialLR = { { 4, 2 }, { 1, 9 / 16, 4 / 16, 1 / 16, 0, 0 } },
  CosineAnnealingLR = { { 3, 0.2 }, { 1, 0.8, 0.4, 0.2, 0.4, 0.8, 1 } },
  CosineAnnealingWarmRestarts = { { 1, 3 }, { 1, 1, 0.75, 0.25, 1 } },
  OneCycleLR = {
    { 1, { total_steps = 8, pct_start = 0.375 } },
    { 0.04, 0.52, 1, 0.9045089, 0.6545099, 0.3454941, 0.0954951, 0.000004 },
  },
  SequentialLR = { warm_up_then_halve, { 0.5, 0.75, 1, 0.5, 0.25 } },
}

for name, case in pairs(CASES) do
  local arguments, expected = case[1], case[2]
  local function attach(optimizer)
    local list = type(arguments) == "table" and arguments or { arguments(optimizer) }
    return schedulers[name](optimizer, table.unpack(list))
  end

  describe(name, function()
    it("follows its schedule", function()
      checks.near(expected, follow(attach(sgd()), #expected), 1e-7)
    end)

    it("resumes exactly, whether it is made before or after the optimiser is loaded", function()
      for _, is_made_first in ipairs({ true, false }) do
        local original, optimizer = attach(sgd()), sgd()
        follow(original, 3)
        local resumed = is_made_first and attach(optimizer)
        optimizer:load_state_dict(checks.through_file(original.optimizer:state_dict()))
        resumed = resumed or attach(optimizer)
        resumed:load_state_dict(checks.through_file(original:state_dict()))
        assert.equal(original.optimizer.param_groups[1].momentum, optimizer.param_groups[1].momentum)
        assert.same(follow(original, 4), follow(resumed, 4))
      end
    end)
  end)
end

describe("OneCycleLR", function()
  local THREE_PHASES = { total_steps = 7, pct_start = 3 / 7, three_phase = true, anneal_strategy = "linear" }

  it("comes back to the first rate before the last of three phases", function()
    local rates = follow(schedulers.OneCycleLR(sgd(), 25, THREE_PHASES), 7)
    checks.near({ 1, 13, 25, 13, 1, 0.50005, 0.0001 }, rates, 1e-9)
  end)

  it("moves the momentum, or Adam's first beta, against the rate", function()
    local momenta = follow(schedulers.OneCycleLR(sgd(), 1, THREE_PHASES), 7, "momentum")
    checks.near({ 0.95, 0.9, 0.85, 0.9, 0.95, 0.95, 0.95 }, momenta)
    local betas = follow(schedulers.OneCycleLR(optim.AdamW({ tide.zeros(1) }), 1, THREE_PHASES), 3, "betas")
    checks.near({ { 0.95, 0.999 }, { 0.9, 0.999 }, { 0.85, 0.999 } }, betas)
    assert.same({ 0.5 }, follow(schedulers.OneCycleLR(sgd(), 1, 5, { cycle_momentum = false }), 1, "momentum"))
  end)

  it("takes a peak for each group", function()
    local optimizer = optim.SGD({ { params = { tide.zeros(1) } }, { params = { tide.zeros(1) } } })
    checks.near({ 1, 2 }, schedulers.OneCycleLR(optimizer, { 25, 50 }, 10):get_last_lr())
    checks.fails(function() schedulers.OneCycleLR(optimizer, { 1 }, 10) end, "max_lr has 1 items", "2 groups")
  end)

  it("refuses to step past its end", function()
    local scheduler = schedulers.OneCycleLR(sgd(), 1, { epochs = 2, steps_per_epoch = 3 })
    follow(scheduler, 6)
    checks.fails(function() scheduler:step() end, "step 7", "only 6")
  end)

  it("refuses settings that make no cycle", function()
    checks.fails(function() schedulers.OneCycleLR(sgd(), 1, { epochs = 2 }) end, "steps_per_epoch")
    checks.fails(function() schedulers.OneCycleLR(sgd(), 1, 0) end, "total_steps is 0")
    checks.fails(function() schedulers.OneCycleLR(sgd(), 1, 5, { anneal_strategy = "sin" }) end, '"cos" or "linear"')
    checks.fails(function() schedulers.OneCycleLR(optim.Adagrad({ tide.zeros(1) }), 1, 5) end, "cycle_momentum")
  end)
end)

describe("ReduceLROnPlateau", function()
  it("waits out its patience and cooldown, and stops at min_lr", function()
    local scheduler = schedulers.ReduceLROnPlateau(sgd(), { factor = 0.5, patience = 1, cooldown = 1, min_lr = 0.3 })
    local rates = {}
    for i, metric in ipairs({ 5, tide.tensor(4), 4, 4, 4, 4, 4 }) do
      scheduler:load_state_dict(checks.through_file(scheduler:state_dict()))
      scheduler:step(metric)
      rates[i] = scheduler:get_last_lr()[1]
    end
    assert.same({ 1, 1, 1, 0.5, 0.5, 0.5, 0.3 }, rates)
  end)
end)

describe("a scheduler", function()
  it("combines with another on one optimiser", function()
    local optimizer = sgd()
    local first, second = schedulers.ExponentialLR(optimizer, 0.5), schedulers.StepLR(optimizer, 1, 0.25)
    first:step()
    second:step()
    assert.same({ 0.125 }, second:get_last_lr())
  end)

  it("takes on a group that is added later", function()
    local scheduler = schedulers.ExponentialLR(sgd(), 0.5)
    scheduler.optimizer:add_param_group({ params = { tide.zeros(1) }, lr = 4 })
    scheduler:step()
    assert.same({ 0.5, 2 }, scheduler:get_last_lr())
  end)

  it("goes on from last_epoch only with an optimiser that has been scheduled", function()
    local optimizer = sgd()
    checks.fails(function() schedulers.StepLR(optimizer, 2, { last_epoch = 2 }) end, "initial_lr")
    follow(schedulers.StepLR(optimizer, 2, 0.5), 3)
    assert.same({ 0.5, 0.25 }, follow(schedulers.StepLR(optimizer, 2, 0.5, 2), 2))
  end)

  it("refuses another kind's state, and a metric that it would ignore", function()
    local scheduler = schedulers.StepLR(sgd(), 2)
    local foreign = schedulers.ExponentialLR(sgd(), 0.5):state_dict()
    checks.fails(function() scheduler:load_state_dict(foreign) end, "step_size")
    assert.equal(0.1, scheduler.gamma)
    checks.fails(function() scheduler:step(0.3) end, "takes no arguments")
  end)

  it("can be written by a user", function()
    local Harmonic = schedulers.LRScheduler:extend("Harmonic")
    function Harmonic:next_lr(_, base_lr)
      return base_lr / (self.last_epoch + 1)
    end
    assert.same({ 1, 1 / 2, 1 / 3 }, follow(Harmonic(sgd()), 3))
  end)
end)

describe("CosineAnnealingWarmRestarts with last_epoch", function()
  it("gives PyTorch's rates", function()
    local optimizer = sgd()
    optimizer.param_groups[1].initial_lr = 1
    local scheduler = schedulers.CosineAnnealingWarmRestarts(optimizer, 2, 2, { last_epoch = 6 })
    checks.near({ 0.853553, 0.5, 0.146447, 1, 0.96194 }, follow(scheduler, 5))
  end)
end)
