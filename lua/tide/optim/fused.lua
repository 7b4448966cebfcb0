---Makes an optimiser class from a description of an op that updates a list of parameters in one call.
local Optimizer = require("tide.optim.optimizer")
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local settings = require("tide.settings")

local close, borrow_grad = core.close, core.borrow_grad

---A tensor of state for each parameter, which starts at zero.
---@class tide.optim.Buffer
---@field [1] string its key in the state
---@field only_with? string a setting: the buffer is not kept while that is false or 0
---@field start? string a setting that gives another first value

---@class tide.optim.Algorithm
---@field settings (tide.Setting|"*")[] the constructor's parameters after `params`
---@field buffers tide.optim.Buffer[] in the op's order
---@field check? fun(name: string, group: tide.optim.Group) for rules that involve several settings
---@field apply fun(group: tide.optim.Group, ...: tide.Tensor[]) calls the op with a batch's lists
---@field is_local? fun(group: tide.optim.Group): boolean whether elements with a gradient of 0 stay as they are.
---An algorithm without it refuses sparse gradients.

---The lists for one call of the op, for the parameters of one dtype on one device. They are filled again at every
---step, because growing new ones would cost a small network more than its arithmetic does.
---@class tide.optim.Batch
---@field [integer] tide.Tensor[] the parameters, the gradients, the steps and each buffer
---@field count integer
---@field kind integer stands for the dtype and the device

local PARAMS, GRADS, STEPS = 1, 2, 3

