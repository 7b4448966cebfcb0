---Plain-table classes, made and extended in the way that modules are.
local errors = require("tide.errors")

---@class tide.Class
---@field __name string
---@field init fun(self: any, ...: any)
local Class = {}

local function construct(class, ...)
  local instance = setmetatable({}, class)
  instance:init(...)
  return instance
end

---A subclass. Calling it makes an instance, and passes the arguments to its `init`.
---@param name string
---@return any
function Class:extend(name)
  errors.check(type(name) == "string", "extend: the name must be a string, not %s", errors.describe(name))
  local class = { __name = name, __tostring = rawget(self, "__tostring") }
  class.__index = class
  return setmetatable(class, { __index = self, __call = construct })
end

---Raises unless `value` is an instance, which it is not when a method is called with a dot.
---@param value any
---@param method string
function Class.check_receiver(value, method)
  if type(value) ~= "table" or not rawequal(value.extend, Class.extend) then
    errors.raise("%s: the receiver is %s\n  hint: call it with a colon", method, errors.describe(value))
  end
end

return Class
