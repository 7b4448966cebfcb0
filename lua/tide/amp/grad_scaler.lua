---Loss scaling, which keeps small float16 gradients from rounding to zero. The scale is a Lua number, since `step`
---has to read whether the gradients are finite anyway.
local Class = require("tide.class")
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local signature = require("tide.signature")

local sum_of_squares, sparse_values = core.op("sum_of_squares"), core.op("sparse_values")

local LARGEST_FLOAT32 = 0x1.fffffep127

---What has happened to an optimiser since the last `update`.
---@class tide.amp.Progress
---@field totals tide.Tensor[] one for each device, finite if its gradients are
---@field is_finite? boolean
---@field has_stepped? boolean

---@class tide.amp.GradScaler: tide.Class
---@field private enabled boolean
---@field private state table<string, number> as `state_dict` gives it
---@field private progress table<table, tide.amp.Progress>
---@overload fun(...: any): tide.amp.GradScaler
local GradScaler = Class:extend("GradScaler")

local state_args = signature("GradScaler", {
  "*", { "scale", "number" }, { "growth_factor", "number" }, { "backoff_factor", "number" },
  { "growth_interval", "integer" }, { "_growth_tracker", "integer" },
})

---@param state table<string, number>
---@param changes? table<string, any>
---@return table<string, number> copy
local function checked(state, changes)
  state = state_args(state)
  for name, value in pairs(changes or {}) do
    state[name] = value
  end
  state = state_args(state)
  local function require_that(holds, name, rule)
    errors.check(holds, "GradScaler: %s is %s\n  it must be %s", name, state[name], rule)
  end
  require_that(state.scale > 0 and state.scale <= LARGEST_FLOAT32, "scale", "above 0 and finite")
  require_that(state.growth_factor > 1, "growth_factor", "above 1")
  require_that(state.backoff_factor > 0 and state.backoff_factor < 1, "backoff_factor", "between 0 and 1")
  require_that(state.growth_interval > 0, "growth_interval", "at least 1")
  state.scale = state.scale + 0.0
  return state
end

local init_args = signature("GradScaler", {
  { "device", "string", default = "cuda" }, { "init_scale", "number", default = 2 ^ 16 },
  { "growth_factor", "number", default = 2.0 }, { "backoff_factor", "number", default = 0.5 },
  { "growth_interval", "integer", default = 2000 }, { "enabled", "boolean", default = true },
})

---@param ... any device, init_scale, growth_factor, backoff_factor, growth_interval, enabled
function GradScaler:init(...)
  local args = init_args(...)
  self.enabled, self.progress = args.enabled, {}
  self.state = checked({
    scale = args.init_scale, growth_factor = args.growth_factor, backoff_factor = args.backoff_factor,
    growth_interval = args.growth_interval, _growth_tracker = 0,
  })
end

---Multiplies a loss, or a list of them, by the scale.
---@generic T
---@param outputs T
---@return T
function GradScaler:scale(outputs)
  Class.check_receiver(self, "scale")
  errors.check(core.is_tensor(outputs) or type(outputs) == "table",
    "scale: outputs must be a tensor or a list of them, not %s", errors.describe(outputs))
  if not self.enabled then
    return outputs
  end
  return nested.map({ outputs }, function(y)
    return (y.dtype == "float16" and y:float() or y) * self.state.scale
  end)[1]
end

---@param owner string
---@param optimizer any
local function check_optimizer(owner, optimizer)
  errors.check(type(optimizer) == "table" and optimizer.param_groups, "%s: expected an optimiser, but got %s", owner,
    errors.describe(optimizer))
end

---@param optimizer tide.optim.Optimizer
---@return table<string, tide.Tensor[]> grads by device
local function gradients_of(optimizer)
  local grads = {}
  for _, group in ipairs(optimizer.param_groups) do
    for _, param in ipairs(group.params) do
      local grad = param.grad
      if grad then
        errors.check(grad.dtype ~= "float16", "unscale_: the gradient %s would round to zero\n"
          .. "  hint: keep the parameters in float32, and run the model under tide.autocast", errors.describe(grad))
        grads[grad.device] = grads[grad.device] or {}
        table.insert(grads[grad.device], grad)
      end
    end
  end
  return grads
end

