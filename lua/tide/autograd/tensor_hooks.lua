---`x:register_hook(f)`. The tape keeps one callback for a tensor, which calls a list of hooks.
local callback = require("tide.autograd.callback")
local core = require("tide.core")
local errors = require("tide.errors")
local hook_handle = require("tide.hook_handle")
local signature = require("tide.signature")

---@type table<function, {hook: function}[]>
local lists = setmetatable({}, { __mode = "k" })

---@param x tide.Tensor
---@return {hook: function}[]
local function list_of(x)
  local list = lists[core.tensor_hook(x)]
  if list then
    return list
  end
  list = {}
  local run = callback.new(function(grads)
    for _, entry in ipairs(table.move(list, 1, #list, 1, {})) do -- a hook may remove any other
      local replacement = entry.hook(grads[1])
      errors.check(replacement == nil or core.is_tensor(replacement),
        "a tensor's hook must return a gradient or nothing, not %s", errors.describe(replacement))
      grads[1] = replacement or grads[1]
    end
    return grads
  end)
  core.tensor_hook(x, run)
  lists[run] = list
  return list
end

local args_of = signature("register_hook", { { "self", "tensor" }, { "hook", "function" } })

---Calls `hook(grad)` when the tensor's gradient is complete. It may return another, but must not change its own.
---@param ... any self, hook
---@return tide.HookHandle
return function(...)
  local args = args_of(...)
  local list, entry = list_of(args.self), { hook = args.hook }
  list[#list + 1] = entry
  return hook_handle(function()
    for i = #list, 1, -1 do
      if list[i] == entry then
        table.remove(list, i)
      end
    end
  end)
end
