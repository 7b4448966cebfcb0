---What the parts of tracing that are written in Lua share. bindings/trace.h explains the rest.
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")

local recording = {}

---For each graph, how many Lua ops, branches, loops and graphs have been entered without coming to their end.
---@type table<tide.jit.Graph, integer>
local unfinished = setmetatable({}, { __mode = "k" })

---@return tide.jit.Graph
function recording.graph()
  return (assert(core.traced_graph()))
end

---Appends a node with the caller's line and module. `recording.finish` must follow.
---@param graph tide.jit.Graph
---@param kind string
---@param inputs tide.jit.Value[]
---@return tide.jit.Node
function recording.begin(graph, kind, inputs)
  core.trace.locate()
  unfinished[graph] = (unfinished[graph] or 0) + 1
  return graph:insert_node(graph:create(kind, inputs, 0))
end

---Gives the node an output for each tensor in `results`, and returns them as they then stand for those.
---@param node tide.jit.Node
---@param results tide.Packed
---@return any ...
function recording.finish(node, results)
  local graph = node:owning_graph()
  unfinished[graph] = unfinished[graph] - 1
  results = nested.map(results, function(x) return core.trace.alias(x, node:add_output()) end)
  return table.unpack(results, 1, results.n)
end

---@param graph tide.jit.Graph
function recording.check_finished(graph)
  errors.check((unfinished[graph] or 0) == 0,
    "trace: the code went on after an error in a Lua op, a branch or a loop, which other inputs might not cause")
end

---What the tensors in `value` stand for.
---@param value any
---@return tide.jit.Value[]
function recording.values_of(value)
  local values = {}
  for i, x in ipairs(nested.gather(value)) do
    values[i] = core.trace.value_of(x)
  end
  return values
end

---Calls `f(...)` without recording it.
---@param f any
---@param ... any
---@return tide.Packed
function recording.unrecorded(f, ...)
  local _ <close> = core.trace.pause(false)
  return table.pack(f(...))
end

return recording
