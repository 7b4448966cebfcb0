---prim::LuaOp: a node that calls a Lua function.
local autocast = require("tide.amp.autocast")
local callback = require("tide.autograd.callback")
local core = require("tide.core")
local errors = require("tide.errors")
local is_callable = require("tide.is_callable")
local nested = require("tide.nested")
local structure = require("tide.jit.structure")

local ir = core.graph_classes.ir

---@class tide.jit.Node
local Node = core.graph_classes.Node

local KIND, NO_NAME = "prim::LuaOp", "<lua_value>"

---What the node's callback is. The runtime calls it as it calls those of the tape.
---@class tide.jit.Call
---@field fn any
---@field cconv string
---@field scalar_args tide.Packed
---@field name string
---@field casting tide.amp.State as it was when the node was made
---@field expected? string[] the structure of its results, if it was traced
local Call = {}

---Whether each is a tensor or nil. Otherwise the node's outputs are the tensors among them, as in a trace.
---@param results tide.Packed
---@return boolean
local function are_outputs(results)
  for i = 1, results.n do
    if results[i] ~= nil and not core.is_tensor(results[i]) then
      return false
    end
  end
  return true
end

---@param records boolean
---@param inputs tide.Packed
---@return table
function Call:__call(records, inputs)
  local _ <close> = core.open_mode("no_grad", not records)
  local _ <close> = autocast.restore(self.casting)
  local args, sources, taken = {}, { c = self.scalar_args, d = inputs }, { c = 0, d = 0 }
  for i = 1, #self.cconv do
    local letter = self.cconv:sub(i, i)
    taken[letter] = taken[letter] + 1
    args[i] = sources[letter][taken[letter]]
  end
  local results = table.pack(self.fn(table.unpack(args, 1, #self.cconv)))
  if not self.expected then
    return are_outputs(results) and results or nested.gather(results)
  end
  local given = structure.of(results, self.name .. ": the results")
  if not structure.equal(given, self.expected) then
    errors.raise("%s returned %s, but %s when it was traced\n  all but the tensors are fixed", self.name,
      structure.show(given), structure.show(self.expected))
  end
  return nested.gather(results)
end

local WORDS = { ["true"] = true, ["false"] = false, inf = math.huge, ["-inf"] = -math.huge }

---@param text string
---@return any
local function read_scalar(text)
  if WORDS[text] ~= nil or text == "nil" then
    return WORDS[text]
  end
  return text:match("^%-?nan$") and 0 / 0 or tonumber(text) or text:match("^'(.*)'$") or text
end

---A list shows its items, one level deep, as a tuple.
---@param value any
---@return string
local function show(value)
  if type(value) ~= "table" or getmetatable(value) or next(value) ~= nil and #value == 0 then
    return (tostring(value):gsub("%z", "\\0"))
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = tostring(item)
  end
  return show("(" .. table.concat(items, ", ") .. (#items == 1 and ",)" or ")"))
end

---A float gets more digits, and a string quotes, if it would not read back otherwise.
---@param value any
---@return string
local function write_scalar(value)
  local text = show(value)
  if math.type(value) == "float" and read_scalar(text) ~= value then
    return (("%.17g"):format(value):gsub("^%-?%d+$", "%0.0"))
  end
  return type(value) == "string" and read_scalar(text) ~= text and "'" .. text .. "'" or text
end

---Gives a blank prim::LuaOp its function.
---@param fn any a function, or a table that can be called
---@param cconv string a letter for each argument: "d" takes the next input, "c" the next of `scalar_args`
---@param scalar_args? table a list, with `n` if some are nil
---@param name? string by default that of an `autograd.Function`
---@return tide.jit.Node self
function Node:init(fn, cconv, scalar_args, name)
  errors.check(is_callable(fn), "a %s calls a function, not %s", KIND, errors.describe(fn))
  scalar_args = scalar_args or {}
  local scalars, texts = table.pack(table.unpack(scalar_args, 1, scalar_args.n or #scalar_args)), {}
  for i = 1, scalars.n do
    texts[i] = write_scalar(scalars[i])
  end
  local owner = callback.functions[fn] or fn
  name = name or type(owner) == "table" and rawget(owner, "name") or NO_NAME
  local call = { fn = fn, cconv = cconv, scalar_args = scalars, name = name, casting = autocast.state() }
  setmetatable(call, Call)
  ir.set_host_op(self:expect(KIND), call, name, cconv, table.unpack(texts))
  return self
end

---@param node tide.jit.Node
---@return tide.jit.Call?
---@return string? name
---@return string? cconv
---@return string[]? scalars
local function host_op(node)
  return ir.host_op(Node.expect(node, KIND))
end

---The function; nil in a node that was parsed without it.
---@return any
function Node:fn()
  local call = host_op(self)
  return call and call.fn
end

---@return string
function Node:name()
  return select(2, host_op(self)) or NO_NAME
end

---@return string
function Node:cconv()
  local _, _, cconv = host_op(self)
  return cconv or ""
end

---A node that was parsed knows numbers, strings, booleans and nil, and has any other value as its text.
---@return any[] scalars with `n` if some are nil
function Node:scalar_args()
  local call, _, _, texts = host_op(self)
  local scalars, count = {}, #(texts or {})
  for i, text in ipairs(texts or {}) do
    if call then
      scalars[i] = call.scalar_args[i]
    else
      scalars[i] = read_scalar(text)
    end
    scalars.n = scalars[i] == nil and count or scalars.n
  end
  return scalars
end

---"(0.5, true)"
---@return string
function Node:write_scalars()
  local _, _, _, texts = host_op(self)
  return "(" .. table.concat(texts or {}, ", ") .. ")"
end

---The `autograd.Function` that the node applies, or nil.
---@return tide.autograd.Function?
function Node:autograd_function()
  return callback.functions[self:fn() or false]
end

---A blank, detached prim::LuaOp, for `clone_from` or `init`.
---@param graph tide.jit.Graph
---@return tide.jit.Node
function Node:alloc_new_instance(graph)
  return ir.create(graph, self:kind(), 0)
end

---Whether `tide.jit.save` writes a node that fails when it is run, instead of failing itself.
---@return boolean
function Node:ignore_on_export()
  return ir.ignore_on_export(self:expect(KIND))
end

---@param ignore boolean
---@return tide.jit.Node self
function Node:set_ignore_on_export(ignore)
  ir.ignore_on_export(self, ignore or false)
  return self
end

return Call
