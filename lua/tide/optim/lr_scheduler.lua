---Learning-rate schedules. As in PyTorch, most scale the current rate, so several can drive one optimiser.
local LRScheduler = require("tide.optim.scheduler")
local errors = require("tide.errors")
local nested = require("tide.nested")
local settings = require("tide.settings")

local FRACTION, NOT_NEGATIVE, POSITIVE = settings.FRACTION, settings.NOT_NEGATIVE, settings.POSITIVE
local LAST_EPOCH = {
  "last_epoch", "integer", default = -1, range = settings.numbers("at least -1", function(n) return n >= -1 end),
}
local ETA_MIN = { "eta_min", "number", default = 0, range = NOT_NEGATIVE }
local GAMMA = { "gamma", "number", default = 0.1, range = NOT_NEGATIVE }
local TOTAL_ITERS = { "total_iters", "integer", default = 5, range = NOT_NEGATIVE }

---@class tide.optim.lr_scheduler
local schedulers = { LRScheduler = LRScheduler }

---Makes a class whose arguments, after the optimiser, become its fields. Its `prepare` may derive more.
---@param name string
---@param declared tide.Setting[]
---@return any
local function scheduler(name, declared)
  local class = LRScheduler:extend(name)
  local init_args = settings.signature(name, { { "optimizer", "table" }, table.unpack(declared) })
  function class:init(...)
    for key, value in pairs(init_args(...)) do
      self[key] = nested.copy(value)
    end
    local groups = self.groups_of(name, self.optimizer)
    if self.prepare then
      self:prepare(groups)
    end
    LRScheduler.init(self, self.optimizer, self.last_epoch)
  end
  return class
end

