---@meta _
-- What the bindings that trace and run graphs add to tide.core.

---@class tide.core
---@field trace tide.core.Trace
local core = {}

---@param graph tide.jit.Graph
---@param ... any one for each input
---@return any ...
function core.run_graph(graph, ...) end

---@param graph tide.jit.Graph
---@return tide.jit.Node?
function core.graph_signature(graph) end

---The graph that a trace is recording.
---@return tide.jit.Graph?
function core.traced_graph() end

---bindings/trace_scopes.c and trace_values.c describe these.
---@class tide.core.Trace
---@field open fun(graph: tide.jit.Graph): tide.Scope
---@field pause fun(for_lua_op: boolean): tide.Scope
---@field rehearse fun(): tide.Scope
---@field is_rehearsing fun(): boolean
---@field value_of fun(x: tide.Tensor): tide.jit.Value
---@field alias fun(x: tide.Tensor, value?: tide.jit.Value): tide.Tensor
---@field locate fun()
---@field fix_grad_mode fun(node: tide.jit.Node)
