---Arguments for functions written in Lua, under the rules that ops follow: by position, or by name in
---one trailing table.
local core = require("tide.core")
local declarations = require("tide.declarations")
local errors = require("tide.errors")

---A name and its types, joined by "|": `{ "kernel_size", "integer|list" }`. The types are any,
---boolean, function, integer, list, module, number, string, table and tensor.
---@class tide.Param
---@field [1] string
---@field [2] string
---@field default? any
---@field optional? boolean it may be None: left out or, if it has a default, given as false

local function is_list(value)
  if type(value) ~= "table" then
    return false
  end
  local count = 0
  for _ in next, value do
    count = count + 1
    if rawget(value, count) == nil then
      return false
    end
  end
  return count == #value
end

---@param name string
---@return fun(value: any): boolean
local function has_type(name)
  return function(value)
    return type(value) == name
  end
end

---@type table<string, {test: (fun(value: any): boolean), text: string}>
local TYPES = {
  any = { test = function() return true end, text = "a value" },
  boolean = { test = has_type("boolean"), text = "true or false" },
  ["function"] = { test = has_type("function"), text = "a function" },
  integer = {
    test = function(value) return type(value) == "number" and math.tointeger(value) ~= nil end,
    text = "an integer",
  },
  list = { test = is_list, text = "a list without holes" },
  module = { test = core.module.is_module, text = "a module" },
  number = { test = has_type("number"), text = "a number" },
  string = { test = has_type("string"), text = "a string" },
  table = { test = has_type("table"), text = "a table" },
  tensor = { test = core.is_tensor, text = "a tensor" },
}

---@param owner string
---@param param tide.Param
---@param value any
---@return any
local function checked(owner, param, value)
  if value == nil then
    errors.check(param.optional or param.default ~= nil, "%s: %s is missing", owner, param[1])
    return param.default
  end
  for name in param[2]:gmatch("[^|]+") do
    if TYPES[name].test(value) then
      return name == "integer" and math.tointeger(value) or value
    end
  end
  if value == false and param.optional and param.default ~= nil then
    return nil
  end
  local expected = param[2]:gsub("[^|]+", function(name) return TYPES[name].text end):gsub("|", " or ")
  errors.raise("%s: %s must be %s, not %s", owner, param[1], expected, errors.describe(value))
end

---A required table is never options, nor an empty one where a list is required, nor one of tide's sealed objects.
---@param value any the last argument
---@param param tide.Param? the parameter in its position
---@return boolean
local function is_options(value, param)
  if type(value) ~= "table" or rawget(value, 1) ~= nil or type(getmetatable(value)) == "string" then
    return false
  end
  local is_required = param and not param.optional and param.default == nil
  if param and is_required and (param[2]:find("table") or param[2] == "any") then
    return false
  end
  if next(value) == nil then
    return not (param and is_required and param[2]:find("list"))
  end
  return type(next(value)) == "string"
end

---Makes the function that turns a call's arguments into a table by name, with defaults filled in.
---@param owner string what messages call the function
---@param declared (tide.Param|"*")[] those after "*" can be given only by name
---@return fun(...: any): table<string, any>
local function signature(owner, declared)
  ---@type tide.Param[], table<string, integer>, integer?
  local params, places, positional = {}, {}, nil
  for _, param in ipairs(declared) do
    if type(param) == "table" then
      params[#params + 1] = param
      places[param[1]] = #params
    else
      positional = #params
    end
  end
  positional = positional or #params

  local function parse(...)
    local given, count = { ... }, select("#", ...)
    while count > 0 and given[count] == nil do
      count = count - 1
    end
    local options = is_options(given[count], count <= positional and params[count] or nil) and given[count]
    if options then
      given[count], count = nil, count - 1
    end
    errors.check(count <= positional, "%s: got %d arguments, but takes at most %d", owner, count, positional)

    if options then
      for name, value in pairs(options) do
        local place = places[name]
        if not place then
          errors.raise('%s: unknown option "%s"%s', owner, name, errors.suggest(tostring(name), places))
        end
        errors.check(given[place] == nil, "%s: %s is given both by position and by name", owner, name)
        given[place] = value
      end
    end
    local args = {}
    for place, param in ipairs(params) do
      args[param[1]] = checked(owner, param, given[place])
    end
    return args
  end
  declarations[parse] = { owner = owner, params = declared }
  return parse
end

return signature
