---The base class of learning-rate schedulers.
local Class = require("tide.class")
local errors = require("tide.errors")
local nested = require("tide.nested")
local signature = require("tide.signature")

---A subclass sets its fields, calls `LRScheduler.init(self, optimizer, last_epoch)`, and defines `next_lr` or
---`get_lr`. Its fields are its state, apart from functions and those that `unsaved` names.
---@class tide.optim.LRScheduler: tide.Class
---@field optimizer tide.optim.Optimizer
---@field base_lrs number[] each group's first rate
---@field last_lrs number[]
---@field last_epoch integer how many times `step` has been called
---@field needs_metric? boolean whether `step` takes one
---@field [string] any
local LRScheduler = Class:extend("LRScheduler")

LRScheduler.unsaved = { optimizer = true }

---@param name string
---@param optimizer any
---@return tide.optim.Group[]
function LRScheduler.groups_of(name, optimizer)
  errors.check(type(optimizer) == "table" and type(optimizer.param_groups) == "table",
    "%s: optimizer must be an optimiser, not %s", name, errors.describe(optimizer))
  return optimizer.param_groups
end

---Sets the first rates.
---@param optimizer tide.optim.Optimizer
---@param last_epoch? integer to go on from a later step, with an optimiser whose groups have `initial_lr`
function LRScheduler:init(optimizer, last_epoch)
  self.optimizer, self.last_epoch, self.base_lrs = optimizer, last_epoch or -1, {}
  for i, group in ipairs(self.groups_of(self.__name, optimizer)) do
    errors.check(self.last_epoch == -1 or group.initial_lr,
      "%s: last_epoch is %d, but group %d has no initial_lr\n  load the optimiser's state first",
      self.__name, self.last_epoch, i)
  end
  self.is_starting = true
  self:advance()
  self.is_starting = nil
end

---One group's rate for step number `last_epoch`, from its rate so far, its first rate and its number.
---@type fun(self: tide.optim.LRScheduler, lr: number, base_lr: number, group: integer): number
LRScheduler.next_lr = function(self)
  errors.raise("%s: a scheduler must define next_lr or get_lr", self.__name)
  return 0
end

---Every group's rate for step number `last_epoch`.
---@return number[]
function LRScheduler:get_lr()
  local lrs = {}
  for i, group in ipairs(self.optimizer.param_groups) do
    lrs[i] = self:next_lr(group.lr, self.base_lrs[i], i)
  end
  return lrs
end

---Gives the optimiser these rates, and whatever else the schedule sets.
---@param lrs number[]
function LRScheduler:apply(lrs)
  for i, group in ipairs(self.optimizer.param_groups) do
    errors.check(type(lrs[i]) == "number",
      "%s: the rate of group %d must be a number, not %s", self.__name, i, errors.describe(lrs[i]))
    group.lr = lrs[i]
  end
  self.last_lrs = lrs
end

---@param epoch? number the step to go to, if not the next
function LRScheduler:advance(epoch)
  for i = #self.base_lrs + 1, #self.optimizer.param_groups do -- also those added since the last step
    local group = self.optimizer.param_groups[i]
    group.initial_lr = group.initial_lr or group.lr
    self.base_lrs[i] = group.initial_lr
  end
  self.last_epoch = epoch or self.last_epoch + 1
  self:apply(self:get_lr())
end

---Goes back to the first rates and step 0.
function LRScheduler:restart()
  for i, lr in ipairs(self.base_lrs) do
    self.optimizer.param_groups[i].lr = lr
  end
  self:advance(0)
end

---Sets the next rates. Call it after the optimiser's `step`.
---@param ... any nothing
function LRScheduler:step(...)
  Class.check_receiver(self, "step")
  errors.check(... == nil, "%s: step takes no arguments", self.__name)
  self:advance()
end

---The rates that were set last, one per group.
---@return number[]
function LRScheduler:get_last_lr()
  Class.check_receiver(self, "get_last_lr")
  return nested.copy(self.last_lrs)
end

---@return table<string, any>
function LRScheduler:state_dict()
  Class.check_receiver(self, "state_dict")
  local state = {}
  for name, value in pairs(self) do
    if not self.unsaved[name] and type(value) ~= "function" then
      state[name] = nested.copy(value)
    end
  end
  return state
end

---Raises unless `saved` has all that `own` has, with the same types.
local function check_structure(saved, own, path)
  errors.check(type(saved) == type(own),
    "load_state_dict: %s must be a %s, not %s", path, type(own), errors.describe(saved))
  if type(own) == "table" then
    errors.check(#saved == #own, "load_state_dict: %s has %d items, but must have %d", path, #saved, #own)
    for key, value in pairs(own) do
      check_structure(saved[key], value, ("%s.%s"):format(path, key))
    end
  end
end

---Takes over a state that has been checked.
---@param state table<string, any>
function LRScheduler:restore(state)
  for name, value in pairs(state) do
    if not self.unsaved[name] then
      self[name] = nested.copy(value)
    end
  end
end

local load_args = signature("load_state_dict", { { "state_dict", "table" } })

---Goes on from where `state_dict` was called. If the state does not fit, nothing changes.
---@param ... any state_dict
function LRScheduler:load_state_dict(...)
  Class.check_receiver(self, "load_state_dict")
  local state = load_args(...).state_dict
  check_structure(state, self:state_dict(), "state_dict")
  -- Making the scheduler overwrote the rates. If the optimiser has not been loaded since, it needs them back.
  local has_own_rates = true
  for i, group in ipairs(self.optimizer.param_groups) do
    has_own_rates = has_own_rates and group.lr == self.last_lrs[i]
  end
  self:restore(state)
  if has_own_rates then
    self:apply(self.last_lrs)
  end
end

return LRScheduler
