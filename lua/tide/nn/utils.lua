---Clipping gradients.
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local ops = core.functions

---@class tide.nn.utils
local utils = { rnn = require("tide.nn.sequences") }

local PARAMETERS, FOREACH = { "parameters", "tensor|list" }, { "foreach", "boolean", optional = true }

---Closes its handles, so that they do not keep the memory until the collector comes by.
local HANDLES = {
  __close = function(handles)
    for _, handle in ipairs(handles) do
      core.close(handle)
    end
  end,
}

---@param owner string
---@param parameters tide.Tensor|tide.Tensor[]
---@return tide.Tensor[] grads to be closed
local function gradients_of(owner, parameters)
  local grads = setmetatable({}, HANDLES)
  for i, parameter in ipairs(type(parameters) == "table" and parameters or { parameters }) do
    if not core.is_tensor(parameter) then
      errors.raise("%s: item %d of parameters must be a tensor, not %s", owner, i, errors.describe(parameter))
    end
    grads[#grads + 1] = parameter.grad
  end
  return grads
end

local sum_of_squares, sparse_values = core.op("sum_of_squares"), core.op("sparse_values")

---@param grads tide.Tensor[]
---@return tide.Tensor[] elements to be closed: of a sparse gradient, the sum at each position that it lists
local function elements_of(grads)
  local elements = setmetatable({}, HANDLES)
  for i, grad in ipairs(grads) do
    elements[i] = grad.is_sparse and sparse_values(grad:coalesce()) or grad:detach()
  end
  return elements
end

---The norm of all the elements together, computed in float32 or wider.
---@param grads tide.Tensor[]
---@param order number
---@return tide.Tensor
local function total_norm(grads, order)
  if order == 2 then
    return sum_of_squares(grads):sqrt()
  end
  local parts = {}
  for i, grad in ipairs(grads) do
    local wide <close> = grad:to(grad.dtype == "float64" and "float64" or "float32")
    local sizes <close> = wide:abs()
    parts[i] = order == math.huge and sizes:numel() > 0 and sizes:amax() or sizes:pow_(order):sum()
  end
  return order == math.huge and ops.stack(parts):amax() or ops.stack(parts):sum() ^ (1 / order)
end

local norm_args = signature("clip_grad_norm_", {
  PARAMETERS, { "max_norm", "number" }, { "norm_type", "number", default = 2 },
  { "error_if_nonfinite", "boolean", default = false }, FOREACH,
})

---Scales the gradients so that their norm, as one vector, is at most `max_norm`.
---@param ... any parameters, max_norm, norm_type, error_if_nonfinite
---@return tide.Tensor norm before the scaling
function utils.clip_grad_norm_(...)
  local args = norm_args(...)
  local order = args.norm_type
  errors.check(args.max_norm >= 0, "clip_grad_norm_: max_norm is %s\n  it must be at least 0", args.max_norm)
  errors.check(order > 0, "clip_grad_norm_: norm_type is %s\n  it must be above 0", order)
  local _ <close> = core.open_mode("no_grad", true)
  local grads <close> = gradients_of("clip_grad_norm_", args.parameters)
  if #grads == 0 then
    return ops.zeros({})
  end

  local elements <close> = elements_of(grads)
  local norm = total_norm(elements, order)
  if args.error_if_nonfinite and not norm:isfinite():item() then
    errors.raise("clip_grad_norm_: the norm of the gradients is %s\n  it must be finite to be clipped", norm:item())
  end
  local scale = (args.max_norm / (norm + 1e-6)):clamp_max(1)
  for _, grad in ipairs(grads) do
    grad:mul_(scale)
  end
  return norm
end

local value_args = signature("clip_grad_value_", { PARAMETERS, { "clip_value", "number" }, FOREACH })

---Limits every element of the gradients to [-clip_value, clip_value].
---@param ... any parameters, clip_value
function utils.clip_grad_value_(...)
  local args = value_args(...)
  local limit = args.clip_value
  errors.check(limit >= 0, "clip_grad_value_: clip_value is %s\n  it must be at least 0", limit)
  local _ <close> = core.open_mode("no_grad", true)
  local grads <close> = gradients_of("clip_grad_value_", args.parameters)
  for _, grad in ipairs(grads) do
    grad:clamp_(-limit, limit)
  end
end

return utils
