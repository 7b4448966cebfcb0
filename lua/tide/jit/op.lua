---Lua functions that a graph calls on every run.
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local recording = require("tide.jit.recording")
local signature = require("tide.signature")
local structure = require("tide.jit.structure")

local op = {}

---A node takes tensors one by one, so a function that is given some in tables needs them put back.
---@param f any
---@param args tide.Packed
---@return any f
---@return tide.Packed args
local function spread(f, args)
  for i = 1, args.n do
    if not core.is_tensor(args[i]) and nested.gather(args[i])[1] then
      local placeholder = recording.unrecorded(core.functions.empty, 0)[1]
      local skeleton = nested.map(args, function() return placeholder end)
      return function(...)
        return f(table.unpack(nested.scatter(skeleton, { ... }), 1, skeleton.n))
      end, table.pack(table.unpack(nested.gather(args)))
    end
  end
  return f, args
end

---@param args tide.Packed
---@return string cconv
---@return tide.Packed scalars
local function convention(args)
  local letters, scalars = {}, { n = 0 }
  for i = 1, args.n do
    letters[i] = core.is_tensor(args[i]) and "d" or "c"
    if letters[i] == "c" then
      scalars.n = scalars.n + 1
      scalars[scalars.n] = args[i]
    end
  end
  return table.concat(letters), scalars
end

---@param f any
---@param args tide.Packed
---@return tide.Packed
local function call_unseen(f, args)
  local own = { n = args.n }
  for i = 1, args.n do
    own[i] = core.is_tensor(args[i]) and core.trace.alias(args[i]) or args[i]
  end
  local _ <close> = core.trace.pause(true)
  local results = table.pack(f(table.unpack(own, 1, own.n)))
  nested.map(results, core.Tensor.dim) -- like any use, this refuses a traced tensor that `f` was not given
  return results
end

---Calls `f(...)` under a trace, as one prim::LuaOp.
---@param f any
---@param options {name: string?, ignore_on_export: boolean?}
---@param ... any
---@return any ...
function op.record(f, options, ...)
  local graph = recording.graph()
  local fn, args = spread(f, table.pack(...))
  local cconv, scalars = convention(args)
  local node = recording.begin(graph, "prim::LuaOp", recording.values_of(args))
  node:init(fn, cconv, scalars, options.name):set_ignore_on_export(options.ignore_on_export or false)
  core.trace.fix_grad_mode(node)

  local results = call_unseen(fn, args)
  core.graph_classes.ir.host_op(node).expected = structure.of(results, node:name() .. ": the results")
  return recording.finish(node, results)
end

local op_args = signature("op", {
  { "f", "any" }, "*", { "name", "string", optional = true }, { "ignore_on_export", "boolean", default = false },
})

---`tide.jit.op(f, { name, ignore_on_export })`: a function that does what `f` does, and that a trace does not look into.
---@param ... any
---@return function
function op.wrap(...)
  local options = op_args(...)
  local f = options.f
  errors.check_callable(f, "op")
  return function(...)
    if core.traced_graph() then
      return op.record(f, options, ...)
    end
    return f(...)
  end
end

return op
