---Finding modules and parameters that a module holds without having registered them, so that they would never train.
local core = require("tide.core")
local errors = require("tide.errors")
local is_plain = require("tide.is_plain")

local native = core.module

---Whether `value` is in the tree under `root`, or is a module above it, as a link to a parent is.
---@param root tide.nn.Module
---@return fun(value: any): boolean
local function accounted_for(root)
  local known
  return function(value)
    if not known then
      known = { [root] = true }
      for _, kind in ipairs({ "module", "parameter" }) do
        for _, member in ipairs((native.walk(root, kind, true, true))) do
          known[member] = true
        end
      end
    end
    for _, descendant in ipairs(not known[value] and native.is_module(value) and value:modules() or {}) do
      known[value] = known[value] or descendant == root
    end
    return known[value]
  end
end

---Searches the tables in `pending`, and the plain tables inside them that are not yet `seen`.
---@param pending table[]
---@param seen table<table, true>
---@param is_accounted_for fun(value: any): boolean
---@return any # a module or parameter that nothing has registered
local function find_stray(pending, seen, is_accounted_for)
  while pending[1] do
    for _, value in next, table.remove(pending) do
      if type(value) == "userdata" then
        if (native.is_module(value) or core.is_parameter(value)) and not is_accounted_for(value) then
          return value
        end
      elseif is_plain(value) and not seen[value] then
        seen[value], pending[#pending + 1] = true, value
      end
    end
  end
end

---Raises at the first.
---@param root tide.nn.Module
---@param recurse boolean
return function(root, recurse)
  local pending, seen, is_accounted_for = {}, {}, accounted_for(root)
  for _, module in ipairs(recurse and root:modules() or { root }) do
    for name, value in next, native.fields(module) do
      if is_plain(value) and name ~= "_items" then
        pending[1] = value
        local stray = find_stray(pending, seen, is_accounted_for)
        if stray then
          errors.raise('the field "%s" of %s is a plain table that holds %s, which would never be trained or saved\n'
            .. "  hint: use nn.ModuleList, nn.ModuleDict or nn.ParameterList",
            name, module.__name, errors.describe(stray))
        end
      elseif type(value) == "table" and (getmetatable(value) or value).__name == "tide.Compiled" then
        errors.check(not native.is_module(value.__target) or is_accounted_for(value.__target),
          'the field "%s" of %s is a compiled module, which would never be trained or saved\n'
          .. "  hint: assign the module itself, and call its compile()", name, module.__name)
      end
    end
  end
end
