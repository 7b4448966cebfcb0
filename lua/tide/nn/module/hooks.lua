---A module's hooks. Its field `_hooks` is false, or maps each kind to a list. Neither table is changed
---once it is there, so hooks may be added and removed while they are being called.
local backward_hooks = require("tide.nn.module.backward_hooks")
local core = require("tide.core")
local hook_handle = require("tide.hook_handle")
local signature = require("tide.signature")

local hooks = {}

---@class tide.nn.HookEntry
---@field hook function

local NONE = {}

---@param module tide.nn.Module
---@param kind string
---@return tide.nn.HookEntry[]
function hooks.of(module, kind)
  return module._hooks and module._hooks[kind] or NONE
end

---@param module tide.nn.Module
---@param kind string
---@param list tide.nn.HookEntry[]
local function replace(module, kind, list)
  local all = {}
  for other, entries in pairs(module._hooks or NONE) do
    all[other] = entries
  end
  all[kind] = list[1] and list or nil
  module._hooks = next(all) ~= nil and all
end

---@param module tide.nn.Module
---@param kind string
---@param hook function
---@param prepend? boolean
---@return tide.HookHandle
function hooks.add(module, kind, hook, prepend)
  local old, entry = hooks.of(module, kind), { hook = hook }
  local list = table.move(old, 1, #old, 1, {})
  table.insert(list, prepend and 1 or #list + 1, entry)
  replace(module, kind, list)
  return hook_handle(function()
    local others = {}
    for _, other in ipairs(hooks.of(module, kind)) do
      others[#others + 1] = other ~= entry and other or nil
    end
    replace(module, kind, others)
  end)
end

---Makes the method `register_<kind>_hook(hook, { prepend })`.
---@param kind string
---@return fun(self: tide.nn.Module, hook: function, opts?: {prepend?: boolean}): tide.HookHandle
function hooks.registrar(kind)
  local parse = signature(("register_%s_hook"):format(kind), {
    { "hook", "function" }, "*", { "prepend", "boolean", default = false },
  })
  return function(self, ...)
    local args = parse(...)
    return hooks.add(self, kind, args.hook, args.prepend)
  end
end

---A pre-hook returns the new arguments: as several results, or as one array.
---@param args table
---@param ... any what the hook returned
---@return table
local function new_arguments(args, ...)
  local first = ...
  if first == nil then
    return args
  elseif select("#", ...) == 1 and type(first) == "table" and (first.n or first[1] ~= nil) then
    return table.pack(table.unpack(first, 1, first.n or #first))
  end
  return table.pack(...)
end

---`module:forward(...)` between its hooks.
---@param module tide.nn.Module
---@param ... any
---@return any ...
function hooks.call(module, ...)
  if core.traced_graph() then -- a graph can call hooks only by calling Lua
    return require("tide.jit.op").record(function(...) return module(...) end, { name = module.__name .. "WithHooks" },
      ...)
  end
  local args = table.pack(...)
  for _, entry in ipairs(hooks.of(module, "forward_pre")) do
    args = new_arguments(args, entry.hook(module, args))
  end
  local before_backward, after_backward = hooks.of(module, "full_backward_pre"), hooks.of(module, "full_backward")
  local watch_results
  if (before_backward[1] or after_backward[1]) and core.is_grad_enabled() then
    args, watch_results = backward_hooks.watch(module, before_backward, after_backward, args)
  end
  local results = table.pack(module:forward(table.unpack(args, 1, args.n)))
  for _, entry in ipairs(hooks.of(module, "forward")) do
    local replaced = table.pack(entry.hook(module, args, table.unpack(results, 1, results.n)))
    results = replaced[1] == nil and results or replaced
  end
  results = watch_results and watch_results(results) or results
  return table.unpack(results, 1, results.n)
end

return hooks
