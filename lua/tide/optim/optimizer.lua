---The base class of optimisers: parameter groups, state, and saving both.
local Class = require("tide.class")
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local signature = require("tide.signature")

---Parameters, and beside them the settings that they share, such as `lr`.
---@alias tide.optim.Group {params: tide.Tensor[], [string]: any}

---A subclass calls `Optimizer.init(self, params, defaults)` and defines `update`.
---@class tide.optim.Optimizer: tide.Class
---@field defaults table<string, any>
---@field param_groups tide.optim.Group[]
---@field state table<tide.Tensor, table<string, any>> a parameter's table appears when it is first read
---@field shards_state boolean?
local Optimizer = Class:extend("Optimizer")

local MADE_ON_DEMAND = {
  __index = function(state, param)
    state[param] = {}
    return state[param]
  end,
}

local init_args = signature("Optimizer", { { "params", "list" }, { "defaults", "table" } })

---@param ... any params, a list of tensors or of groups; defaults, the settings that a group may leave out
function Optimizer:init(...)
  local args = init_args(...)
  errors.check(#args.params > 0, "%s: the list of parameters is empty", self.__name)
  self.defaults, self.param_groups, self.state = nested.copy(args.defaults), {}, setmetatable({}, MADE_ON_DEMAND)
  for _, group in ipairs(type(args.params[1]) == "table" and args.params or { { params = args.params } }) do
    self:add_param_group(group)
  end
end

---Updates the parameters of one group that have a gradient. `step` calls it under `no_grad`.
---@param _ tide.optim.Group
function Optimizer:update(_)
  errors.raise("%s: an optimiser must define update(group), or its own step", self.__name)
end

---Raises unless a group's settings are usable. Override it to check them when they are given or loaded.
---@type fun(self: tide.optim.Optimizer, group: tide.optim.Group)
Optimizer.check_group = function() end

---The same for the state that is about to be loaded for a parameter. It may return another to load in its place.
---@type fun(self: tide.optim.Optimizer, state: table<string, any>, param: tide.Tensor, index: integer): table?
Optimizer.check_state = function() end

---The dtype of a parameter's state. In 16 bits, the square of a small gradient would be lost.
---@param param tide.Tensor
---@return string
function Optimizer.state_dtype(param)
  return param.dtype == "float64" and "float64" or "float32"
end

---@param self tide.optim.Optimizer
---@param params tide.Tensor[]
local function check_new_params(self, params)
  local homes, number = {}, #self.param_groups + 1
  for home, group in ipairs(self.param_groups) do
    for _, param in ipairs(group.params) do
      homes[param] = home
    end
  end
  for i, param in ipairs(params) do
    local problem
    if not (core.is_tensor(param) and param:is_floating_point()) then
      problem = "only floating-point tensors can be optimised"
    elseif not param.is_leaf then
      problem = "it is the result of a recorded op, and only a leaf can be optimised"
    elseif homes[param] then
      problem = ("it is in group %d already, and would be updated twice"):format(homes[param])
    end
    if problem then
      errors.raise("%s: parameter %d of group %d is %s\n  %s", self.__name, i, number, errors.describe(param), problem)
    end
    homes[param] = number
  end
end

local group_args = signature("add_param_group", { { "param_group", "table" } })
local params_args = signature("add_param_group", { "*", { "params", "tensor|list" } })

---Adds parameters with settings of their own. Other keys are kept, unless they look like a misspelt setting.
---@param ... any param_group, such as `{ params = head:parameters(), lr = 0.1 }`
function Optimizer:add_param_group(...)
  Class.check_receiver(self, "add_param_group")
  local group = nested.copy(group_args(...).param_group)
  errors.check(group.params, "%s: group %d has no params\n  a group is { params = list, setting = value, ... }",
    self.__name, #self.param_groups + 1)
  local params = params_args({ params = group.params }).params
  group.params = type(params) == "table" and params or { params }
  check_new_params(self, group.params)
  for name in pairs(group) do
    local hint = name ~= "params" and self.defaults[name] == nil and errors.suggest(tostring(name), self.defaults)
    errors.check(not hint or hint == "", '%s: unknown setting "%s"%s', self.__name, name, hint)
  end
  for name, default in pairs(self.defaults) do
    if group[name] == nil then
      group[name] = nested.copy(default)
    end
  end
  self:check_group(group)
  table.insert(self.param_groups, group)
end

local zero_grad_args = signature("zero_grad", { { "set_to_none", "boolean", default = true } })

---Sets every gradient to nil, or with `set_to_none = false` fills it with zeros.
---@param ... any set_to_none
function Optimizer:zero_grad(...)
  Class.check_receiver(self, "zero_grad")
  local set_to_none = select("#", ...) == 0 or zero_grad_args(...).set_to_none
  for _, group in ipairs(self.param_groups) do
    local params = group.params
    for i = 1, #params do
      local param = params[i]
      if set_to_none then
        param.grad = nil
      elseif param.grad then
        param.grad = param.grad:detach():zero_()
      end
    end
  end
end

local step_args = signature("step", { { "closure", "function", optional = true } })

---Updates every parameter that has a gradient.
---@param ... any closure, which is called first, with gradients enabled, to compute them
---@return any loss what the closure returned
function Optimizer:step(...)
  Class.check_receiver(self, "step")
  local closure, loss = select("#", ...) > 0 and step_args(...).closure, nil
  if closure then
    local _ <close> = core.open_mode("no_grad", false)
    loss = closure()
  end
  local _ <close> = core.open_mode("no_grad", true)
  for _, group in ipairs(self.param_groups) do
    self:update(group)
  end
  return loss
end

-- Over ranks ----------------------------------------------------------------------------------------------------------

---A new tensor of state with a parameter's shape, as the optimiser keeps it.
---@param x tide.Tensor
---@return tide.Tensor
function Optimizer:placed(x)
  return self.shards_state and require("tide.global").spread_out(x) or x
end

---From now on, splits the state of broadcast parameters over their ranks. Each rank then updates only its part of a
---parameter, and gathers the rest.
---@return self
function Optimizer:shard_state()
  Class.check_receiver(self, "shard_state")
  self.shards_state = true
  for _, group in ipairs(self.param_groups) do
    for _, param in ipairs(group.params) do
      for key, value in pairs(rawget(self.state, param) or {}) do
        self.state[param][key] = core.is_tensor(value) and self:placed(value) or value
      end
    end
  end
  return self
end

-- Saving --------------------------------------------------------------------------------------------------------------

local function detached(value)
  return core.is_tensor(value) and value:detach()
end

---The settings and state as plain data, with parameters numbered from 1 across the groups. The tensors share
---the optimiser's memory.
---@return {state: table[], param_groups: table[]}
function Optimizer:state_dict()
  Class.check_receiver(self, "state_dict")
  local states, groups = {}, nested.copy(self.param_groups)
  for _, group in ipairs(groups) do
    for i, param in ipairs(group.params) do
      states[#states + 1] = nested.copy(rawget(self.state, param) or {}, detached)
      group.params[i] = #states
    end
  end
  return { state = states, param_groups = groups }
end

---A copy of saved state on the parameter's device, and in its layout where the shapes agree.
---@param self tide.optim.Optimizer
---@param saved table
---@param param tide.Tensor
---@return table
local function state_for(self, saved, param)
  local function placed_copy(value)
    if not core.is_tensor(value) then
      return value
    end
    local like = { dtype = value:is_floating_point() and Optimizer.state_dtype(param) or value.dtype }
    local blank = value.shape == param.shape and self:placed(param:empty_like(like))
      or param:new_zeros(value.shape, like)
    local beside <close> = value:to(param.device)
    return blank:copy_(beside)
  end

  local state = {}
  for _, key in ipairs(nested.keys(saved)) do -- ranks must go in one order
    state[key] = nested.copy(saved[key], placed_copy)
  end
  return state
end

---@param self tide.optim.Optimizer
---@param saved any
---@param number integer
---@return tide.optim.Group
local function group_for(self, saved, number)
  local params = self.param_groups[number].params
  errors.check(type(saved) == "table" and type(saved.params) == "table",
    "load_state_dict: group %d has no list of params", number)
  errors.check(#saved.params == #params,
    "load_state_dict: group %d was saved with %d parameters, but has %d", number, #saved.params, #params)
  local group = nested.copy(saved)
  for name in pairs(self.defaults) do
    errors.check(saved[name] ~= nil or type(self.defaults[name]) == "boolean",
      "load_state_dict: group %d lacks %s, which %s needs", number, name, self.__name)
    group[name] = group[name] or false -- PyTorch saves some flags as None, and its older versions lack others
  end
  group.params = params
  self:check_group(group)
  return group
end

local function replace_contents(target, source)
  for key in pairs(target) do
    target[key] = nil
  end
  for key, value in pairs(source) do
    target[key] = value
  end
end

local load_args = signature("load_state_dict", { { "state_dict", "table" } })

---Takes a copy of the settings and state in what `state_dict` gave. If that does not fit, nothing changes.
---@param ... any state_dict
function Optimizer:load_state_dict(...)
  Class.check_receiver(self, "load_state_dict")
  local saved = load_args(...).state_dict
  errors.check(type(saved.state) == "table" and type(saved.param_groups) == "table",
    "load_state_dict: this is not an optimiser's state\n  it must have the tables state and param_groups")
  errors.check(#saved.param_groups == #self.param_groups,
    "load_state_dict: %d groups were saved, but the optimiser has %d", #saved.param_groups, #self.param_groups)

  local _ <close> = core.open_mode("no_grad", true)
  local groups, states, index = {}, {}, 0
  for number = 1, #self.param_groups do
    groups[number] = group_for(self, saved.param_groups[number], number)
    for i, param in ipairs(groups[number].params) do
      local state = saved.state[saved.param_groups[number].params[i]] or {}
      index = index + 1
      errors.check(type(state) == "table",
        "load_state_dict: the state of parameter %d must be a table, not %s", index, errors.describe(state))
      state = self:check_state(state, param, index) or state
      states[param] = next(state) and state_for(self, state, param)
    end
  end
  for number, group in ipairs(groups) do
    replace_contents(self.param_groups[number], group)
  end
  replace_contents(self.state, states)
end

function Optimizer:__tostring()
  local lines = { self.__name .. " (" }
  for number, group in ipairs(self.param_groups) do
    local shown = {}
    for name, value in pairs(group) do
      if name ~= "params" then
        local pair = type(value) == "table" and #value == 2 and ("{ %s, %s }"):format(value[1], value[2])
        shown[#shown + 1] = ("\n    %s: %s"):format(name, pair or value)
      end
    end
    table.sort(shown)
    lines[#lines + 1] = ("Parameter Group %d%s"):format(number, table.concat(shown))
  end
  return table.concat(lines, "\n") .. "\n)"
end

return Optimizer
