---A module's hooks. Its field `_hooks` is false, or maps each kind to a list. Neither table is changed
---once it is there, so hooks may be added and removed while they are being called.
local errors = require("tide.errors")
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

---Removes its hook by `handle:remove()`, or at the end of a `<close>` variable's scope.
---@class tide.nn.HookHandle
---@field module tide.nn.Module
---@field kind string
---@field entry tide.nn.HookEntry
local Handle = { __name = "tide.nn.HookHandle" }
Handle.__index = Handle

function Handle:remove()
  errors.check(getmetatable(self) == Handle, "remove: call it with a colon, as handle:remove()")
  local others = {}
  for _, entry in ipairs(hooks.of(self.module, self.kind)) do
    others[#others + 1] = entry ~= self.entry and entry or nil
  end
  replace(self.module, self.kind, others)
end

Handle.__close = Handle.remove

---@param module tide.nn.Module
---@param kind string
---@param hook function
---@param prepend? boolean
---@return tide.nn.HookHandle
function hooks.add(module, kind, hook, prepend)
  local old, entry = hooks.of(module, kind), { hook = hook }
  local list = table.move(old, 1, #old, 1, {})
  table.insert(list, prepend and 1 or #list + 1, entry)
  replace(module, kind, list)
  return setmetatable({ module = module, kind = kind, entry = entry }, Handle)
end

---Makes the method `register_<kind>_hook(hook, { prepend })`.
---@param kind string
---@return fun(self: tide.nn.Module, hook: function, opts?: {prepend?: boolean}): tide.nn.HookHandle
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
  local args = table.pack(...)
  for _, entry in ipairs(hooks.of(module, "forward_pre")) do
    args = new_arguments(args, entry.hook(module, args))
  end
  local results = table.pack(module:forward(table.unpack(args, 1, args.n)))
  for _, entry in ipairs(hooks.of(module, "forward")) do
    local replaced = table.pack(entry.hook(module, args, table.unpack(results, 1, results.n)))
    results = replaced[1] == nil and results or replaced
  end
  return table.unpack(results, 1, results.n)
end

return hooks
