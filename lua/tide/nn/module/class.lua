---Module classes and their instances.
---
---Each instance has a metatable of its own, whose `__index` is the table of its fields, which in turn
---inherits from the class. So `self.weight` and `self:forward(x)` are table lookups, with no call.
local errors = require("tide.errors")
local native = require("tide.core").module

local class = {}

---What an instance takes from its class when it is made.
local METAMETHODS = {
  "__call", "__close", "__concat", "__eq", "__le", "__len", "__lt", "__newindex", "__pairs", "__tostring",
  "__add", "__sub", "__mul", "__div", "__idiv", "__mod", "__pow", "__unm",
  "__band", "__bor", "__bxor", "__bnot", "__shl", "__shr",
}

---An instance on which `init` has not run.
---@param of table a class
---@return tide.nn.Module
function class.allocate(of)
  local fields = { training = true, _hooks = false }
  local metatable = { __index = fields, __metatable = of, __name = of.__name }
  for _, name in ipairs(METAMETHODS) do
    metatable[name] = of[name]
  end
  local instance = native.new(of.__name, fields, metatable)

  local fallback = of.__index
  setmetatable(fields, {
    __index = type(fallback) ~= "function" and of or function(_, key)
      local inherited = of[key]
      if inherited == nil then
        return fallback(instance, key)
      end
      return inherited
    end,
  })
  return instance
end

---@param of table
---@param ... any
---@return tide.nn.Module
local function construct(of, ...)
  local instance = class.allocate(of)
  instance:init(...)
  return instance
end

---@param name string
---@param parent? table
---@return any
function class.new(name, parent)
  errors.check(parent == nil or type(parent) == "table",
    'extend: the receiver must be a class, as in nn.Module:extend("Name"), not %s', errors.describe(parent))
  errors.check(type(name) == "string", "extend: the class's name must be a string, not %s", errors.describe(name))
  return setmetatable({ __name = name }, { __index = parent, __call = construct })
end

---Makes a class's public methods say so when they are called with a dot.
---@param of any a class
function class.guard(of)
  for name, method in pairs(of) do
    if name:find("^%l") and name ~= "extend" and name ~= "forward" then
      of[name] = function(self, ...)
        if not native.is_module(self) then
          errors.raise("%s: the receiver must be a module, not %s\n  hint: call it with a colon, as module:%s(...)",
            name, errors.describe(self), name)
        end
        return method(self, ...)
      end
    end
  end
end

return class
