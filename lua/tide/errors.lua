---Errors for tide's Lua half. They point at the nearest line that is not tide's own.
local core = require("tide.core")
local is_callable = require("tide.is_callable")

local errors = {}

---Raises `format`, filled in by `string.format`.
---@param format string
---@param ... any
function errors.raise(format, ...)
  core.raise(format:format(...))
end

---Raises unless `condition` holds.
---@param condition any
---@param format string
---@param ... any
function errors.check(condition, format, ...)
  if not condition then
    core.raise(format:format(...))
  end
end

---Raises unless `value` is a function, a module or the like.
---@param value any
---@param owner string starts the message
function errors.check_callable(value, owner)
  if not is_callable(value) then
    errors.raise("%s: expected a function or a module, but got %s", owner, core.describe(value))
  end
end

---Raises unless `value` is an object with that method, where any such object will do.
---@param value any
---@param method string
---@param claim string such as "fit: loader must be a DataLoader"
function errors.check_method(value, method, claim)
  local is_indexed, found = pcall(function() return value[method] end)
  errors.check(is_indexed and is_callable(found), "%s, not %s", claim, core.describe(value))
end

---Any value as a message should show it: `f32[2, 3]`, `the string "x"`, `2.5`, `a table`.
---@type fun(value: any): string
errors.describe = core.describe

---A line that names the key of `known` closest to `wrong`, or "" if none is close.
---@type fun(wrong: string, known: table<string, any>): string
errors.suggest = core.suggest

return errors
