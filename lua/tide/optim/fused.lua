---Makes an optimiser class from a description of an op that updates a list of parameters in one call.
local Optimizer = require("tide.optim.optimizer")
local core = require("tide.core")
local errors = require("tide.errors")
local settings = require("tide.optim.settings")

local close = core.close

---A tensor of state for each parameter, which starts at zero.
---@class tide.optim.Buffer
---@field [1] string its key in the state
---@field only_with? string a setting: the buffer is not kept while that is false or 0
---@field start? string a setting that gives another first value

---@class tide.optim.Algorithm
---@field settings (tide.optim.Setting|"*")[] the constructor's parameters after `params`
---@field buffers tide.optim.Buffer[] in the op's order
---@field check? fun(name: string, group: tide.optim.Group) for rules that involve several settings
---@field apply fun(group: tide.optim.Group, params: tide.Tensor[], grads: tide.Tensor[], ...: tide.Tensor[]) is also given the steps and each buffer

---The parameters that have a gradient, split into the lists that one call can take.
---@param params tide.Tensor[]
---@return {params: tide.Tensor[], grads: tide.Tensor[], dtype: string, device: string}[]
local function batches_of(params)
  local batches = {}
  for i = 1, #params do
    local param = params[i]
    local grad = param.grad
    if grad then
      local dtype, device, at = param.dtype, param.device, 1
      while batches[at] and (batches[at].dtype ~= dtype or batches[at].device ~= device) do
        at = at + 1
      end
      local batch = batches[at] or { params = {}, grads = {}, dtype = dtype, device = device }
      local count = #batch.params + 1
      batches[at], batch.params[count], batch.grads[count] = batch, param, grad
    end
  end
  return batches
end

---@param param tide.Tensor
---@return tide.Tensor
local function new_step(param)
  return param:new_zeros({}, { dtype = "int64" })
end

---@param param tide.Tensor
---@param first number
---@return tide.Tensor
local function new_buffer(param, first)
  return param:full_like(first, { dtype = Optimizer.state_dtype(param) })
end

---Each parameter's `state[key]`, which `new(param, first)` makes if it is missing.
---@return tide.Tensor[]
local function collect(states, params, key, new, first)
  local list = {}
  for i = 1, #params do
    local state = states[params[i]]
    state[key] = state[key] or new(params[i], first)
    list[i] = state[key]
  end
  return list
end

local UNUSED = {}

---@param algorithm tide.optim.Algorithm
---@param states table
---@param group tide.optim.Group
local function update(algorithm, states, group)
  for _, batch in ipairs(batches_of(group.params)) do
    local params, lists, is_stateful = batch.params, {}, false
    for i, buffer in ipairs(algorithm.buffers) do
      local switch = not buffer.only_with or group[buffer.only_with]
      if switch and switch ~= 0 then
        lists[i], is_stateful = collect(states, params, buffer[1], new_buffer, group[buffer.start] or 0), true
      else
        lists[i] = UNUSED
      end
    end
    local steps = is_stateful and collect(states, params, "step", new_step) or UNUSED
    algorithm.apply(group, params, batch.grads, steps, table.unpack(lists))
    for i = 1, #params do
      close(batch.grads[i]) -- or zero_grad could not free the gradient until the collector came by
    end
  end
end

---@param algorithm tide.optim.Algorithm
---@param state table<string, any>
---@param param tide.Tensor
---@param index integer
local function check_state(algorithm, state, param, index)
  local function check(key, fits, rule)
    errors.check(fits, "load_state_dict: %s of parameter %d is %s\n  it must be %s", key, index,
      errors.describe(state[key]), rule)
  end
  if next(state) == nil then
    return
  end
  local step = state.step
  check("step", core.is_tensor(step) and step.dtype == "int64" and step.ndim == 0 and step:item() >= 0,
    "an int64 scalar that is not negative")
  for _, buffer in ipairs(algorithm.buffers) do
    local value = state[buffer[1]]
    local fits = core.is_tensor(value) and value:is_floating_point() and value.shape == param.shape
    check(buffer[1], fits or (value == nil and buffer.only_with), "floats of shape " .. tostring(param.shape))
  end
end

---@param name string
---@param algorithm tide.optim.Algorithm
---@return any class
return function(name, algorithm)
  local class = Optimizer:extend(name)
  local init_args = settings.signature(name, { { "params", "list" }, table.unpack(algorithm.settings) })
  local group_args = settings.signature(name, algorithm.settings)

  function class:init(...)
    local defaults = init_args(...)
    local params = defaults.params
    defaults.params = nil
    Optimizer.init(self, params, defaults)
  end

  function class:check_group(group)
    local own = {}
    for setting in pairs(self.defaults) do
      own[setting] = group[setting]
    end
    group_args(own)
    if algorithm.check then
      algorithm.check(name, group)
    end
  end

  function class.check_state(_, state, param, index)
    check_state(algorithm, state, param, index)
  end

  function class:update(group)
    update(algorithm, self.state, group)
  end

  return class
end
