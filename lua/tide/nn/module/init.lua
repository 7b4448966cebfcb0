---The base class of all modules.
local class = require("tide.nn.module.class")
local errors = require("tide.errors")
local hooks = require("tide.nn.module.hooks")
local native = require("tide.core").module
local path_guards = require("tide.nn.module.path_guard")
local signature = require("tide.signature")

---@class tide.nn.Module
---@field training boolean
---@field __name string the name given to `extend`
---@field _hooks table<string, tide.nn.HookEntry[]>|false
---@field _items? any[] a container's members by position; dropped whenever a member changes
---@field [string] any
---@overload fun(...: any): any
local Module = class.new("Module")

for _, part in ipairs({ "members", "convert", "state" }) do
  for name, method in pairs(require("tide.nn.module." .. part)) do
    Module[name] = method
  end
end

---A subclass. Calling it makes an instance, and passes the arguments to `init`.
---@param name string
---@return any
function Module:extend(name)
  return class.new(name, self)
end

---@param ... any
function Module:init(...)
  errors.check(select("#", ...) == 0, "%s: got %d arguments, but has no init to take them", self.__name,
    select("#", ...))
end

---What calling the module computes. Subclasses define it.
---@param ... any
---@return any ...
function Module:forward(...) -- luacheck: no unused args
  errors.raise("%s has no forward method", self.__name)
end

---The guard also keeps this from being a tail call: tide's errors find the path to their module in these frames.
---@param ... any
---@return any ...
function Module:__call(...)
  local _ <close> = path_guards[self]
  if self._hooks then
    return hooks.call(self, ...)
  end
  return self:forward(...)
end

---`hook(module, args)` may return new arguments.
Module.register_forward_pre_hook = hooks.registrar("forward_pre")

---`hook(module, args, ...)` gets the results of `forward`, and may return new ones.
Module.register_forward_hook = hooks.registrar("forward")

---`hook(module, grad_output)` may return new gradients for the results.
Module.register_full_backward_pre_hook = hooks.registrar("full_backward_pre")

---`hook(module, grad_input, grad_output)` may return new gradients for the arguments.
Module.register_full_backward_hook = hooks.registrar("full_backward")

---PyTorch's hook of this name sees only the module's last op, which misleads. Here it sees the whole module.
Module.register_backward_hook = Module.register_full_backward_hook

---Compiles the module's own `forward`: see `tide.compile`.
---@return self
function Module:compile()
  self.forward = require("tide.compile")(self.forward)
  return self
end

-- The whole tree --------------------------------------------------------------------------------------------------

---Calls `fn` on every descendant and then on the module, children first.
---@param fn fun(module: tide.nn.Module)
---@return self
function Module:apply(fn)
  errors.check(type(fn) == "function", "apply: expected a function, but got %s", errors.describe(fn))
  for _, child in ipairs(self:children()) do
    child:apply(fn)
  end
  fn(self)
  return self
end

local train_args = signature("train", { { "mode", "boolean", default = true } })

---Sets `training` here and in every descendant.
---@param ... any mode, which defaults to true
---@return self
function Module:train(...)
  local mode = train_args(...).mode
  self.training = mode
  for _, child in ipairs(self:children()) do
    child:train(mode)
  end
  return self
end

local eval_args = signature("eval", {})

---The same as `train(false)`.
---@param ... any nothing: `eval(false)` is an error, and not a way back to training
---@return self
function Module:eval(...)
  eval_args(...)
  return self:train(false)
end

local requires_grad_args = signature("requires_grad_", { { "requires_grad", "boolean", default = true } })

---Sets `requires_grad` of every parameter.
---@param ... any requires_grad, which defaults to true
---@return self
function Module:requires_grad_(...)
  local requires_grad = requires_grad_args(...).requires_grad
  for _, parameter in ipairs(self:parameters()) do
    parameter.requires_grad = requires_grad
  end
  return self
end

local zero_grad_args = signature("zero_grad", { { "set_to_none", "boolean", default = true } })

---Clears the gradient of every parameter.
---@param ... any set_to_none, which defaults to true
function Module:zero_grad(...)
  local set_to_none = zero_grad_args(...).set_to_none
  for _, parameter in ipairs(self:parameters()) do
    local grad <close> = not set_to_none and parameter.grad or nil
    parameter.grad = grad and grad:detach():zero_() or nil
  end
end

-- Printing --------------------------------------------------------------------------------------------------------

---What the printed form shows between the brackets, before the children.
---@return string
function Module:extra_repr() -- luacheck: no self
  return ""
end

---@return string
function Module:_get_name()
  return self.__name
end

---One entry of the printed form for each child.
---@return string[]
function Module:_child_reprs()
  local children, names = native.walk(self, "module", false, false, true)
  local entries = {}
  for i, child in ipairs(children) do
    entries[i] = ("(%s): %s"):format(names[i], child)
  end
  return entries
end

---@return string
function Module:__tostring()
  local extra, entries = self:extra_repr(), self:_child_reprs()
  errors.check(type(extra) == "string", "extra_repr must return a string, not %s", errors.describe(extra))
  if #entries == 0 and not extra:find("\n") then
    return ("%s(%s)"):format(self:_get_name(), extra)
  elseif extra ~= "" then
    table.insert(entries, 1, extra)
  end
  return ("%s(\n  %s\n)"):format(self:_get_name(), table.concat(entries, "\n"):gsub("\n", "\n  "))
end

class.guard(Module)

return Module
