---The members of a container, which are all of the kind that its `_item_kind` names.
local Parameter = require("tide.nn.parameter")
local core = require("tide.core")
local errors = require("tide.errors")

local native = core.module

local contents = {}

---@param container tide.nn.Module
---@return any[] # its members by position; not to be changed
function contents.items(container)
  local items = container._items
  if not items then
    items = native.walk(container, container._item_kind, false, false)
    native.fields(container)._items = items
  end
  return items
end

---@param container tide.nn.Module
---@return string[]
function contents.names(container)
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
function contents.put(container, name, item)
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
function contents.length(container)
  return #contents.items(container)
end

---@param container tide.nn.Module
---@return string[]
function contents.parameter_reprs(container)
  local entries, names = {}, contents.names(container)
  for i, parameter in ipairs(contents.items(container)) do
    entries[i] = ("(%s): Parameter containing: [%s of size %s]"):format(names[i], parameter.dtype,
      table.concat(parameter.shape, "x"))
  end
  return entries
end

return contents
