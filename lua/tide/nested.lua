---Plain tables and the tensors inside them. Objects are not entered: see tide/is_plain.lua.
local core = require("tide.core")
local is_plain = require("tide.is_plain")

local nested = {
  ---How many tables deep tensors are looked for.
  DEEPEST = 6,
}

---Numbers, then strings by their bytes: `<` on strings would depend on the locale.
---@param a any
---@param b any
---@return boolean
function nested.precedes(a, b)
  if type(a) ~= type(b) then
    return type(a) < type(b)
  elseif type(a) == "number" then
    return a < b
  end
  return core.bytes_precede(tostring(a), tostring(b))
end

---In that order, which is the same in every process, as that of `pairs` is not.
---@param value table
---@return any[]
function nested.keys(value)
  local keys = {}
  for key in next, value do
    keys[#keys + 1] = key
  end
  table.sort(keys, nested.precedes)
  return keys
end

---Copies nested plain tables. Anything else is shared, or else replaced by what `convert` makes of it.
---@param value any
---@param convert? fun(leaf: any): any
---@return any
function nested.copy(value, convert)
  if not is_plain(value) then
    return convert and convert(value) or value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = nested.copy(item, convert)
  end
  return copy
end

---Calls `visit` on each tensor in `value`, in a fixed order, and returns a copy that has what it returned. A table in
---which nothing changes is not copied.
---@param value any
---@param visit fun(x: tide.Tensor): any
---@param depth? integer
---@return any
function nested.map(value, visit, depth)
  if core.is_tensor(value) then
    return visit(value)
  elseif not is_plain(value) or depth == 0 then
    return value
  end
  local copy, has_changed = {}, false
  for _, key in ipairs(nested.keys(value)) do
    copy[key] = nested.map(value[key], visit, (depth or nested.DEEPEST) - 1)
    has_changed = has_changed or not rawequal(copy[key], value[key])
  end
  return has_changed and copy or value
end

---@param value any
---@param keep? fun(x: tide.Tensor): boolean
---@return tide.Tensor[]
function nested.gather(value, keep)
  local tensors = {}
  nested.map(value, function(x)
    tensors[#tensors + 1] = (not keep or keep(x)) and x or nil
    return x
  end)
  return tensors
end

---The opposite of `gather`.
---@param value any
---@param tensors tide.Tensor[]
---@param keep? fun(x: tide.Tensor): boolean
---@return any
function nested.scatter(value, tensors, keep)
  local count = 0
  return nested.map(value, function(x)
    if keep and not keep(x) then
      return x
    end
    count = count + 1
    return tensors[count]
  end)
end

return nested
