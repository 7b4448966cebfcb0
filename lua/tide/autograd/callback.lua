---What the tape calls: Lua functions that run during a backward pass.
local autocast = require("tide.amp.autocast")
local core = require("tide.core")

---Values that may be nil, with their number.
---@class tide.Packed
---@field n integer
---@field [integer] any

local callback = {}

---Each `autograd.Function`, by itself and by its `apply`.
---@type table<any, tide.autograd.Function>
callback.functions = setmetatable({}, { __mode = "k" })

---Makes `f(grads, saved)` run in the pass's own mode: recorded only if the pass is, and never autocast.
---@param f fun(grads: tide.Packed, saved: tide.Packed): table?
---@return fun(records: boolean, grads: tide.Packed, saved: tide.Packed): table?
function callback.new(f)
  return function(records, grads, saved)
    local _ <close> = core.open_mode("no_grad", not records)
    local _ <close> = autocast.restore(autocast.OFF)
    return f(grads, saved)
  end
end

---`values` with nil in place of all that are not tensors, or that `keep` rejects.
---@param values tide.Packed
---@param keep? fun(x: tide.Tensor): boolean
---@return tide.Packed
function callback.tensors_in(values, keep)
  local tensors = { n = values.n }
  for i = 1, values.n do
    tensors[i] = core.is_tensor(values[i]) and (not keep or keep(values[i])) and values[i] or nil
  end
  return tensors
end

---The opposite: puts the tensors back among the other values.
---@param values tide.Packed
---@param tensors table
---@return tide.Packed
function callback.merged(values, tensors)
  local merged = { n = values.n }
  for i = 1, values.n do
    merged[i] = tensors[i] or values[i]
  end
  return merged
end

---@param x tide.Tensor
---@return boolean
function callback.requires_grad(x)
  return x.requires_grad
end

---Whether `tensors_in` found nothing.
---@param tensors tide.Packed
---@return boolean
function callback.is_empty(tensors)
  return next(tensors) == "n" and next(tensors, "n") == nil
end

return callback
