---`tide.compile`. The function's Lua runs on every call; runtime/compile queues its kernels and runs them by a plan.
local core = require("tide.core")
local errors = require("tide.errors")

local REASONS_KEPT = 100

---After so many steady calls in a row that compiling did not pay for, so many run eagerly before it is tried again.
local UNPAID_CALLS, EAGER_CALLS = 100, 1000

---Its own fields start with two underscores, so that they hide none of a module's.
---@class tide.Compiled
---@field __target any
---@field package __compiler userdata
---@field package __compiles integer
---@field package __unpaid integer
---@field package __eager integer calls to come
---@field package __reasons string[]
---@overload fun(...: any): ...
local Compiled = { __name = "tide.Compiled", __description = "a result of tide.compile" }

---@param self tide.Compiled
---@param ... any
---@return any ...
local function run(self, ...)
  local _ <close> = core.open_compilation(self.__compiler)
  return self.__target(...)
end

---@param self tide.Compiled
---@param ... any
---@return any ...
local function note_reason(self, ...)
  local reason, has_paid = core.compiler_reason(self.__compiler)
  self.__unpaid = (reason or has_paid) and 0 or self.__unpaid + 1
  self.__eager = self.__unpaid >= UNPAID_CALLS and EAGER_CALLS or 0
  if reason then
    self.__compiles = self.__compiles + 1
    table.insert(self.__reasons, reason)
    if #self.__reasons > REASONS_KEPT then
      table.remove(self.__reasons, 1)
    end
  end
  return ...
end

---@param ... any
---@return any ...
function Compiled:__call(...)
  if self.__eager > 0 then
    self.__eager = self.__eager - 1
    return self.__target(...)
  end
  return note_reason(self, run(self, ...))
end

---How many calls needed a new plan, and why the latest hundred did.
---@return {compiles: integer, reasons: string[]}
function Compiled:stats()
  return { compiles = self.__compiles, reasons = table.move(self.__reasons, 1, #self.__reasons, 1, {}) }
end

---What the latest planned call ran, after the compiler's passes.
---@return tide.jit.Graph
function Compiled:graph()
  require("tide.jit") -- which gives graphs their methods
  return core.compiler_graph(self.__compiler)
end

---A compiled module has the module's fields and methods too.
function Compiled:__index(key)
  local target = self.__target
  if Compiled[key] ~= nil or type(target) == "function" then
    return Compiled[key]
  end
  local value = target[key]
  if type(value) ~= "function" then
    return value
  end
  local function as_compiled(first, ...)
    return rawequal(first, target) and self or first, ...
  end
  return function(receiver, ...)
    return as_compiled(value(rawequal(receiver, self) and target or receiver, ...))
  end
end

function Compiled:__newindex(key, value)
  errors.check(type(self.__target) ~= "function", "cannot set %s of a compiled function", errors.describe(key))
  self.__target[key] = value
end

function Compiled:__len()
  return type(self.__target) == "function" and 0 or #self.__target
end

function Compiled:__pairs()
  return pairs(type(self.__target) == "function" and {} or self.__target)
end

function Compiled:__tostring()
  return ("compiled %s"):format(self.__target)
end

---Something to call in place of `target`, which means the same and is faster: its Lua runs on every call, and its
---kernels run by a cached plan. The result has `stats()` and `graph()`.
---@param target any a function, a module or a graph
---@param ... any
---@return tide.Compiled
return function(target, ...)
  errors.check_callable(target, "compile")
  errors.check(select("#", ...) == 0, "compile: got %d arguments, but takes 1", select("#", ...) + 1)
  local fields = {
    __target = target, __compiler = core.new_compiler(), __compiles = 0, __reasons = {}, __unpaid = 0, __eager = 0,
  }
  return setmetatable(fields, Compiled --[[@as table]])
end
