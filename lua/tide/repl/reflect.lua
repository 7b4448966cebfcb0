---What can be learnt about a function or a class without calling it.
local core = require("tide.core")
local declarations = require("tide.declarations")

local reflect = {}

---@param f function
---@return boolean
function reflect.is_tides(f)
  return debug.getinfo(f, "S").source:find("^@%[tide%]/") ~= nil
end

---@param f function
---@param kind string
---@return any[] # those of that type, except the globals
function reflect.upvalues(f, kind)
  local found = {}
  for i = 1, debug.getinfo(f, "u").nups do
    local _, value = debug.getupvalue(f, i)
    found[#found + 1] = type(value) == kind and not rawequal(value, _G) and value or nil
  end
  return found
end

---@param f function
---@return string[]
function reflect.parameters(f)
  local info, names = debug.getinfo(f, "u"), {}
  for i = 1, info.nparams do
    names[i] = debug.getlocal(f, i)
  end
  names[#names + 1] = info.isvararg and "..." or nil
  return names
end

---@param value any
---@return string? # what `require` gives it for, if it is one of tide's
function reflect.module_name(value)
  for name, module in pairs(package.loaded) do
    if rawequal(module, value) and name:find("^tide") then
      return name
    end
  end
end

---@param value any
---@return boolean
function reflect.is_class(value)
  local metatable = type(value) == "table" and type(rawget(value, "__name")) == "string" and debug.getmetatable(value)
  return metatable and rawget(metatable, "__call") ~= nil or false
end

---@type table<function, tide.core.Op[]>?
local ops_by_function

---@return table<function, tide.core.Op[]>
local function index_ops()
  local index = {}
  local homes = { tensor = core.functions, both = core.functions, functional = core.functional, linalg = core.linalg }
  for _, op in ipairs(core.describe_ops()) do
    local home, name = homes[op.scope], op.name:match("[^.]+$")
    for suffix, exists in pairs({ [""] = not op.only_in_place, _ = op.has_in_place }) do
      local f = exists and home[name .. suffix]
      if f then
        index[f] = index[f] or { is_in_place = suffix == "_" }
        table.insert(index[f], op)
      end
    end
  end
  return index
end

---@param value any
---@return {[integer]: tide.core.Op, is_in_place: boolean}? overloads
function reflect.ops_of(value)
  ops_by_function = ops_by_function or index_ops()
  return ops_by_function[value]
end

---`f`, and then the functions of tide's that it wraps or calls, the nearest first.
---@param f function
---@return function[]
function reflect.reach(f)
  local found, depths = { f }, { [f] = 0 }
  for _, outer in ipairs(found) do
    local is_entered = depths[outer] < 4 and reflect.is_tides(outer) and not declarations[outer]
    for _, inner in ipairs(is_entered and reflect.upvalues(outer, "function") or {}) do
      if not depths[inner] then
        found[#found + 1], depths[inner] = inner, depths[outer] + 1
      end
    end
  end
  return found
end

---The parameters that `f` reads with `tide.signature`.
---@param f function
---@param name string what it is called; it may reach the signatures of other functions too
---@return tide.Declaration?
function reflect.declaration_of(f, name)
  local nearest
  for _, inner in ipairs(reflect.reach(f)) do
    local declaration = declarations[inner]
    if declaration and declaration.owner:match("[%w_]+$") == name then
      return declaration
    end
    nearest = nearest or declaration
  end
  local info = debug.getinfo(f, "u")
  return info.isvararg and info.nparams <= 1 and nearest or nil
end

return reflect
