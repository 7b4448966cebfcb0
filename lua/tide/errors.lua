---Errors for tide's Lua half. They point at the nearest line that is not tide's own.
local core = require("tide.core")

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

---Raises unless `value` is a function, or an object that may be a module or the like.
---@param value any
---@param owner string starts the message
function errors.check_callable(value, owner)
  if type(value) ~= "function" and (not getmetatable(value) or type(value) == "string" or core.is_tensor(value)) then
    errors.raise("%s: expected a function or a module, but got %s", owner, core.describe(value))
  end
end

---Any value as a message should show it: `f32[2, 3]`, `the string "x"`, `2.5`, `a table`.
---@type fun(value: any): string
errors.describe = core.describe

---A line that names the key of `known` closest to `wrong`, or "" if none is close.
---@type fun(wrong: string, known: table<string, any>): string
errors.suggest = core.suggest

return errors