---One group's share of a field that is a value for all groups, or a list with one for each.
---@return any
local function of_group(self, name, group)
  local given, count = self[name], #self.optimizer.param_groups
  if type(given) ~= "table" then
    return given
  end
  errors.check(#given == count, "%s: %s has %d items, but there are %d groups", self.__name, name, #given, count)
  return given[group]
end

---From `start` to `stop` along half a cosine, as `progress` goes from 0 to 1.
local function cosine(start, stop, progress)
  return stop + (start - stop) / 2 * (math.cos(math.pi * progress) + 1)
end

local function linear(start, stop, progress)
  return start + (stop - start) * progress
end

-- Factors -------------------------------------------------------------------------------------------------------------

---The first rate times `lr_lambda(step)`.
schedulers.LambdaLR = scheduler("LambdaLR", {
  {
    "lr_lambda", "function|list",
    range = { text = "a function", holds = function(value) return type(value) == "function" end },
  },
  LAST_EPOCH,
})
schedulers.LambdaLR.unsaved = { optimizer = true, lr_lambda = true }

function schedulers.LambdaLR:next_lr(_, base_lr, group)
  local factor = of_group(self, "lr_lambda", group)(self.last_epoch)
  errors.check(type(factor) == "number", "LambdaLR: lr_lambda must return a number, not %s", errors.describe(factor))
  return base_lr * factor
end

---Multiplies the rate by `gamma` every `step_size` steps.
schedulers.StepLR = scheduler("StepLR", { { "step_size", "integer", range = POSITIVE }, GAMMA, LAST_EPOCH })

function schedulers.StepLR:next_lr(lr)
  return self.last_epoch > 0 and self.last_epoch % self.step_size == 0 and lr * self.gamma or lr
end

---Multiplies the rate by `gamma` at each milestone.
schedulers.MultiStepLR = scheduler("MultiStepLR", { { "milestones", "list", range = NOT_NEGATIVE }, GAMMA, LAST_EPOCH })

function schedulers.MultiStepLR:next_lr(lr)
  for _, milestone in ipairs(self.milestones) do
    lr = milestone == self.last_epoch and lr * self.gamma or lr
  end
  return lr
end

---Multiplies the rate by `gamma` at every step.
schedulers.ExponentialLR = scheduler("ExponentialLR", { { "gamma", "number", range = NOT_NEGATIVE }, LAST_EPOCH })

function schedulers.ExponentialLR:next_lr(lr)
  return (self.is_starting or self.last_epoch == 0) and lr or lr * self.gamma
end

local SHRINKING = settings.numbers("above 0 and at most 1", function(x) return x > 0 and x <= 1 end)

---Scales the rate by `factor` for the first `total_iters` steps.
schedulers.ConstantLR = scheduler("ConstantLR", {
  { "factor", "number", default = 1 / 3, range = FRACTION }, TOTAL_ITERS, LAST_EPOCH,
})

function schedulers.ConstantLR:next_lr(lr, base_lr)
  if self.last_epoch == self.total_iters and self.last_epoch > 0 then
    return self.factor > 0 and lr / self.factor or base_lr
  end
  return self.last_epoch == 0 and self.total_iters > 0 and lr * self.factor or lr
end

---Scales the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` steps.
schedulers.LinearLR = scheduler("LinearLR", {
  { "start_factor", "number", default = 1 / 3, range = SHRINKING },
  { "end_factor", "number", default = 1, range = FRACTION }, TOTAL_ITERS, LAST_EPOCH,
})

function schedulers.LinearLR:next_lr(lr)
  local function factor(epoch)
    return linear(self.start_factor, self.end_factor, epoch < self.total_iters and epoch / self.total_iters or 1)
  end
  if self.last_epoch == 0 then
    return lr * factor(0)
  elseif self.is_starting or self.last_epoch > self.total_iters then
    return lr
  end
  return lr * factor(self.last_epoch) / factor(self.last_epoch - 1)
end

---Takes the rate to 0 in `total_iters` steps, as the fraction of them that is left to a `power`.
schedulers.PolynomialLR = scheduler("PolynomialLR", {
  TOTAL_ITERS, { "power", "number", default = 1, range = NOT_NEGATIVE }, LAST_EPOCH,
})

function schedulers.PolynomialLR:next_lr(lr)
  local left = self.total_iters - self.last_epoch
  return (self.is_starting or self.last_epoch == 0 or left < 0) and lr or lr * (left / (left + 1)) ^ self.power
end

-- Cycles --------------------------------------------------------------------------------------------------------------

---Follows a cosine that reaches `eta_min` after `T_max` steps.
schedulers.CosineAnnealingLR = scheduler("CosineAnnealingLR", {
  { "T_max", "number", range = POSITIVE }, ETA_MIN, LAST_EPOCH,
})

function schedulers.CosineAnnealingLR:next_lr(lr, base_lr)
  if self.is_starting or self.last_epoch == 0 then
    return lr
  end
  local before, now = cosine(1, 0, (self.last_epoch - 1) / self.T_max), cosine(1, 0, self.last_epoch / self.T_max)
  if before == 0 then
    return lr + (base_lr - self.eta_min) * now
  end
  return self.eta_min + (lr - self.eta_min) * now / before
end

---Follows a cosine to `eta_min` in `T_0` steps, and starts again with a period `T_mult` times as long.
schedulers.CosineAnnealingWarmRestarts = scheduler("CosineAnnealingWarmRestarts", {
  { "T_0", "integer", range = POSITIVE }, { "T_mult", "integer", default = 1, range = POSITIVE }, ETA_MIN, LAST_EPOCH,
})

function schedulers.CosineAnnealingWarmRestarts:prepare()
  self.T_cur, self.T_i = self.last_epoch, self.T_0
end

---`T_cur` is how far the current period has come, and `T_i` is its length. As in PyTorch, a scheduler made with
---`last_epoch` takes all the steps before it to have been in the first period.
function schedulers.CosineAnnealingWarmRestarts:advance(epoch)
  if epoch then
    self.T_cur, self.T_i = self.T_mult == 1 and epoch % self.T_0 or epoch, self.T_0 + 0.0
  else
    self.T_cur = self.T_cur + 1
  end
  while self.T_cur >= self.T_i do
    self.T_cur, self.T_i = epoch and self.T_cur - self.T_i or self.T_cur % self.T_i, self.T_i * (self.T_mult + 0.0)
  end
  LRScheduler.advance(self, epoch and math.floor(epoch))
end

function schedulers.CosineAnnealingWarmRestarts:next_lr(_, base_lr)
  return cosine(base_lr, self.eta_min, self.T_cur / self.T_i)
end

local restarts_step_args = settings.signature("step", { { "epoch", "number", optional = true, range = NOT_NEGATIVE } })

---@param ... any epoch, which may be a fraction, to go to in place of the next
function schedulers.CosineAnnealingWarmRestarts:step(...)
  self:advance(restarts_step_args(...).epoch)
end

---Raises the rate to `max_lr` and then lowers it to almost nothing, while the momentum does the opposite.
schedulers.OneCycleLR = scheduler("OneCycleLR", {
  { "max_lr", "number|list", range = NOT_NEGATIVE },
  { "total_steps", "integer", optional = true, range = POSITIVE },
  { "epochs", "integer", optional = true, range = POSITIVE },
  { "steps_per_epoch", "integer", optional = true, range = POSITIVE },
  { "pct_start", "number", default = 0.3, range = FRACTION },
  { "anneal_strategy", "string", default = "cos", range = settings.either("cos", "linear") },
  { "cycle_momentum", "boolean", default = true },
  { "base_momentum", "number|list", default = 0.85, range = settings.BELOW_ONE },
  { "max_momentum", "number|list", default = 0.95, range = settings.BELOW_ONE },
  { "div_factor", "number", default = 25, range = POSITIVE },
  { "final_div_factor", "number", default = 1e4, range = POSITIVE },
  { "three_phase", "boolean", default = false },
  LAST_EPOCH,
})

function schedulers.OneCycleLR:prepare(groups)
  errors.check(self.total_steps or (self.epochs and self.steps_per_epoch),
    "OneCycleLR: the length of the cycle is missing\n  give total_steps, or both epochs and steps_per_epoch")
  errors.check(not self.cycle_momentum or groups[1].momentum or groups[1].betas,
    "OneCycleLR: %s has neither momentum nor betas to cycle\n  hint: pass { cycle_momentum = false }",
    self.optimizer.__name)
  self.total_steps, self.epochs, self.steps_per_epoch = self.total_steps or self.epochs * self.steps_per_epoch, nil, nil
  for i = 1, self.last_epoch == -1 and #groups or 0 do
    groups[i].initial_lr = of_group(self, "max_lr", i) / self.div_factor
  end
end

---The value now of something that goes from `first` to `peak`, with three phases back again, and on to `last`.
---@return number
local function along_cycle(self, first, peak, last)
  local rise, now = self.pct_start * self.total_steps - 1, self.last_epoch
  local function between(from, start, to, stop)
    local anneal = self.anneal_strategy == "cos" and cosine or linear
    return anneal(start, stop, to ~= from and (now - from) / (to - from) or 1)
  end
  if now <= rise then
    return between(0, first, rise, peak)
  elseif not self.three_phase then
    return between(rise, peak, self.total_steps - 1, last)
  elseif now <= 2 * rise then
    return between(rise, peak, 2 * rise, first)
  end
  return between(2 * rise, first, self.total_steps - 1, last)
end

function schedulers.OneCycleLR:advance(epoch)
  local step = epoch or self.last_epoch + 1
  errors.check(step <= self.total_steps, "OneCycleLR: this is step %d\n  the cycle has only %d", step, self.total_steps)
  LRScheduler.advance(self, step)
end

function schedulers.OneCycleLR:next_lr(_, base_lr, group)
  return along_cycle(self, base_lr, of_group(self, "max_lr", group), base_lr / self.final_div_factor)
end

function schedulers.OneCycleLR:apply(lrs)
  LRScheduler.apply(self, lrs)
  for i, group in ipairs(self.cycle_momentum and self.optimizer.param_groups or {}) do
    local highest = of_group(self, "max_momentum", i)
    local momentum = along_cycle(self, highest, of_group(self, "base_momentum", i), highest)
    if group.betas then
      group.betas = { momentum, group.betas[2] }
    else
      group.momentum = momentum
    end
  end
end

-- Following a metric --------------------------------------------------------------------------------------------------

---Multiplies the rate by `factor` when a metric has not improved for more than `patience` steps.
schedulers.ReduceLROnPlateau = scheduler("ReduceLROnPlateau", {
  { "mode", "string", default = "min", range = settings.either("min", "max") },
  { "factor", "number", default = 0.1, range = settings.BELOW_ONE },
  { "patience", "integer", default = 10, range = NOT_NEGATIVE },
  { "threshold", "number", default = 1e-4, range = NOT_NEGATIVE },
  { "threshold_mode", "string", default = "rel", range = settings.either("rel", "abs") },
  { "cooldown", "integer", default = 0, range = NOT_NEGATIVE },
  { "min_lr", "number|list", default = 0, range = NOT_NEGATIVE },
  { "eps", "number", default = 1e-8, range = NOT_NEGATIVE },
})
schedulers.ReduceLROnPlateau.needs_metric = true

function schedulers.ReduceLROnPlateau:prepare()
  self.best = self.mode == "min" and math.huge or -math.huge
  self.num_bad_epochs, self.cooldown_counter = 0, 0
end

function schedulers.ReduceLROnPlateau:next_lr(lr, _, group)
  local reduced = math.max(lr * self.factor, of_group(self, "min_lr", group))
  return self.num_bad_epochs > self.patience and lr - reduced > self.eps and reduced or lr
end

local plateau_step_args = settings.signature("step", { { "metrics", "number|tensor" } })

---@param ... any metrics: a number, or a tensor of one element
function schedulers.ReduceLROnPlateau:step(...)
  local metric, sign = plateau_step_args(...).metrics, self.mode == "min" and -1 or 1
  metric = type(metric) == "number" and metric or metric:item()
  local margin = sign * self.threshold
  if sign * metric > sign * (self.threshold_mode == "rel" and self.best * (1 + margin) or self.best + margin) then
    self.best, self.num_bad_epochs = metric, 0
  else
    self.num_bad_epochs = self.num_bad_epochs + 1
  end
  if self.cooldown_counter > 0 then
    self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
  end
  self:advance()
  if self.num_bad_epochs > self.patience then
    self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
  end
end

-- One after another ---------------------------------------------------------------------------------------------------

---Hands over from one scheduler to the next at each milestone. Each starts from the first rates.
schedulers.SequentialLR = scheduler("SequentialLR", {
  { "schedulers", "list" }, { "milestones", "list", range = NOT_NEGATIVE }, LAST_EPOCH,
})
schedulers.SequentialLR.unsaved = { optimizer = true, schedulers = true }

function schedulers.SequentialLR:prepare()
  errors.check(#self.schedulers == #self.milestones + 1,
    "SequentialLR: got %d schedulers and %d milestones\n  there must be one milestone between each two",
    #self.schedulers, #self.milestones)
  for i, part in ipairs(self.schedulers) do
    errors.check(type(part) == "table" and part.optimizer == self.optimizer,
      "SequentialLR: item %d of schedulers is not a scheduler of this optimiser", i)
    errors.check(not part.needs_metric,
      "SequentialLR: item %d of schedulers is a ReduceLROnPlateau, whose step needs a metric", i)
  end
  for i, milestone in ipairs(self.milestones) do
    errors.check(math.tointeger(milestone) and milestone >= (self.milestones[i - 1] or 0),
      "SequentialLR: milestones[%d] is %s\n  they must be integers in rising order", i, milestone)
  end
end

---The scheduler in charge, and the step at which it took over.
local function current_part(self)
  local at = 1
  while self.milestones[at] and self.milestones[at] <= self.last_epoch do
    at = at + 1
  end
  return self.schedulers[at], self.milestones[at - 1] or 0
end

function schedulers.SequentialLR:get_lr()
  local part, start = current_part(self)
  if self.last_epoch == start or self.is_starting then
    part:restart()
  end
  for _ = part.last_epoch + 1, self.last_epoch - start do
    part:step()
  end
  return part:get_last_lr()
end

function schedulers.SequentialLR:apply(lrs)
  current_part(self):apply(lrs)
  self.last_lrs = lrs
end

function schedulers.SequentialLR:state_dict()
  local state = LRScheduler.state_dict(self)
  state.schedulers = {}
  for i, part in ipairs(self.schedulers) do
    state.schedulers[i] = part:state_dict()
  end
  return state
end

function schedulers.SequentialLR:restore(state)
  LRScheduler.restore(self, state)
  for i, part in ipairs(self.schedulers) do
    part:restore(state.schedulers[i])
  end
end

return schedulers