---Divides the optimiser's gradients by the scale, so that they can be clipped or read before `step`.
---@param optimizer tide.optim.Optimizer
function GradScaler:unscale_(optimizer)
  Class.check_receiver(self, "unscale_")
  check_optimizer("unscale_", optimizer)
  if not self.enabled then
    return
  end
  errors.check(not self.progress[optimizer], "unscale_: these gradients have been unscaled since the last update")
  local _ <close> = core.open_mode("no_grad", true)
  local totals = {}
  for _, grads in pairs(gradients_of(optimizer)) do
    local elements = {}
    for i, grad in ipairs(grads) do
      grad:mul_(1 / self.state.scale)
      elements[i] = grad.is_sparse and sparse_values(grad:coalesce()) or grad
    end
    totals[#totals + 1] = sum_of_squares(elements)
    for _, grad in ipairs(grads) do
      core.close(grad)
    end
  end
  self.progress[optimizer] = { totals = totals }
end

---@param progress tide.amp.Progress
---@return boolean
local function is_finite(progress)
  if progress.is_finite == nil then
    local total = 0
    for _, part in ipairs(progress.totals) do
      total = total + part:item()
    end
    progress.is_finite = total < math.huge
  end
  return progress.is_finite
end

---Unscales the gradients if that is still to do, and calls `optimizer:step(...)` if they are all finite.
---@param optimizer tide.optim.Optimizer
---@param ... any
---@return any ...
function GradScaler:step(optimizer, ...)
  Class.check_receiver(self, "step")
  check_optimizer("step", optimizer)
  if not self.enabled then
    return optimizer:step(...)
  end
  local first = ...
  errors.check(type(first) ~= "function" and not (type(first) == "table" and first.closure),
    "step: a GradScaler cannot unscale the gradients that a closure computes")
  if not self.progress[optimizer] then
    self:unscale_(optimizer)
  end
  local progress = self.progress[optimizer]
  errors.check(not progress.has_stepped, "step: it was called twice for one optimiser\n  hint: call update in between")
  progress.has_stepped = true
  if is_finite(progress) then
    return optimizer:step(...)
  end
end

local update_args = signature("update", { { "new_scale", "number|tensor", optional = true } })

---Ends an iteration. The scale shrinks after an overflow, and grows after `growth_interval` steps without one.
---@param ... any new_scale, to use instead
function GradScaler:update(...)
  Class.check_receiver(self, "update")
  local new_scale, state = select("#", ...) > 0 and update_args(...).new_scale, self.state
  if not self.enabled then
    return
  elseif new_scale then
    self.state = checked(state, { scale = core.is_tensor(new_scale) and new_scale:item() or new_scale })
    self.progress = {}
    return
  end
  errors.check(next(self.progress), "update: no gradients have been checked\n  hint: call scaler:step(optimizer) first")
  local overflowed = false
  for _, progress in pairs(self.progress) do
    overflowed = overflowed or not is_finite(progress)
  end
  self.progress, state._growth_tracker = {}, overflowed and 0 or state._growth_tracker + 1
  if overflowed then
    state.scale = math.max(state.scale * state.backoff_factor, 1 / LARGEST_FLOAT32)
  elseif state._growth_tracker >= state.growth_interval then
    local grown = state.scale * state.growth_factor
    state.scale, state._growth_tracker = grown <= LARGEST_FLOAT32 and grown or state.scale, 0
  end
end

---@return boolean
function GradScaler:is_enabled()
  return self.enabled
end

---@return number scale 1 if the scaler is not enabled
function GradScaler:get_scale()
  return self.enabled and self.state.scale or 1.0
end

for _, name in ipairs({ "growth_factor", "backoff_factor", "growth_interval" }) do
  GradScaler["get_" .. name] = function(self) return self.state[name] end
  GradScaler["set_" .. name] = function(self, value) self.state = checked(self.state, { [name] = value }) end
end

---Plain data with PyTorch's keys; empty if the scaler is not enabled.
---@return table<string, number>
function GradScaler:state_dict()
  Class.check_receiver(self, "state_dict")
  return self.enabled and checked(self.state) or {}
end

---@param saved table<string, number>
function GradScaler:load_state_dict(saved)
  Class.check_receiver(self, "load_state_dict")
  if self.enabled then
    errors.check(type(saved) == "table" and next(saved), "load_state_dict: expected the state of an enabled GradScaler")
    self.state = checked(saved)
  end
end

return GradScaler
