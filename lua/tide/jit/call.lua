---Calling a Graph.
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local op = require("tide.jit.op")
local recording = require("tide.jit.recording")
local structure = require("tide.jit.structure")

---@param values tide.jit.Value[]
---@return boolean
local function are_tensors(values)
  for _, value in ipairs(values) do
    if not value:is_tensor() then
      return false
    end
  end
  return true
end

---Under a trace, the nodes of `callee` join the graph that is being recorded.
---@param callee tide.jit.Graph
---@param ... any
---@return any ...
local function inline(callee, ...)
  local graph, args = recording.graph(), { ... }
  local results = recording.unrecorded(core.run_graph, callee, ...)
  local copies = {}
  for i, input in ipairs(callee:inputs()) do
    local _ = input:type():kind() ~= "Tensor" and args[i].shape -- reading it makes a guard, where one is needed
    copies[input] = core.trace.value_of(args[i])
  end
  for _, node in ipairs(callee:nodes()) do
    if node:kind() ~= "prim::Signature" then
      local copy = graph:insert_node(graph:create_clone(node, function(value) return copies[value] end))
      core.trace.fix_grad_mode(copy)
      for i, output in ipairs(copy:outputs()) do
        copies[node:outputs()[i]] = output
      end
    end
  end
  for i, output in ipairs(callee:outputs()) do
    results[i] = core.trace.alias(results[i], copies[output])
  end
  return table.unpack(results, 1, results.n)
end

---With an argument for each input.
---@param graph tide.jit.Graph
---@param ... any
---@return any ...
local function run(graph, ...)
  if not core.traced_graph() then
    return core.run_graph(graph, ...)
  elseif are_tensors(graph:inputs()) and are_tensors(graph:outputs()) then
    return inline(graph, ...)
  end
  return op.record(function(...) return core.run_graph(graph, ...) end, { name = "Graph" }, ...)
end

function core.graph_metatables.Graph.__call(graph, ...)
  local signature = core.graph_signature(graph)
  if not signature then
    return run(graph, ...)
  end
  local args, takes, gives = table.pack(...), signature:ss("takes"), signature:ss("gives")
  local given = structure.of(args, "the graph's arguments")
  if not structure.equal(given, takes) then
    errors.raise("the graph was traced with the arguments %s, but got %s\n  all but the tensors are fixed",
      structure.show(takes), structure.show(given))
  end
  return structure.fill(gives, { run(graph, table.unpack(nested.gather(args))) })
end
