---Modules that hold others, or parameters, by position.
local Module = require("tide.nn.module")
local class = require("tide.nn.module.class")
local contents = require("tide.nn.containers.contents")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local native = core.module

---What the lists share. `list[1]` is the member named "0", as in PyTorch's state dicts.
---@class tide.nn.List: tide.nn.Module
---@field _item_kind tide.nn.MemberKind
---@field [integer] any
local List = Module:extend("List")
List._item_kind = "module"
List.__len = contents.length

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
    return contents.items(self)[position_in(self, key, math.maxinteger)]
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
    contents.put(self, contents.names(self)[position_in(self, key, #self)], item)
  end
end

function List:__pairs()
  return ipairs(self)
end

---@param item any
---@return self
function List:append(item)
  local items = contents.items(self)
  local number = #items
  while rawget(native.fields(self), tostring(number)) ~= nil do
    number = number + 1
  end
  local name = tostring(number)
  contents.put(self, name, item)
  items[#items + 1] = self[name]
  native.fields(self)._items = items
  return self
end

---A copy of the items, for a method that moves them between names. Only numbers can pass from one item to another.
---@param list tide.nn.List
---@param method string
---@return any[]
local function movable_items(list, method)
  for i, name in ipairs(contents.names(list)) do
    errors.check(name == tostring(i - 1), '%s: cannot move the members of a %s, since member %d is named "%s"', method,
      list.__name, i, name)
  end
  return table.move(contents.items(list), 1, #list, 1, {})
end

---@param index integer the position that the item will have; a negative one is that of the item it goes before
---@param item any
---@return self
function List:insert(index, item)
  local position, items = position_in(self, index, #self + 1), movable_items(self, "insert")
  contents.put(self, tostring(position - 1), item)
  for i = position, #items do
    contents.put(self, tostring(i), items[i])
  end
  return self
end

---Removes an item, moves the later ones down, and returns it.
---@param index? integer the last, by default
---@return any
function List:pop(index)
  local position, items = position_in(self, index or -1, #self), movable_items(self, "pop")
  for i = position + 1, #items do
    contents.put(self, tostring(i - 2), items[i])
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
  local items = native.is_module(other) and other._item_kind and contents.items(other) or extend_args(...).items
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

ParameterList._child_reprs = contents.parameter_reprs

class.guard(List)

return { List = List, ModuleList = ModuleList, ParameterList = ParameterList }
