---Modules that hold others by position or by key.
local Module = require("tide.nn.module")
local Parameter = require("tide.nn.parameter")
local class = require("tide.nn.module.class")
local core = require("tide.core")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local signature = require("tide.signature")

local native, is_sealed, close = core.module, layer.is_sealed, core.close

---@param container tide.nn.Module
---@return any[] # its members by position; not to be changed
local function items_of(container)
  local items = container._items
  if not items then
    items = native.walk(container, container._item_kind, false, false)
    native.fields(container)._items = items
  end
  return items
end

---@param container tide.nn.Module
---@return string[]
local function names_of(container)
  return (select(2, native.walk(container, container._item_kind, false, false, true)))
end

---@param item any what was given in place of a module
---@return string
local function hint_for(item)
  if type(item) ~= "table" or not item.forward then
    return ""
  end
  return item.__name == "tide.Compiled" and "\n  hint: give the module itself, and call its compile()"
    or "\n  hint: that is a class; call it to make a module"
end

---@param container tide.nn.Module
---@param name string
---@param item any
local function put(container, name, item)
  if container._item_kind == "module" then
    if not native.is_module(item) then
      errors.raise("%s holds modules, not %s%s", container.__name, errors.describe(item), hint_for(item))
    end
    container:add_module(name, item)
  else
    errors.check(core.is_tensor(item), "%s holds tensors, not %s", container.__name, errors.describe(item))
    container:register_parameter(name, core.is_parameter(item) and item or Parameter(item))
  end
end

---@param container tide.nn.Module
---@return integer
local function length(container)
  return #items_of(container)
end

-- By position -----------------------------------------------------------------------------------------------------

---What the lists share. `list[1]` is the member named "0", as in PyTorch's state dicts.
---@class tide.nn.List: tide.nn.Module
---@field _item_kind tide.nn.MemberKind
---@field [integer] any
local List = Module:extend("List")
List._item_kind = "module"
List.__len = length

