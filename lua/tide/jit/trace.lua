---`tide.jit.trace`
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local recording = require("tide.jit.recording")
local structure = require("tide.jit.structure")

---The name that `f`, or a module's `forward`, has for an argument.
---@param f any
---@param place integer
---@return string?
local function parameter_name(f, place)
  if core.module.is_module(f) then
    return parameter_name(f.forward, place + 1)
  end
  return type(f) == "function" and (debug.getlocal(f, place) or ""):match("^[%a_][%w_]*$") or nil
end

---@param graph tide.jit.Graph
---@param f any
---@param args tide.Packed
---@return tide.jit.Value[]
local function add_inputs(graph, f, args)
  for place = 1, args.n do
    local tensors, name = nested.gather(args[place]), parameter_name(f, place)
    for i, x in ipairs(tensors) do
      graph:add_input(name and (#tensors > 1 and name .. "." .. i or name)):infer_type_from(x)
    end
  end
  return graph:inputs()
end

---@param graph tide.jit.Graph
---@param f any
---@param args tide.Packed
---@return string[] results their structure
local function record(graph, f, args)
  local inputs, tensors = add_inputs(graph, f, args), nested.gather(args)
  local _ <close> = core.trace.open(graph)
  for i, x in ipairs(tensors) do
    tensors[i] = core.trace.alias(x, inputs[i])
  end
  args = nested.scatter(args, tensors)
  local before = structure.of(args, "trace: the arguments")
  local results = table.pack(f(table.unpack(args, 1, args.n)))

  local is_same = structure.equal(before, structure.of(args, "trace: the arguments"))
  for i, x in ipairs(nested.gather(args)) do
    is_same = is_same and rawequal(x, tensors[i])
  end
  errors.check(is_same, "trace: the code changed a table that it was given, which a graph would not do")
  recording.check_finished(graph)
  core.trace.locate()
  local gives = structure.of(results, "trace: the results")
  for _, value in ipairs(recording.values_of(results)) do
    graph:register_output(value)
  end
  return gives
end

---Calls `f(...)` once, and returns the graph of what it did to tensors.
---@param f any a function or a module
---@param ... any example arguments
---@return tide.jit.Graph
return function(f, ...)
  errors.check_callable(f, "trace")
  errors.check(not core.traced_graph(), "trace: another trace is being recorded\n  hint: trace this beforehand")
  local graph, args = core.graph_classes.ir.new_graph(), table.pack(...)
  local takes = structure.of(args, "trace: the arguments")
  local gives = record(graph, f, args)
  if not (structure.is_flat(takes) and structure.is_flat(gives)) then
    graph:prepend_node(graph:create("prim::Signature", 0)):ss_("takes", takes):ss_("gives", gives)
  end
  return graph
end
