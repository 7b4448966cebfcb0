local checks = require("spec.support.checks")
local tide = require("tide")
local jit, types = tide.jit, tide.jit.types

local function kinds(nodes)
  local names = {}
  for i, node in ipairs(nodes) do
    names[i] = node:kind():gsub(".*::", "")
  end
  return table.concat(names, " ")
end

local function offsets(value)
  local list = {}
  for i, use in ipairs(value:uses()) do
    assert.equal(value, use.user:input(use.offset))
    list[i] = use.offset
  end
  table.sort(list)
  return list
end

describe("a graph", function()
  local g, x, y, add, relu
  before_each(function()
    g = jit.Graph()
    x, y = g:add_input("x"), g:add_input("y")
    add = g:insert_node(g:create("tide::add", { x, y }))
    relu = g:insert_node(g:create("tide::relu", { add:output() }))
    g:register_output(relu:output())
  end)

  local function append(name, block) return (block or g):append_node(g:create("test::" .. name, 0)) end

  it("gives one handle for each object, which works as a key", function()
    local seen = { [g:nodes()[1]] = "add", [g:inputs()[1]] = "x" }
    collectgarbage()
    assert.equal("add", seen[relu:input():node()])
    assert.equal("x", seen[add:input(1)])
    assert.is_true(add:owning_graph() == g and add:owning_block() == g:block() and add ~= relu)
  end)

  it("lives as long as any of its parts is held", function()
    local kept = add:output()
    g, x, y, add, relu = nil, nil, nil, nil, nil
    collectgarbage()
    assert.equal("add relu", kinds(kept:owning_graph():nodes()))
  end)

  describe("keeps its nodes in order:", function()
    it("links them in a ring through prim::Return", function()
      assert.equal(relu, add:next())
      assert.equal(add, relu:prev())
      assert.equal("prim::Return", relu:next():kind())
      assert.equal(add, g:return_node():next())
      assert.is_nil(g:create("test::loose"):next())
    end)

    it("iterates from a node, either way, while nodes are destroyed", function()
      local seen = {}
      append("a")
      append("b")
      for node in append("c"):reverse_iterator() do
        seen[#seen + 1] = node:kind()
        if node:kind():find("test") then
          node:destroy()
        end
      end
      for node in relu:iterator() do
        seen[#seen + 1] = node:kind()
      end
      assert.same({ "test::c", "test::b", "test::a", "tide::relu", "tide::add", "tide::relu" }, seen)
    end)

    it("inserts only detached nodes and moves only attached ones", function()
      local loose = g:create("test::a", 0)
      assert.is_nil(loose:owning_block())
      checks.fails(function() loose:move_after(add) end, "detached")
      checks.fails(function() add:move_after(loose) end, "not in a block")
      checks.fails(function() g:lint() end, "test::a", "detached")
      loose:insert_after(add)
      checks.fails(function() loose:insert_before(add) end, "in a block already")
      loose:move_before(add)
      loose:move_after(loose)
      assert.equal("a add relu", kinds(g:nodes()))
      g:lint()
    end)

    it("leaves dependencies to lint", function()
      relu:move_before(add)
      checks.fails(function() g:lint() end, "tide::relu", "input 1, from tide::add, is used before it is defined")
    end)

    it("orders nodes after any run of insertions and moves", function()
      math.randomseed(6)
      for _ = 1, 300 do
        g:create("test::a", 0):insert_after(add)
        g:create("test::b", 0):insert_before(relu)
      end
      local nodes = g:nodes()
      for _ = 1, 2000 do
        nodes[math.random(2, #nodes - 1)]:move_after(nodes[math.random(3)])
      end
      g:lint()
      nodes = g:nodes()
      for i = 2, #nodes do
        assert(nodes[i - 1]:is_before(nodes[i]) and nodes[i]:is_after(nodes[i - 1]) and
          not nodes[i]:is_before(nodes[i - 1]))
      end
    end)

    it("compares across blocks by the ancestors in the common one", function()
      local holder = g:create("test::holder", 0):insert_after(add)
      local first, second = append("a", holder:add_block()), append("b", holder:add_block())
      assert.is_true(add:is_before(first) and second:is_before(relu))
      for _, pair in ipairs({ { holder, first }, { first, second }, { add, add } }) do
        assert.is_false(pair[1]:is_before(pair[2]) or pair[1]:is_after(pair[2]))
      end
    end)

    it("moves the insert point on when its node goes", function()
      local marker = g:create("test::marker", 0):insert_before(relu)
      g:set_insert_point(marker)
      marker:destroy()
      g:insert_constant(1)
      assert.equal("add Constant relu", kinds(g:nodes()))
    end)
  end)

  describe("edits", function()
    it("inputs, renumbering their uses", function()
      assert.equal(x, add:add_input(x))
      add:insert_input(1, y)
      assert.same({ { 2, 4 }, { 1, 3 } }, { offsets(x), offsets(y) })
      add:remove_input(2)
      assert.same({ { 3 }, { 1, 2 } }, { offsets(x), offsets(y) })
      assert.equal(x, add:replace_input(3, y))
      add:replace_input_with(y, x)
      assert.same({ { 1, 2, 3 }, {} }, { offsets(x), offsets(y) })
      add:remove_all_inputs()
      assert.is_false(x:has_uses())
      g:lint()
    end)

    it("outputs, but erases none that is used", function()
      local used = add:output()
      assert.equal(1, add:insert_output(1):offset())
      assert.equal(3, add:add_output():offset())
      checks.fails(function() add:output() end, "3 outputs, not exactly one")
      checks.fails(function() add:erase_output(2) end, "still used by tide::relu")
      add:erase_output(1)
      assert.equal(1, used:offset())
    end)

    it("uses, output by output", function()
      local mul = g:create("tide::mul", { x, y }):insert_before(add)
      add:replace_all_uses_with(mul)
      assert.is_true(mul:has_uses() and not add:has_uses() and relu:input() == mul:output())
      checks.fails(function() mul:replace_all_uses_with(append("none")) end, "has 1 outputs", "has 0")
    end)

    it("only with places from 1 and parts of the same graph", function()
      checks.fails(function() add:input(0) end, "count from 1")
      checks.fails(function() add:remove_input(3) end, "input 3 is out of range")
      checks.fails(function() add:insert_input(4, x) end, "input 4 is out of range")
      checks.fails(function() add:add_input(relu) end, "expected a Value, not a Node")
      checks.fails(function() add.kind() end, "with a colon")
      checks.fails(function() g:create("add") end, "a namespace and a name")
      local other = jit.Graph()
      checks.fails(function() add:add_input(other:add_input()) end, "another graph")
      checks.fails(function() other:create("tide::relu", { x }) end, "another graph")
      checks.fails(function() add:move_before(other:return_node()) end, "another graph")
      other:lint()
    end)

    it("names, renaming the older value on a clash", function()
      add:output():set_name("x")
      relu:output():set_name("x")
      assert.same({ "x.1", "x.2", "x" }, { x:name(), add:output():name(), relu:output():name() })
      checks.fails(function() x:set_name("12") end, "not all digits")
      assert.equal("0", x:set_name(nil):unique_name())
    end)
  end)

  describe("destroys", function()
    it("a node only once nothing uses it, and then refuses to touch it", function()
      checks.fails(function() relu:destroy() end, "still used by prim::Return")
      local output = relu:output()
      g:erase_output(1)
      relu:destroy()
      assert.is_false(add:has_uses())
      assert.is_true(relu:is_destroyed())
      checks.fails(function() relu:kind() end, "the tide::relu node has been destroyed")
      checks.fails(function() relu:destroy() end, "destroyed")
      checks.fails(function() add:move_after(relu) end, "destroyed")
      checks.fails(function() add:add_input(output) end, "the value has been destroyed")
    end)

    it("a block with its contents, unless a value has escaped it", function()
      local block = add:add_block()
      local inner = block:append_node(g:create("tide::neg", { x }))
      block:register_output(inner:output())
      relu:add_input(inner:output())
      checks.fails(function() g:lint() end, "out of scope")
      checks.fails(function() add:erase_block(1) end, "still used by tide::relu")
      relu:remove_input(2)
      add:erase_block(1)
      assert.same({ 1 }, offsets(x))
      checks.fails(function() block:nodes() end, "the block has been destroyed")
      checks.fails(function() inner:inputs() end, "destroyed")
    end)

    it("neither end of a block", function()
      checks.fails(function() g:return_node():destroy() end, "only with the block")
      checks.fails(function() g:param_node():move_after(add) end, "cannot move")
    end)
  end)

  it("puts no node inside itself, and limits nesting", function()
    local block = add:add_block()
    checks.fails(function() add:move_before(block:return_node()) end, "inside itself")
    for _ = 2, 64 do
      block = append("a", block):add_block()
    end
    checks.fails(function() append("a", block):add_block() end, "more than 64 deep")
    checks.fails(function() add:move_before(relu:add_block():return_node()) end, "more than 64 deep")
  end)

  describe("has attributes that", function()
    it("keep their kind and order", function()
      local sub, t = jit.Graph(), tide.ones(2)
      add:f_("a", 1):i_("b", 2):s_("c", "x\0y"):t_("d", t):g_("e", sub)
      add:is_("a", { 1, 2 }):gs_("h", { sub }):ss_("k", {})
      assert.same({ "a", "b", "c", "d", "e", "h", "k" }, add:attribute_names())
      assert.same({ "is", { 1, 2 }, 2, "x\0y", {} },
        { add:kind_of("a"), add:is("a"), add:i("b"), add:s("c"), add:ss("k") })
      assert.is_true(add:g("e") == sub and add:gs("h")[1] == sub and tide.equal(t, add:t("d")))
      relu:i_("old", 1):copy_attributes(add):remove_attribute("b")
      assert.same({ "a", "c", "d", "e", "h", "k" }, relu:attribute_names())
      assert.is_true(add:has_attribute("b"))
    end)

    it("refuse a missing name and a wrong kind", function()
      add:i_("n", 1)
      checks.fails(function() add:f("n") end, "of the kind i, not f")
      checks.fails(function() add:kind_of("m") end, 'no attribute "m"')
      checks.fails(function() add:remove_attribute("m") end, 'no attribute "m"')
      checks.fails(function() add:is_("n", { 1, 2.5 }) end, "must be an integer, not 2.5")
      assert.equal(1, add:i("n"))
    end)

    it("cannot make a graph contain itself", function()
      local inner = jit.Graph()
      checks.fails(function() add:g_("g", g) end, "contain itself")
      add:g_("g", inner)
      local node = inner:create("test::a")
      checks.fails(function() node:gs_("g", { g }) end, "contain itself")
      checks.fails(function() node:copy_attributes(add) end, "contain itself")
    end)

    it("may chain graphs further than a stack reaches, and free their tensors", function()
      collectgarbage()
      local before, chain = tide.memory_stats().allocated, jit.Graph()
      chain:insert_constant(tide.zeros(1000))
      for _ = 1, 5000 do
        local outer = jit.Graph()
        outer:insert_node(outer:create("test::a", 0)):g_("Subgraph", chain)
        chain = outer
      end
      jit.parse(tostring(chain)):lint()
      chain = nil -- luacheck: no unused
      collectgarbage()
      assert.equal(before, tide.memory_stats().allocated)
    end)
  end)

  it("gives new nodes the current scope and the caller's line", function()
    g:push_scope("Net")
    g:push_scope("Sum")
    local node, line = g:create("test::a"), debug.getinfo(1, "l").currentline
    g:pop_scope()
    assert.equal("Net/Sum", node:scope_name())
    assert.equal("Net", g:create("test::a"):scope_name())
    assert.matches("nodes_spec.lua:" .. line .. "$", node:source_location())
  end)

  it("is copied whole, and node by node", function()
    local block = add:add_block()
    block:register_output(block:append_node(g:create("tide::neg", { x })):output())
    local copy = g:copy()
    assert.equal(tostring(g), tostring(copy))
    local clone = copy:insert_node(copy:create_clone(add, function() return copy:inputs()[2] end))
    copy:lint()
    assert.equal(copy:inputs()[2], clone:blocks()[1]:nodes()[1]:input())
    assert.equal(2, #g:nodes())
  end)

  describe("knows what a node means:", function()
    it("its schema, by the types of its inputs", function()
      local whole, along = g:insert("tide::max", { x }):node(), g:insert("tide::max", { x, 2 }):node()
      assert.same({ 1, 2 }, { #whole:outputs(), #along:outputs() })
      assert.matches("^tide::max%(Tensor input, Dim dim", tostring(along:schema()))
      x:set_type(types.String)
      assert.is_nil(along:maybe_schema())
      checks.fails(function() along:schema() end, "no op has a schema for tide::max(string, int, bool)")
    end)

    it("its schema, whatever was done to an earlier one", function()
      local spoilt = add:schema()
      assert.equal(spoilt, add:schema())
      spoilt.id, spoilt.arguments[1].name = "sub", "spoilt"
      assert.same({ "add", "input" }, { add:schema().id, add:schema().arguments[1].name })
    end)

    it("its inputs by name, with their constants", function()
      local node = g:insert("tide::sum", { x, { 1, 2 }, dtype = "float64" }):node()
      assert.equal(x, node:named_input("input"))
      assert.same({ { 1, 2 }, false, "float64" }, { node:get("dim"), node:get("keepdim"), node:get("dtype") })
      assert.is_true(node:is_constant("dim") and not node:is_constant("input") and node:get("input") == nil)
      assert.equal(1, add:get("alpha"))
      checks.fails(function() node:get("dims") end, 'no argument "dims"', 'did you mean "dim"')
    end)

    it("whether it matches a registered signature", function()
      local signature = tostring(add:schema())
      assert.is_true(add:matches(signature) and add:matches(add:schema().signature, { "alpha" }))
      assert.is_false(add:matches(signature, { "other" }) or relu:matches(signature))
      checks.fails(function() add:matches("tide::add(int a) -> int") end, "no op has the signature")
    end)

    it("and inserts nothing for a call that fits no schema", function()
      checks.fails(function() g:insert("tide::add", { x, 1, beta = 2 }) end, "do not fit", "usage: tide::add(")
      checks.fails(function() g:insert("tide::add", { 1, print }) end, "a constant is")
      checks.fails(function() g:insert("tide::nothing", {}) end, "no op tide::nothing")
      assert.equal("add relu", kinds(g:nodes()))
    end)

    it("its effects", function()
      assert.is_true(g:create("prim::Print"):has_side_effects())
      assert.is_false(g:insert("tide::add_", { x, y }):node():has_side_effects())
      assert.is_true(g:insert("tide::rand_like", { x }):node():is_nondeterministic())
      assert.is_true(g:insert("tide::dropout", { x }):node():is_nondeterministic())
      assert.is_false(g:insert("tide::dropout", { x, training = false }):node():is_nondeterministic())
      assert.is_true(g:insert_constant(nil):must_be_none() and not g:insert_constant(false):must_be_none())
    end)

    it("its kind", function()
      assert.is_true(add:cast("tide::add") == add and add:cast("prim::If") == nil)
      checks.fails(function() add:expect("prim::If") end, "is a tide::add, not a prim::If")
    end)

    it("and lints that only when strict", function()
      g:lint({ strict = true })
      relu:add_input(x)
      g:lint()
      checks.fails(function() g:lint({ strict = true }) end, "do not fit relu(")
    end)
  end)

  describe("has Lua ops, which", function()
    local function clip(low, input) return input:clamp(low) end

    it("tell their function and its arguments", function()
      local node = g:create_lua_op(clip, "cdcc", { 0.5, { 1 }, "a" }, "Clip")
      assert.same({ "Clip", "cdcc", { 0.5, { 1 }, "a" }, "(0.5, (1,), a)" },
        { node:name(), node:cconv(), node:scalar_args(), node:write_scalars() })
      assert.is_true(node:has_side_effects() and node:autograd_function() == nil)
      assert.same({ "<lua_value>", "()" },
        { g:create_lua_op(clip, ""):name(), g:create_lua_op(clip, ""):write_scalars() })
      checks.fails(function() add:cconv() end, "not a prim::LuaOp")
    end)

    it("know an autograd.Function by its apply", function()
      local F = tide.autograd.Function({ name = "Twice", forward = clip, backward = clip })
      local node = g:create_lua_op(F.apply, "d")
      assert.is_true(node:autograd_function() == F and node:name() == "Twice")
    end)

    it("must agree with their cconv", function()
      local node = g:insert_node(g:create_lua_op(clip, "cd", { 0.5 }))
      checks.fails(function() g:lint() end, 'cconv "cd" does not agree with 0 inputs')
      node:add_input(x)
      g:lint()
    end)

    it("are cloned without inputs and outputs", function()
      local node = g:create_lua_op(clip, "cd", { 0.5 }, "Clip"):i_("n", 1):set_scope("Net"):set_ignore_on_export(true)
      node:add_input(x)
      local other = jit.Graph()
      local clone = node:alloc_new_instance(other):clone_from(node)
      node:destroy()
      assert.same({ other, clip, "cd", 1, "Net", true, {} },
        { clone:owning_graph(), clone:fn(), clone:cconv(), clone:i("n"), clone:scope_name(),
          clone:ignore_on_export(), clone:inputs() })
    end)
  end)

  it("survives any sequence of calls", function()
    local names, pool = {},
      { 0, 1, 1, 2, 2, 3, "a", "Subgraph", "prim::Param", "prim::If", "tide::add", {}, types.Int, g, x, add }
    for _, class in ipairs({ "Graph", "Block", "Node", "Value" }) do
      for name in pairs(require("tide.core").graph_classes[class]) do
        names[#names + 1] = name ~= "dump" and name or nil
      end
    end
    table.sort(names)
    math.randomseed(7)
    local function any() return pool[math.random(math.random(2) == 1 and 16 or #pool)] end
    local successes = 0
    for _ = 1, 60000 do
      local object = any()
      local method = type(object) == "userdata" and object[names[math.random(#names)]]
      local ok, result = pcall(method, object, table.unpack({ any(), any() }, 1, math.random(0, 2)))
      successes = successes + (ok and 1 or 0)
      result = type(result) == "table" and result[1] or result
      pool[#pool < 100 and #pool + 1 or math.random(17, 100)] = type(result) == "userdata" and result or any()
    end
    assert.is_true(successes > 2000)
    assert.matches("^graph%(", tostring(g))
  end)
end)
