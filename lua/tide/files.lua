---Saving and loading tensors and nested plain data. docs/formats.md describes the files.
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local ordered = require("tide.ordered")
local signature = require("tide.signature")

local files = {}

---Tables that hold each other many times over can describe far more than any file could.
local MOST_VALUES = core.max_values
local PLAIN = { boolean = true, number = true, string = true }

---@param keys (integer|string)[]
---@return boolean
local function is_sorted(keys)
  for i = 2, #keys do
    if nested.precedes(keys[i], keys[i - 1]) then
      return false
    end
  end
  return true
end

---`value.layers[2]["a.b"]`
---@param trail (integer|string)[]
---@return string
local function spell(trail)
  local words = { "value" }
  for i, key in ipairs(trail) do
    local is_name = type(key) == "string" and key:find("^[%a_][%w_]*$")
    words[i + 1] = is_name and "." .. key or ("[%q]"):format(key)
  end
  return table.concat(words)
end

---The keys of a table, in its own order if it has one, and their values.
---@param value table
---@param trail (integer|string)[]
---@return (integer|string)[] keys
---@return table values
local function entries_of(value, trail)
  local keys, values = {}, {}
  for key, item in pairs(value) do
    if type(key) ~= "string" and math.type(key) ~= "integer" then
      errors.raise("save: %s has %s as a key\n  keys must be strings or integers", spell(trail), errors.describe(key))
    end
    keys[#keys + 1], values[key] = key, item
  end
  local metatable = debug.getmetatable(value)
  if not (metatable and rawget(metatable, "__pairs") or is_sorted(keys)) then
    table.sort(keys, nested.precedes)
  end
  return keys, values
end

---Turns each table into an array of its keys and values in turn.
---@param value any
---@param trail (integer|string)[] the keys that lead to it
---@param seen table<table, {flat: table?, size: integer?}> the tables met so far; empty while still open
---@return any flat
---@return integer size the number of values in it
local function flatten(value, trail, seen)
  if PLAIN[type(value)] or core.is_tensor(value) and pcall(core.Tensor.numel, value) then
    return value, 1
  elseif type(value) ~= "table" then
    errors.raise("save: %s is %s\n  only tensors, numbers, strings, booleans and tables of them can be saved%s",
      spell(trail), errors.describe(value),
      core.module.is_module(value) and "\n  hint: save a module's state_dict()" or "")
  elseif seen[value] then
    if not seen[value].flat then
      errors.raise("save: %s is a table that contains itself", spell(trail))
    end
    return seen[value].flat, seen[value].size
  elseif #trail == core.max_nesting then
    errors.raise("save: %s is nested more than %d tables deep, which is the limit", spell(trail), core.max_nesting)
  end

  seen[value] = {}
  local keys, values = entries_of(value, trail)
  local flat, size, depth = {}, 1, #trail + 1
  for i, key in ipairs(keys) do
    trail[depth] = key
    local item, item_size = flatten(values[key], trail, seen)
    flat[2 * i - 1], flat[2 * i], size = key, item, size + item_size
  end
  trail[depth] = nil
  if size > MOST_VALUES then
    errors.raise("save: %s holds %d values, but the limit is %d\n  hint: a tensor counts as one",
      spell(trail), size, MOST_VALUES)
  end
  seen[value] = { flat = flat, size = size }
  return flat, size
end

---Any table but an array keeps the file's order, which `pairs` would lose.
---@param flat any
---@return any
local function unflatten(flat)
  if type(flat) ~= "table" then
    return flat
  end
  local count, is_array = #flat // 2, true
  for i = 1, count do
    is_array = is_array and flat[2 * i - 1] == i
  end
  local value = is_array and {} or ordered()
  for i = 1, count do
    value[flat[2 * i - 1]] = unflatten(flat[2 * i])
  end
  return value
end

local save_args = signature("save", { { "value", "any" }, { "path", "string" } })

---Writes a tensor, or any nest of tables, tensors, numbers, strings and booleans, as safetensors. A file
---that is already at the path stays whole until the new one is.
---@param ... any value, path
function files.save(...)
  local args = save_args(...)
  core.save(flatten(args.value, {}, {}), args.path)
end

local load_args = signature("load", { { "path", "string" }, "*", { "device", "string", default = "cpu" } })

---Reads what `save`, `torch.save`, `numpy.save` or `numpy.savez` wrote, or any other safetensors file as a table
---from name to tensor.
---@param ... any path, and device by name
---@return any
function files.load(...)
  local args = load_args(...)
  return unflatten(core.load(args.path, args.device))
end

return files
