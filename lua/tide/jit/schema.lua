---Which op of the registry a node means, and its inputs by their parameters' names.
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")

local ir = core.graph_classes.ir

---@class tide.jit.Node
local Node = core.graph_classes.Node

---`tostring` gives a text that `matches` takes.
---@class tide.jit.Schema
---@field id string tells overloads apart
---@field name string as a node's kind
---@field signature string
---@field arguments {name: string, type: string, optional: boolean, has_default: boolean}[]
---@field output_count integer
local Schema = { __name = "tide.jit.Schema" }

---@return string
function Schema:__tostring()
  return self.name .. self.signature:match("%(.*")
end

---@param other table
---@return boolean
function Schema:__eq(other)
  return self.id == other.id and self.name == other.name
end

---@param text string
---@return string
local function normalised(text)
  return (text:gsub("%s", ""):gsub("^tide::", ""))
end

---@type table<string, tide.jit.Schema[]>, table<string, tide.jit.Schema>
local by_kind, by_text = {}, {}

---@param op table as core.describe_ops gives it
---@param suffix string
local function register(op, suffix)
  local schema = setmetatable({
    id = op.id,
    name = "tide::" .. op.name .. suffix,
    signature = op.signature,
    arguments = op.params,
    output_count = (suffix ~= "" or op.returns_list) and 1 or op.result_count,
  }, Schema)
  by_kind[schema.name] = by_kind[schema.name] or {}
  table.insert(by_kind[schema.name], schema)
  by_text[normalised(tostring(schema))] = schema
end

local schemas = {}

---The overloads that a kind of node may mean, in the order that they are tried.
---@param kind string
---@return tide.jit.Schema[]
function schemas.of_kind(kind)
  for _, op in ipairs(next(by_kind) and {} or core.describe_ops()) do
    register(op, "")
    if op.has_in_place then
      register(op, "_")
    end
  end
  return by_kind[kind] or {}
end

---The first overload that the inputs' types fit, or nil. The table is the caller's own.
---@return tide.jit.Schema?
function Node:maybe_schema()
  local id = ir.op_id(self)
  for _, schema in ipairs(schemas.of_kind(self:kind())) do
    if schema.id == id then
      local copy = { id = id, name = schema.name, signature = schema.signature, output_count = schema.output_count }
      copy.arguments = nested.copy(schema.arguments)
      return setmetatable(copy, Schema)
    end
  end
  return nil
end

---Says why a node has no schema.
---@param node tide.jit.Node
---@return string
function schemas.explain(node)
  local given, lines = {}, {}
  for i, input in ipairs(node:inputs()) do
    given[i] = tostring(input:type())
  end
  for i, schema in ipairs(schemas.of_kind(node:kind())) do
    lines[i] = "\n  usage: " .. tostring(schema)
  end
  return ("no op has a schema for %s(%s)%s"):format(node:kind(), table.concat(given, ", "), table.concat(lines))
end

---@return tide.jit.Schema
function Node:schema()
  return self:maybe_schema() or errors.raise("%s", schemas.explain(self)) --[[@as tide.jit.Schema]]
end

---@param schema tide.jit.Schema
---@param name string
---@return integer
local function place_of(schema, name)
  local known = {}
  for place, argument in ipairs(schema.arguments) do
    known[argument.name] = place
  end
  errors.check(known[name], '%s has no argument "%s"%s', schema.name, name, errors.suggest(tostring(name), known))
  return known[name]
end

---Nil for one that has been left to its default.
---@param name string
---@return tide.jit.Value?
function Node:named_input(name)
  return self:inputs()[place_of(self:schema(), name)]
end

---@param name string
---@return boolean
function Node:is_constant(name)
  local input = self:named_input(name)
  return not input or input:is_constant()
end

---The input's value if it is a constant, or else nil.
---@param name string
---@return any
function Node:get(name)
  local schema = self:schema()
  local input = self:named_input(name) or ir.insert_default(ir.new_graph(), schema.id, place_of(schema, name))
  return input:constant()
end

---Whether the node is that op, with inputs that fit it.
---@param signature string|tide.jit.Schema as docs/ops.md shows it, with or without "tide::"
---@param const_inputs? string[] the names of arguments that must be constants
---@return boolean
function Node:matches(signature, const_inputs)
  schemas.of_kind(self:kind())
  local schema = by_text[normalised(tostring(signature))]
  errors.check(schema, 'matches: no op has the signature "%s"', signature)
  local matches, inputs = schema.name == self:kind() and ir.fits(self, schema.id), self:inputs()
  for _, name in ipairs(const_inputs or {}) do
    local input = inputs[place_of(schema, name)]
    matches = matches and (not input or input:is_constant())
  end
  return matches
end

return schemas