---@param batches tide.optim.Batch[]
---@param kind integer
---@return tide.optim.Batch
local function batch_for(batches, kind)
  for i = 1, #batches do
    if batches[i].kind == kind then
      return batches[i]
    end
  end
  batches[#batches + 1] = { {}, {}, {}, count = 0, kind = kind }
  return batches[#batches]
end

local function truncate(list, count)
  for i = #list, count + 1, -1 do
    list[i] = nil
  end
end

---Shares out the parameters that have a gradient.
---@param batches tide.optim.Batch[]
---@param params tide.Tensor[]
---@param handles tide.Tensor[] for the gradients, by the parameter's place. They serve again once they are closed.
local function distribute(batches, params, handles)
  for i = 1, #batches do
    batches[i].count = 0
  end
  for i = 1, #params do
    local grad, kind = borrow_grad(params[i], handles[i])
    if grad then
      handles[i] = grad
      local batch = batch_for(batches, kind)
      local count = batch.count + 1
      batch.count, batch[PARAMS][count], batch[GRADS][count] = count, params[i], grad
    end
  end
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

---Fills `list` with `state[key]` of the first `count` parameters; `new(param, first)` makes any that is missing.
local function collect(list, count, optimizer, params, key, new, first)
  local states = optimizer.state
  for i = 1, count do
    local state = states[params[i]]
    local value = state[key]
    if not value then
      value = optimizer:placed(new(params[i], first))
      state[key] = value
    end
    list[i] = value
  end
  truncate(list, count)
end

---@param tensors tide.Tensor[]
---@return boolean
local function has_sparse(tensors)
  for i = 1, #tensors do
    if tensors[i].is_sparse then
      return true
    end
  end
  return false
end

---Has a batch's lists show, in place of a parameter with a sparse gradient and of its buffers, copies of the slices
---that the gradient lists. Returns the function that writes them back.
---@param batch tide.optim.Batch
---@param i integer
---@return fun()
local function narrow_to_listed(batch, i)
  local grad, originals = batch[GRADS][i]:coalesce(), {}
  local positions = grad:_indices():unbind()
  for list = PARAMS, #batch do
    originals[list] = list ~= GRADS and list ~= STEPS and batch[list][i] or nil
    batch[list][i] = originals[list] and originals[list][positions] or batch[list][i]
  end
  batch[GRADS][i] = grad:_values()
  return function()
    for list, original in pairs(originals) do
      original[positions] = batch[list][i]
    end
  end
end

---@param algorithm tide.optim.Algorithm
---@param group tide.optim.Group
---@param batch tide.optim.Batch
local function apply_with_sparse(algorithm, group, batch)
  local _ <close> = core.open_mode("no_grad", true)
  local grads, write_backs = batch[GRADS], {}
  for i, grad in ipairs(grads) do
    if grad.is_sparse and algorithm.is_local(group) then
      write_backs[#write_backs + 1] = narrow_to_listed(batch, i)
    elseif grad.is_sparse then
      grads[i] = grad:to_dense()
    end
  end
  algorithm.apply(group, table.unpack(batch))
  for _, write_back in ipairs(write_backs) do
    write_back()
  end
end

---@param algorithm tide.optim.Algorithm
---@param optimizer tide.optim.Optimizer
---@param group tide.optim.Group
---@param batch tide.optim.Batch
local function update(algorithm, optimizer, group, batch)
  local params, grads, count, stepped = batch[PARAMS], batch[GRADS], batch.count, 0
  truncate(params, count)
  truncate(grads, count)
  if not (algorithm.is_local or batch[STEPS][1]) then -- to spare later steps; the op refuses them too
    errors.check(not has_sparse(grads), "%s cannot apply a sparse gradient\n"
      .. "  hint: use SGD or Adagrad, or an Embedding without sparse = true", optimizer.__name)
  end
  for i = 1, #algorithm.buffers do
    local buffer = algorithm.buffers[i]
    local switch = not buffer.only_with or group[buffer.only_with]
    local used = switch and switch ~= 0 and count or 0
    batch[STEPS + i], stepped = batch[STEPS + i] or {}, used > 0 and used or stepped
    collect(batch[STEPS + i], used, optimizer, params, buffer[1], new_buffer, group[buffer.start] or 0)
  end
  collect(batch[STEPS], stepped, optimizer, params, "step", new_step)
  if algorithm.is_local and has_sparse(grads) then
    apply_with_sparse(algorithm, group, batch)
  else
    algorithm.apply(group, table.unpack(batch))
  end
  for i = 1, count do
    close(grads[i]) -- or zero_grad could not free the gradient until the collector came by
  end
end

---PyTorch counts steps in a float tensor, or formerly in a number, and its SGD keeps only the momentum.
---@param algorithm tide.optim.Algorithm
---@param step any
---@return integer?
local function steps_taken(algorithm, step)
  if step == nil and algorithm.buffers[1].only_with then
    return 1
  end
  local count = core.is_tensor(step) and step.ndim == 0 and step:item() or step
  return math.type(count) and math.tointeger(count)
end

---@param algorithm tide.optim.Algorithm
---@param state table<string, any>
---@param param tide.Tensor
---@param index integer
---@return table<string, any>? state with `step` as the ops take it
local function check_state(algorithm, state, param, index)
  local function check(key, fits, rule)
    errors.check(fits, "load_state_dict: %s of parameter %d is %s\n  it must be %s", key, index,
      errors.describe(state[key]), rule)
  end
  if next(state) == nil then
    return nil
  end
  local steps = steps_taken(algorithm, state.step)
  check("step", steps and steps >= 0, "a whole number that is not negative")
  for _, buffer in ipairs(algorithm.buffers) do
    local value = state[buffer[1]]
    local fits = core.is_tensor(value) and value:is_floating_point() and value.shape == param.shape
    check(buffer[1], fits or (value == nil and buffer.only_with), "floats of shape " .. tostring(param.shape))
  end
  state = nested.copy(state)
  state.step = new_step(param):fill_(steps --[[@as integer]])
  return state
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
    defaults.params, self.batches, self.grad_handles = nil, {}, {}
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
    return check_state(algorithm, state, param, index)
  end

  function class:update(group)
    local batches = self.batches
    distribute(batches, group.params, self.grad_handles)
    for i = 1, #batches do
      if batches[i].count > 0 then
        update(algorithm, self, group, batches[i])
      end
    end
  end

  return class
end
