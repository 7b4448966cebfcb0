-- A pass written in Lua: it turns x * sigmoid(x) into silu(x), which reads x once.
--   tide examples/graphs/fuse_silu.lua
local tide = require("tide")
local jit = tide.jit

---Whether `gate` is the sigmoid of `x`, made just before `user`, so that nothing has written to either since.
---@param gate tide.jit.Value
---@param x tide.jit.Value
---@param user tide.jit.Node
---@return boolean
local function is_gate_of(gate, x, user)
  local source = gate:node()
  return source:kind() == "tide::sigmoid" and source:input(1) == x and source:next() == user
end

---@param graph tide.jit.Graph
local function fuse_silu(graph)
  for _, mul in ipairs(graph:find_all_nodes("tide::mul")) do
    local a, b = mul:named_input("input"), mul:named_input("other")
    local x = is_gate_of(b, a, mul) and a or is_gate_of(a, b, mul) and b
    if x then
      graph:set_insert_point(mul)
      local silu = graph:insert("tide::silu", { x })
      silu:copy_metadata(mul:output()):node():clone_from(mul)
      mul:output():replace_all_uses_with(silu)
    end
  end
  jit.passes.eliminate_dead_code(graph)
end

local linear = tide.nn.Linear(3, 2)
local function gated(x)
  local hidden = linear(x)
  return hidden * hidden:sigmoid()
end

local x = tide.randn(4, 3)
local graph = jit.trace(gated, x)
print(graph)
fuse_silu(graph)
print(graph)

assert(graph:find_node("tide::silu") and not graph:find_node("tide::sigmoid"))
assert(tide.allclose(graph(x), gated(x)))
