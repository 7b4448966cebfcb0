---What registering a hook returns.
local errors = require("tide.errors")

---Removes its hook by `handle:remove()`, or at the end of a `<close>` variable's scope.
---@class tide.HookHandle
---@field private undo fun()
local Handle = { __name = "tide.HookHandle" }
Handle.__index = Handle

function Handle:remove()
  errors.check(getmetatable(self) == Handle, "remove: call it with a colon, as handle:remove()")
  self.undo()
end

Handle.__close = Handle.remove

---@param undo fun() does nothing the second time
---@return tide.HookHandle
return function(undo)
  return setmetatable({ undo = undo }, Handle)
end
