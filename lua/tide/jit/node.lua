---The methods of nodes and values that are made of others. bindings/graph_nodes.c has the rest.
local core = require("tide.core")
local errors = require("tide.errors")
local types = require("tide.jit.types")

local ir = core.graph_classes.ir

---@class tide.jit.Node
local Node = core.graph_classes.Node
---@class tide.jit.Value
local Value = core.graph_classes.Value

-- Order -----------------------------------------------------------------------------------------------------------

Node.next_in_graph = Node.next

---@param first tide.jit.Node
---@param step fun(node: tide.jit.Node): tide.jit.Node
---@return fun(): tide.jit.Node?
local function walk(first, step)
  local block = first:owning_block() --[[@as tide.jit.Block]]
  errors.check(block, "the %s node is not in a block", first:kind())
  ---@type tide.jit.Node?, tide.jit.Node?
  local current, following = nil, first
  return function()
    local is_still_here = current and not current:is_destroyed() and current:owning_block() == block
    current = is_still_here and step(current --[[@as tide.jit.Node]]) or following
    if current == block:return_node() then
      current = nil
    end
    following = current and step(current)
    return current
  end
end

---Walks from this node to the end of its block. The loop may destroy the node that it is at.
---@return fun(): tide.jit.Node?
function Node:iterator()
  return walk(self, Node.next)
end

---@return fun(): tide.jit.Node?
function Node:reverse_iterator()
  return walk(self, Node.prev)
end

-- Inputs and outputs ----------------------------------------------------------------------------------------------

function Node:remove_all_inputs()
  for i = #self:inputs(), 1, -1 do
    self:remove_input(i)
  end
end

---Wherever it occurs.
---@param old tide.jit.Value
---@param new tide.jit.Value
function Node:replace_input_with(old, new)
  errors.check(Value.owning_graph(old) == self:owning_graph() and Value.owning_graph(new) == self:owning_graph(),
    "the value belongs to another graph")
  for i, input in ipairs(self:inputs()) do
    if input == old then
      self:replace_input(i, new)
    end
  end
end

---@return boolean
function Node:has_uses()
  for _, output in ipairs(self:outputs()) do
    if output:has_uses() then
      return true
    end
  end
  return false
end

---Output by output.
---@param other tide.jit.Node
function Node:replace_all_uses_with(other)
  local own, others = self:outputs(), Node.outputs(other)
  errors.check(#own == #others, "replace_all_uses_with: the %s node has %d outputs, but the %s node has %d",
    self:kind(), #own, other:kind(), #others)
  for i, output in ipairs(own) do
    output:replace_all_uses_with(others[i])
  end
end

-- Kinds -----------------------------------------------------------------------------------------------------------

---The node if it is of that kind, or else nil.
---@param kind string
---@return tide.jit.Node?
function Node:cast(kind)
  return self:kind() == kind and self or nil
end

---@param kind string
---@return tide.jit.Node
function Node:expect(kind)
  errors.check(self:kind() == kind, "expect: the node is a %s, not a %s", self:kind(), kind)
  return self
end

---@return boolean
function Node:must_be_none()
  local outputs = self:outputs()
  local kind = #outputs == 1 and outputs[1]:type():kind()
  return self:kind() == "prim::AutogradZero"
    or self:kind() == "prim::Constant" and not self:has_attributes() and (kind == "None" or kind == "Optional")
end

Node.scope = Node.scope_name

-- Attributes ------------------------------------------------------------------------------------------------------

---@param name string
---@return boolean
function Node:has_attribute(name)
  return ir.attribute_kind(self, name) ~= nil
end

---@return integer
function Node:num_attributes()
  return #self:attribute_names()
end

---@return boolean
function Node:has_attributes()
  return self:num_attributes() > 0
end

---"f", "i", "s", "t" or "g", followed by "s" for a list.
---@param name string
---@return string
function Node:kind_of(name)
  local kind = ir.attribute_kind(self, name)
  errors.check(kind, 'the %s node has no attribute "%s"', self:kind(), name)
  return kind
end

for _, item in ipairs({ "f", "i", "s", "t", "g" }) do
  for _, kind in ipairs({ item, item .. "s" }) do
    Node[kind] = function(self, name)
      local actual = Node.kind_of(self, name)
      errors.check(actual == kind, 'the attribute "%s" is of the kind %s, not %s', name, actual, kind)
      return ir.attribute(self, name)
    end
    Node[kind .. "_"] = function(self, name, value)
      ir.set_attribute(self, name, value, item, kind ~= item)
      return self
    end
  end
end

-- PyTorch has these twins for names that are plain strings, as all of tide's are.
for _, method in ipairs({ "has_attribute", "kind_of", "remove_attribute", "attribute_names" }) do
  Node[method .. "_s"] = Node[method]
end

-- Values ----------------------------------------------------------------------------------------------------------

---@return tide.jit.Graph
function Value:owning_graph()
  return Value.node(self):owning_graph()
end

---What follows the `%` in the text: its name, or else its number.
---@return string
function Value:unique_name()
  return self:name() or tostring(self:unique())
end

---@return boolean
function Value:has_unique_name()
  return self:name() ~= nil
end

Value.set_unique_name = Value.set_name
Value.debug_name, Value.has_debug_name, Value.set_debug_name = Value.unique_name, Value.has_unique_name, Value.set_name

---Takes the other's type, and its name if it has one.
---@param other tide.jit.Value
---@return tide.jit.Value self
function Value:copy_metadata(other)
  self:set_type(Value.type(other))
  return other:name() and self:set_name(other:name()) or self
end

---@param x tide.Tensor
---@return tide.jit.Value self
function Value:infer_type_from(x)
  return self:set_type(types.of(x))
end

---@return boolean
function Value:is_tensor()
  return self:type():is_subtype_of(types.Tensor)
end

---@return boolean
function Value:requires_grad()
  return self:type():requires_grad()
end

---@return boolean
function Value:must_be_none()
  return self:node():must_be_none()
end

---@return boolean
function Value:is_constant()
  return self:node():kind() == "prim::Constant"
end

---What it is sure to be; nil for None, and for a value that is not a constant.
---@return any
function Value:constant()
  if self:is_constant() then
    return ir.constant(self:node())
  end
  return nil
end

-- Printing --------------------------------------------------------------------------------------------------------

function core.graph_metatables.Node.__tostring(node)
  return node:is_destroyed() and "a destroyed node" or ir.node_text(node):sub(1, -2)
end

function core.graph_metatables.Value.__tostring(value)
  return value:is_destroyed() and "a destroyed value" or "%" .. value:unique_name()
end

function Node:dump()
  print(self)
end

return Node
