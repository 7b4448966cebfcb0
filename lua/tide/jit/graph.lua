---The methods of graphs and blocks that are made of others. bindings/graphs.c has the rest.
local core = require("tide.core")
local errors = require("tide.errors")
local schemas = require("tide.jit.schema")
local signature = require("tide.signature")
local types = require("tide.jit.types")
local Node = require("tide.jit.node")
require("tide.jit.lua_op")

local ir = core.graph_classes.ir

---@class tide.jit.Graph
local Graph = core.graph_classes.Graph
---@class tide.jit.Block
local Block = core.graph_classes.Block

-- Blocks ----------------------------------------------------------------------------------------------------------

---@return tide.jit.Graph
function Block:owning_graph()
  return self:return_node():owning_graph()
end

---In order, without those in nested blocks.
---@return tide.jit.Node[]
function Block:nodes()
  local nodes = {}
  for node in self:return_node():next():iterator() do
    nodes[#nodes + 1] = node
  end
  return nodes
end

---Those of one kind, or all, with those in nested blocks.
---@param kind? string
---@return tide.jit.Node[]
function Block:find_all_nodes(kind)
  local found = {}
  local function search(block)
    for _, node in ipairs(block:nodes()) do
      found[#found + 1] = (kind == nil or node:kind() == kind) and node or nil
      for _, inner in ipairs(node:blocks()) do
        search(inner)
      end
    end
  end
  search(self)
  return found
end

---@param kind string
---@return tide.jit.Node?
function Block:find_node(kind)
  return self:find_all_nodes(kind)[1]
end

---@return tide.jit.Value[]
function Block:inputs()
  return self:param_node():outputs()
end

---@return tide.jit.Value[]
function Block:outputs()
  return self:return_node():inputs()
end

---@param place integer
---@param name? string
---@return tide.jit.Value
function Block:insert_input(place, name)
  local input = self:param_node():insert_output(place)
  local is_named, problem = pcall(input.set_name, input, name)
  if not is_named then
    self:erase_input(place)
    error(problem, 0)
  end
  return input
end

---@param name? string
---@return tide.jit.Value
function Block:add_input(name)
  return self:insert_input(ir.output_count(self:param_node()) + 1, name)
end

---@param place integer
function Block:erase_input(place)
  self:param_node():erase_output(place)
end

---@param value tide.jit.Value
---@return integer place
function Block:register_output(value)
  self:return_node():add_input(value)
  return ir.input_count(self:return_node())
end

---@param place integer
function Block:erase_output(place)
  self:return_node():remove_input(place)
end

---@param node tide.jit.Node
---@return tide.jit.Node node
function Block:append_node(node)
  return Node.insert_before(node, self:return_node())
end

---@param node tide.jit.Node
---@return tide.jit.Node node
function Block:prepend_node(node)
  return Node.insert_after(node, self:param_node())
end

-- A graph stands for its own block.
for _, name in ipairs({
  "nodes", "find_all_nodes", "find_node", "inputs", "outputs", "insert_input", "add_input", "erase_input",
  "register_output", "erase_output", "append_node", "prepend_node", "param_node", "return_node",
}) do
  Graph[name] = function(self, ...) return Block[name](Graph.block(self), ...) end
end

-- Creating detached nodes -----------------------------------------------------------------------------------------

---Calls `fill(node)`, and destroys the node if that fails.
---@param node tide.jit.Node
---@param fill fun(node: tide.jit.Node)
---@return tide.jit.Node node
local function filled(node, fill)
  local is_filled, problem = pcall(fill, node)
  if not is_filled then
    node:destroy()
    error(problem, 0)
  end
  return node
end

local create_args = signature("create", {
  { "kind", "string" }, { "inputs", "list|integer", default = {} }, { "num_outputs", "integer", optional = true },
})

---@param ... any the kind; the inputs, which may be left out; the number of outputs, 1 by default
---@return tide.jit.Node
function Graph:create(...)
  local args = create_args(...)
  local has_inputs = type(args.inputs) == "table"
  local count = has_inputs and (args.num_outputs or 1) or args.inputs
  errors.check(count >= 0, "create: a node cannot have %d outputs", count)
  return filled(ir.create(self, args.kind, count), function(node)
    for _, input in ipairs(has_inputs and args.inputs or {}) do
      node:add_input(input)
    end
  end)
end

---@param kind string
---@param inputs tide.jit.Value[]
---@param output_types tide.jit.Type[]
---@return tide.jit.Node
local function create_typed(graph, kind, inputs, output_types)
  return filled(Graph.create(graph, kind, inputs, #output_types), function(node)
    for i, output in ipairs(node:outputs()) do
      output:set_type(output_types[i])
    end
  end)
end

---@return tide.jit.Node
function Graph:create_none()
  return create_typed(self, "prim::Constant", {}, { types.None })
end

---@param element tide.jit.Type
---@param values tide.jit.Value[]
---@return tide.jit.Node
function Graph:create_list(element, values)
  return create_typed(self, "prim::ListConstruct", values, { types.List(element) })
end

---@param list tide.jit.Value
---@param count integer
---@return tide.jit.Node
function Graph:create_list_unpack(list, count)
  return filled(self:create("prim::ListUnpack", { list }, count), function(node)
    for _, output in ipairs(node:outputs()) do
      output:set_type(list:type():expect("List"):contained_types()[1])
    end
  end)
end

---@return tide.jit.Node
function Graph:create_fusion_group()
  return self:create("prim::FusionGroup", 0):g_("Subgraph", ir.new_graph())
end

---It has no inputs or outputs yet.
---@param ... any as for `Node:init`
---@return tide.jit.Node
function Graph:create_lua_op(...)
  local args = table.pack(...)
  return filled(self:create("prim::LuaOp", 0), function(node) node:init(table.unpack(args, 1, args.n)) end)
end

---A copy of a node of any graph, with its blocks.
---@param source tide.jit.Node
---@param value_map? fun(value: tide.jit.Value): tide.jit.Value gives what stands for each value from outside it
---@return tide.jit.Node
function Graph:create_clone(source, value_map)
  local copies = {}
  local function copy_contents(node, original)
    node:clone_from(original)
    for _, input in ipairs(original:inputs()) do
      node:add_input(copies[input] or value_map and value_map(input) or input)
    end
    for _, block in ipairs(original:blocks()) do
      local copy = node:add_block()
      copy_contents(copy:param_node(), block:param_node())
      for _, inner in ipairs(block:nodes()) do
        copy_contents(copy:append_node(self:create(inner:kind(), 0)), inner)
      end
      copy_contents(copy:return_node(), block:return_node())
    end
    for _, output in ipairs(original:outputs()) do
      copies[output] = node:add_output():copy_metadata(output)
    end
  end
  return filled(self:create(Node.kind(source), 0), function(node) copy_contents(node, source) end)
end

-- Inserting -------------------------------------------------------------------------------------------------------

---@param place tide.jit.Node|tide.jit.Block new nodes go before the node, or at the end of the block
function Graph:set_insert_point(place)
  local block = core.graph_class(place) == "Block" and place --[[@as tide.jit.Block]]
  ir.set_insert_point(self, block and block:return_node() or place)
end

---@param node tide.jit.Node
---@return tide.jit.Node node
function Graph:insert_node(node)
  return Node.insert_before(node, self:insert_point())
end

local SCALARS = {
  integer = { "i", types.Int }, float = { "f", types.Float }, boolean = { "i", types.Bool },
  string = { "s", types.String },
}

---@param value any
---@return string? kind of attribute
---@return tide.jit.Type
local function classify(value)
  if core.is_tensor(value) then
    return "t", types.of(value)
  elseif type(value) ~= "table" then
    local known = SCALARS[math.type(value) or type(value)]
    errors.check(known, "a constant is a tensor, a number, a boolean, a string, a list or nil, not %s",
      errors.describe(value))
    return known[1], known[2]
  elseif core.is_tensor(value[1]) then
    return "ts", types.List(types.Tensor)
  end
  for _, item in ipairs(value) do
    if math.type(item) == "float" then
      return "fs", types.List(types.Float)
    end
  end
  return "is", types.List(types.Int)
end

---@param value any a tensor, which is shared; a number, a boolean, a string or nil; a list of numbers or tensors
---@return tide.jit.Value
function Graph:insert_constant(value)
  if value == nil then
    return self:insert_node(self:create_none()):output()
  end
  local kind, constant_type = classify(value)
  local stored = type(value) == "boolean" and (value and 1 or 0) or value
  return self:insert_node(filled(create_typed(self, "prim::Constant", {}, { constant_type }), function(node)
    Node[kind .. "_"](node, "value", stored)
  end)):output()
end

---@param graph tide.jit.Graph
---@param argument any
---@return tide.jit.Value
local function as_value(graph, argument)
  if core.graph_class(argument) == "Value" then
    return argument
  elseif type(argument) ~= "table" or core.graph_class(argument[1]) ~= "Value" then
    return graph:insert_constant(argument)
  end
  local element = argument[1]:type()
  return graph:insert_node(graph:create_list(element:cast("Tensor") or element, argument)):output()
end

---The inputs for one overload, or nil if it has no room for the arguments.
---@param graph tide.jit.Graph
---@param schema tide.jit.Schema
---@param args table
---@return tide.jit.Value[]?
local function arrange(graph, schema, args)
  local inputs, unplaced = {}, 0
  for _ in pairs(args) do
    unplaced = unplaced + 1
  end
  for place, param in ipairs(schema.arguments) do
    local given = args[place]
    if given == nil then
      given = args[param.name]
    end
    if given == nil and not (param.has_default or param.optional) then
      return nil
    end
    unplaced = unplaced - (given == nil and 0 or 1)
    inputs[place] = given == nil and ir.insert_default(graph, schema.id, place) or as_value(graph, given)
  end
  return unplaced == 0 and inputs or nil
end

---Inserts a call of an op, with constants for the arguments that are not values and for the defaults.
---@param kind string such as "tide::add"
---@param args table by position and by name: `{ x, y, alpha = 2 }`
---@return tide.jit.Value ... its outputs
function Graph:insert(kind, args)
  local anchor, usage = Graph.insert_point(self), ""
  local last_before = anchor:prev()
  errors.check(type(args) == "table", "insert: the arguments must be a table, not %s", errors.describe(args))
  for _, schema in ipairs(schemas.of_kind(kind)) do
    local is_arranged, inputs = pcall(arrange, self, schema, args)
    local node = is_arranged and inputs and self:insert_node(self:create(kind, inputs, schema.output_count))
    if node and ir.fits(node, schema.id) then
      if ir.op_id(node) ~= schema.id then
        node:s_("overload", schema.id)
      end
      if schema.signature:find("%-> Tensor%[%]$") then
        node:output():set_type(types.List(types.Tensor))
      end
      return table.unpack(node:outputs())
    end
    while anchor:prev() ~= last_before do
      anchor:prev():destroy()
    end
    if not is_arranged then
      error(inputs, 0)
    end
    usage = usage .. "\n  usage: " .. tostring(schema)
  end
  errors.raise(usage == "" and "insert: there is no op %s" or "insert: the arguments do not fit %s%s", kind, usage)
end

-- Scopes ----------------------------------------------------------------------------------------------------------

---New nodes are in this scope until `pop_scope`.
---@param name string
function Graph:push_scope(name)
  errors.check(type(name) == "string" and name:find("^[^/]+$"), "push_scope: a name has no slash, unlike %s",
    errors.describe(name))
  self:set_current_scope(self:current_scope() == "" and name or self:current_scope() .. "/" .. name)
end

function Graph:pop_scope()
  errors.check(self:current_scope() ~= "", "pop_scope: no scope is open")
  self:set_current_scope(self:current_scope():match("^(.*)/") or "")
end

-- Checking and printing -------------------------------------------------------------------------------------------

local lint_args = signature("lint", { "*", { "strict", "boolean", default = false } })

---Raises unless the structure is sound. With `strict`, each node must also be one that tide can run.
---@param ... any strict, by name
---@return tide.jit.Graph self
function Graph:lint(...)
  ir.lint(self, lint_args(...).strict)
  return self
end

local text_args = signature("text", {
  "*", { "weights", "boolean", optional = true }, { "locations", "boolean", default = false },
})

---The form that `tide.jit.parse` reads. Unless `weights` decides, large tensors are written only if they are few.
---@param ... any weights and locations, by name
---@return string
function Graph:text(...)
  local args = text_args(...)
  return ir.text(self, args.weights, args.locations)
end

---The graph in Graphviz's language.
---@return string
function Graph:to_dot()
  return require("tide.jit.dot")(self)
end

function Graph:dump()
  print(self)
end

function core.graph_metatables.Graph.__tostring(graph)
  return ir.text(graph)
end

return Graph
