---Adds the path of the module to an error that tide did not raise, on its way out to `pcall`.
---
---Each call of a module holds a guard to be closed. Catching the error instead would hide the stack from a message
---handler, and so would raising it again, so only an error that is bound for `pcall`, which has none, is changed.
local native = require("tide.core").module

local Guard = {}

---The error that is unwinding: its `message` so far, the `cause`, the `path` and its `class`, and the `outermost` module
---on the path.
local passing = setmetatable({}, { __mode = "v" })

---@param outer tide.nn.Module
---@param inner tide.nn.Module?
---@return string?
local function path_between(outer, inner)
  local modules, paths = native.walk(outer, "module", true, true, true)
  for i, module in ipairs(modules) do
    if rawequal(module, inner) then
      return paths[i]
    end
  end
end

---@param message any
function Guard:__close(message)
  local catcher = type(message) == "string" and debug.getinfo(2, "f")
  if not catcher or catcher.func ~= pcall then
    return
  end
  local module = self[1]
  local step = message == passing.message and path_between(module, passing.outermost)
  if step then
    passing.path, passing.outermost = passing.path and step .. "." .. passing.path or step, module
    passing.message = ("%s\n  in %s (%s)"):format(passing.cause, passing.path, passing.class)
    error(passing.message, 0)
  elseif not message:find("\n  in [^\n]+ %b()$") then
    passing.message, passing.cause, passing.path = message, message, nil
    passing.class, passing.outermost = module.__name, module
  end
end

---Each module's guard.
---@type table<tide.nn.Module, table>
return setmetatable({}, {
  __mode = "k",
  __index = function(guards, module)
    guards[module] = setmetatable({ module }, Guard)
    return guards[module]
  end,
})
