---`tide.jit`: graphs that can be read, edited, run and saved.
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")
require("tide.jit.graph")
require("tide.jit.call")

local ir = core.graph_classes.ir

---@class tide.jit
local jit = {
  types = require("tide.jit.types"),
  trace = require("tide.jit.trace"),
  op = require("tide.jit.op").wrap,

  ---Makes an empty graph.
  ---@type fun(): tide.jit.Graph
  Graph = ir.new_graph,

  ---Each edits a graph without changing its results, and returns how many nodes it removed.
  ---@type table<string, fun(graph: tide.jit.Graph): integer>
  passes = {
    eliminate_dead_code = ir.eliminate_dead_code,
    eliminate_common_subexpressions = ir.eliminate_common_subexpressions,
    fold_constants = ir.fold_constants,
  },
}

local parse_args = signature("parse", { { "text", "string" }, "*", { "ops", "table", optional = true } })

---Reads what `tostring(graph)` writes.
---@param ... any the text and, by name, `ops`: the function for each name of a prim::LuaOp
---@return tide.jit.Graph
function jit.parse(...)
  local args = parse_args(...)
  local graph = ir.parse(args.text)
  for _, node in ipairs(args.ops and graph:find_all_nodes("prim::LuaOp") or {}) do
    errors.check(args.ops[node:name()], 'parse: ops has no function for "%s"', node:name())
    node:init(args.ops[node:name()], node:cconv(), node:scalar_args(), node:name())
  end
  return graph
end

local save_args = signature("save", { { "graph", "any" }, { "path", "string" } })

---Writes a graph and its tensors to one file, which replaces any other only once it is complete.
---@param ... any the graph and the path
function jit.save(...)
  local args = save_args(...)
  errors.check(core.graph_class(args.graph) == "Graph",
    "save: expected a Graph, not %s\n  hint: tide.jit.trace makes one", errors.describe(args.graph))
  ir.save(args.graph, args.path)
end

local load_args = signature("load", { { "path", "string" }, { "device", "string", default = "cpu" } })

---@param ... any the path, and the device for the graph's tensors
---@return tide.jit.Graph
function jit.load(...)
  local args = load_args(...)
  return ir.load(args.path, args.device)
end

return jit
