---Modules that hold others, or parameters, by key.
local Module = require("tide.nn.module")
local Parameter = require("tide.nn.parameter")
local class = require("tide.nn.module.class")
local contents = require("tide.nn.containers.contents")
local core = require("tide.core")
local errors = require("tide.errors")

local native = core.module

---What the dictionaries share.
---@class tide.nn.Dict: tide.nn.Module
---@field _item_kind tide.nn.MemberKind
local Dict = Module:extend("Dict")
Dict.__len = contents.length

---@param items any a table, or nil
---@param ... any
function Dict:init(items, ...)
  errors.check(select("#", ...) == 0, "%s: got %d arguments, but takes at most 1", self.__name, select("#", ...) + 1)
  self:update(items == nil and {} or items)
end

---Adds items: those of a plain table by sorted key, and those of another dictionary or of an array of
---`{ key, item }` in their order.
---@param items table
function Dict:update(items)
  local is_ordered = native.is_module(items)
  errors.check(is_ordered or type(items) == "table", "%s: expected a table of %ss, but got %s", self.__name,
    self._item_kind, errors.describe(items))
  local entries, is_array = {}, not is_ordered and items[1] ~= nil
  for key, value in pairs(items) do
    local entry = is_array and math.type(key) == "integer" and type(value) == "table" and value or { key, value }
    errors.check(type(entry[1]) == "string", "%s: a key must be a string, not %s", self.__name,
      errors.describe(entry[1]))
    entries[#entries + 1] = { key = entry[1], item = entry[2], place = is_ordered and #entries or key }
  end
  table.sort(entries, function(a, b)
    return type(a.place) == type(b.place) and a.place < b.place or type(a.place) < type(b.place)
  end)
  for _, entry in ipairs(entries) do
    contents.put(self, entry.key, entry.item)
  end
end

---Removes an item and returns it.
---@param key string
---@return any
function Dict:pop(key)
  local item = type(key) == "string" and native.kind_of(self, key) == self._item_kind and self[key]
  errors.check(item, "pop: the %s has no item under %s", self.__name, errors.describe(key))
  self[key] = nil
  return item
end

function Dict:clear()
  for _, key in ipairs(self:keys()) do
    self[key] = nil
  end
end

---@return string[]
function Dict:keys()
  return contents.names(self)
end

---@return any[]
function Dict:values()
  return table.move(contents.items(self), 1, #self, 1, {})
end

---@return fun(): string?, any
function Dict:items()
  local keys, values, i = self:keys(), self:values(), 0
  return function()
    i = i + 1
    return keys[i], values[i]
  end
end

Dict.__pairs = Dict.items

---Modules by name, registered as children.
---@class tide.nn.ModuleDict: tide.nn.Dict
---@overload fun(modules?: table): tide.nn.ModuleDict
local ModuleDict = Dict:extend("ModuleDict")
ModuleDict._item_kind = "module"

---Registered parameters by name.
---@class tide.nn.ParameterDict: tide.nn.Dict
---@overload fun(parameters?: table): tide.nn.ParameterDict
local ParameterDict = Dict:extend("ParameterDict")
ParameterDict._item_kind = "parameter"
ParameterDict._child_reprs = contents.parameter_reprs

---A tensor that is assigned becomes a parameter.
---@param key any
---@param item any
function ParameterDict:__newindex(key, item)
  Module.__newindex(self, key, core.is_tensor(item) and not core.is_parameter(item) and Parameter(item) or item)
end

class.guard(Dict)

return { ModuleDict = ModuleDict, ParameterDict = ParameterDict }