---@param list tide.nn.List
---@param index any
---@param last integer the highest position allowed
---@return integer
local function position_in(list, index, last)
  local position = type(index) == "number" and math.tointeger(index) or 0
  errors.check(position ~= 0 and position >= - #list and position <= last,
    "%s is not a position in a %s of %d\n  positions count from 1, and -1 is the last",
    errors.describe(index), list.__name, #list)
  return position < 0 and position + #list + 1 or position
end

---Past the end it gives nil, which is what stops `ipairs`.
---@param key any
---@return any
function List:__index(key)
  if type(key) == "number" then
    return items_of(self)[position_in(self, key, math.maxinteger)]
  end
end

---@param key any
---@param item any
function List:__newindex(key, item)
  if type(key) ~= "number" then
    Module.__newindex(self, key, item)
  elseif key == #self + 1 then
    self:append(item)
  else
    put(self, names_of(self)[position_in(self, key, #self)], item)
  end
end

function List:__pairs()
  return ipairs(self)
end

---@param item any
---@return self
function List:append(item)
  local items = items_of(self)
  local number = #items
  while rawget(native.fields(self), tostring(number)) ~= nil do
    number = number + 1
  end
  local name = tostring(number)
  put(self, name, item)
  items[#items + 1] = self[name]
  native.fields(self)._items = items
  return self
end

---A copy of the items, for a method that moves them between names. Only numbers can pass from one item to another.
---@param list tide.nn.List
---@param method string
---@return any[]
local function movable_items(list, method)
  for i, name in ipairs(names_of(list)) do
    errors.check(name == tostring(i - 1), '%s: cannot move the members of a %s, since member %d is named "%s"', method,
      list.__name, i, name)
  end
  return table.move(items_of(list), 1, #list, 1, {})
end

---@param index integer the position that the item will have; a negative one is that of the item it goes before
---@param item any
---@return self
function List:insert(index, item)
  local position, items = position_in(self, index, #self + 1), movable_items(self, "insert")
  put(self, tostring(position - 1), item)
  for i = position, #items do
    put(self, tostring(i), items[i])
  end
  return self
end

---Removes an item, moves the later ones down, and returns it.
---@param index? integer the last, by default
---@return any
function List:pop(index)
  local position, items = position_in(self, index or -1, #self), movable_items(self, "pop")
  for i = position + 1, #items do
    put(self, tostring(i - 2), items[i])
  end
  self[tostring(#items - 1)] = nil
  return items[position]
end

local extend_args = signature("extend", { { "items", "list" } })

---On an instance, appends the items of an array or of another list. On a class, makes a subclass.
---@param ... any
---@return any
function List:extend(...)
  if not native.is_module(self) then
    return Module.extend(self, ...)
  end
  local other = ...
  local items = native.is_module(other) and other._item_kind and items_of(other) or extend_args(...).items
  for i = 1, #items do
    self:append(items[i])
  end
  return self
end

---@param ... any an array of items, or the items themselves
function List:init(...)
  local items, count = { ... }, select("#", ...)
  if count == 1 and type(items[1]) == "table" and not items[1].forward then
    items, count = items[1], 0
    for key in pairs(items) do
      errors.check(math.type(key) == "integer", "%s: expected an array, but the table has the key %s\n"
        .. "  hint: Lua keeps no order among keys; add_module adds a child by name", self.__name, errors.describe(key))
      count = count + 1
    end
  end
  for i = 1, count do
    self:append(items[i])
  end
end

---Modules by position, registered as children.
---@class tide.nn.ModuleList: tide.nn.List
---@overload fun(modules?: tide.nn.Module[]): tide.nn.ModuleList
local ModuleList = List:extend("ModuleList")

---Neighbours that print alike are shown once.
---@return string[]
function ModuleList:_child_reprs()
  local texts, entries, first = {}, {}, 1
  for i, child in ipairs(self) do
    texts[i] = tostring(child)
  end
  for i, text in ipairs(texts) do
    if texts[i + 1] ~= text then
      entries[#entries + 1] = i == first and ("(%d): %s"):format(i - 1, text)
        or ("(%d-%d): %d x %s"):format(first - 1, i - 1, i - first + 1, text)
      first = i + 1
    end
  end
  return entries
end

---Registered parameters by position.
---@class tide.nn.ParameterList: tide.nn.List
---@overload fun(values?: tide.Tensor[]): tide.nn.ParameterList
local ParameterList = List:extend("ParameterList")
ParameterList._item_kind = "parameter"

---@param container tide.nn.Module
---@return string[]
local function parameter_reprs(container)
  local entries, names = {}, names_of(container)
  for i, parameter in ipairs(items_of(container)) do
    entries[i] = ("(%s): Parameter containing: [%s of size %s]"):format(names[i], parameter.dtype,
      table.concat(parameter.shape, "x"))
  end
  return entries
end

ParameterList._child_reprs = parameter_reprs

---Calls its children in order, each on the results of the one before.
---@class tide.nn.Sequential: tide.nn.List
---@overload fun(modules?: tide.nn.Module[]): tide.nn.Sequential
local Sequential = List:extend("Sequential")

---Runs the children after `children[i]`, which has just turned `input` into `output`.
---
---A handle is private while only sealed layers have seen it, the one that made it included. Nobody else
---can reach it, so it is closed as soon as it is spent, without waiting for Lua's collector.
---@param children tide.nn.Module[]
---@param i integer
---@param was_sealed boolean whether that child was
---@param input any
---@param is_private boolean whether `input` was, before that call
---@param output any
---@param ... any
---@return any ...
local function continue(children, i, was_sealed, input, is_private, output, ...)
  if rawequal(output, input) then
    is_private = is_private and was_sealed
  else
    if is_private and was_sealed then
      close(input)
    end
    is_private = was_sealed
  end
  local child = children[i + 1]
  if not child then
    return output, ...
  end
  return continue(children, i + 1, is_sealed(child), output, is_private, child(output, ...))
end

---@param ... any
---@return any ...
function Sequential:forward(...)
  local children = items_of(self)
  local first = children[1]
  if not first then
    return ...
  end
  return continue(children, 1, is_sealed(first), (...), false, first(...))
end

-- By key ----------------------------------------------------------------------------------------------------------

---What the dictionaries share.
---@class tide.nn.Dict: tide.nn.Module
---@field _item_kind tide.nn.MemberKind
local Dict = Module:extend("Dict")
Dict.__len = length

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
    put(self, entry.key, entry.item)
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
  return names_of(self)
end

---@return any[]
function Dict:values()
  return table.move(items_of(self), 1, #self, 1, {})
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
ParameterDict._child_reprs = parameter_reprs

---A tensor that is assigned becomes a parameter.
---@param key any
---@param item any
function ParameterDict:__newindex(key, item)
  Module.__newindex(self, key, core.is_tensor(item) and not core.is_parameter(item) and Parameter(item) or item)
end

class.guard(List)
class.guard(Dict)

return {
  ModuleDict = ModuleDict,
  ModuleList = ModuleList,
  ParameterDict = ParameterDict,
  ParameterList = ParameterList,
  Sequential = Sequential,
}
