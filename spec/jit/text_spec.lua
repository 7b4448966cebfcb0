local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")
local jit = tide.jit

local BRANCHES = [[
graph(%x : Float(2, 3),
      %c : bool):
  %k : int = prim::Constant[value=1]()
  %y : Tensor = prim::If(%c)
    block0():
      %4 : Tensor = tide::add(%x, %x, %k), scope: Net/Sum
      -> (%4)
    block1():
      %15 : Tensor = ^Clip(0.5)(%x)
      -> (%15)
  return (%y)
]]

local function reparsed(graph, options)
  local text = graph:text(options)
  local parsed = jit.parse(text)
  assert.equal(text, parsed:text(options))
  return parsed
end

describe("a graph's text", function()
  local g, node
  before_each(function()
    g = jit.Graph()
    node = g:insert_node(g:create("test::a", 0))
  end)

  it("parses to the structure that it shows, and prints the same", function()
    local graph = jit.parse(BRANCHES)
    graph:lint({ strict = true })
    assert.equal(BRANCHES, tostring(graph))
    local add, clip = graph:find_node("tide::add"), graph:find_node("prim::LuaOp")
    assert.same({ "Net/Sum", 1, "Clip", "dc", { 0.5 } },
      { add:scope_name(), add:get("alpha"), clip:name(), clip:cconv(), clip:scalar_args() })
    assert.equal("%4 : Tensor = tide::add(%x, %x, %k), scope: Net/Sum", tostring(add))
    assert.is_true(graph:add_input():unique() > 15)
  end)

  it("gives a Lua function the scalars that it was traced with, and takes the tensors among its results", function()
    local seen
    local function note(x, ...)
      seen = table.pack(...)
      return "text", { x * 2 }
    end
    local scalars = table.pack("3", 3, "nil", nil, "'a'", "true", false, 0.1 + 0.2, 2.0 ^ 53 + 2)
    local traced = jit.trace(function(x)
      return select(2, jit.op(note, { name = "Note" })(x, table.unpack(scalars, 1, scalars.n)))[1]
    end, tide.ones(1))
    assert.equal(6, jit.parse(tostring(traced), { ops = { Note = note } })(tide.full({ 1 }, 3.0)):item())
    assert.same({ scalars, "float" }, { seen, math.type(seen[9]) })
  end)

  it("gets its Lua functions back by name", function()
    assert.equal(print, jit.parse(BRANCHES, { ops = { Clip = print } }):find_node("prim::LuaOp"):fn())
    checks.fails(function() jit.parse(BRANCHES, { ops = {} }) end, 'no function for "Clip"')
  end)

  it("keeps every kind of attribute", function()
    local floats = { 0.1, 1, -0.0, 1e300, 5e-324, math.huge, -math.huge }
    node:fs_("f", floats):f_("nan", 0 / 0):i_("i", math.mininteger):s_("s", 'a"\\\n\0\255#'):is_("is", { 1, 2 })
    node:fs_("a", {}):is_("b", {}):ss_("c", {}):ts_("d", {}):gs_("e", {})
    assert.equal(
      'test::a[f=[0.1, 1.0, -0.0, 1e+300, 4.94065645841247e-324, inf, -inf], nan=nan, i=-9223372036854775808, '
      .. 's="a\\"\\\\\\n\\x00\255#", is=[1, 2], a=float[], b=[], c=string[], d=Tensor[], e=Graph[]]()', tostring(node))
    local back = reparsed(g):nodes()[1]
    assert.same({ floats, math.mininteger, 'a"\\\n\0\255#' }, { back:fs("f"), back:i("i"), back:s("s") })
    for _, name in ipairs(node:attribute_names()) do
      assert.equal(node:kind_of(name), back:kind_of(name))
    end
  end)

  it("keeps tensors of every dtype bit for bit", function()
    local tensors = { tide.tensor(3), tide.tensor({ math.maxinteger }), tide.zeros(0, 2), tide.tensor({ -0.0, 1 / 0 }) }
    for _, dtype in ipairs({ "bool", "uint8", "int32", "float16", "bfloat16", "float32", "float64" }) do
      tensors[#tensors + 1] = (tide.rand(3, 4, { dtype = "float64" }) * 99):to(dtype).T
    end
    node:ts_("list", tensors)
    g:insert_constant(tide.tensor({ 1.5, 2 }))
    assert.matches("[list=[{3}, {9223372036854775807} : Long(1), ", tostring(g), 1, true)
    assert.matches("%0 : Float(2) = prim::Constant[value={1.5, 2}]()", tostring(g), 1, true)
    for i, back in ipairs(reparsed(g):nodes()[1]:ts("list")) do
      assert.same({ tensors[i].dtype, tensors[i].shape, tensors[i]:tobytes() },
        { back.dtype, back.shape, back:tobytes() })
    end
  end)

  it("keeps the placement of a global tensor", function()
    local x = tide.ones(2):to_global(tide.placement("cpu", { 0 }), tide.sbp.broadcast)
    local back = reparsed(jit.trace(function(y) return y + x end, x))
    assert.matches('Float(2, device="cpu[0]")', tostring(back), 1, true)
    assert.same({ 2, 2 }, back(x):to_local():tolist())
  end)

  it("leaves out many weights unless it is asked for them", function()
    node:t_("w", tide.arange(30000))
    assert.equal("graph():\n  test::a[w=<Tensor>]()\n  return ()\n", tostring(g))
    checks.fails(function() reparsed(g):nodes()[1]:t("w") end, "left out")
    assert.is_true(tide.equal(node:t("w"), reparsed(g, { weights = true }):nodes()[1]:t("w")))
  end)

  it("leaves out a sparse tensor", function()
    node:t_("w", tide.sparse_coo_tensor(tide.tensor({ { 1 } }), tide.tensor({ 2.0 }), { 3 }))
    assert.equal("test::a[w=<Tensor>]()", tostring(node))
  end)

  it("has each subgraph once, after the graph", function()
    local group = g:insert_node(g:create_fusion_group())
    local body = group:g("Subgraph")
    body:register_output(body:add_input("x"))
    node:gs_("others", { jit.Graph() })
    g:insert_node(g:create("test::b", 0)):g_("Subgraph", body)
    assert.equal("graph():\n  test::a[others=[<Graph>@0]]()\n  prim::FusionGroup_1()\n  test::b[Subgraph=<Graph>@1]()\n"
      .. "  return ()\nwith Graph@0 = graph():\n  return ()\n"
      .. "with prim::FusionGroup_1 = graph(%x : Tensor):\n  return (%x)\n",
      tostring(g))
    local back = reparsed(g):nodes()
    assert.is_true(back[2]:kind() == "prim::FusionGroup" and back[2]:g("Subgraph") == back[3]:g("Subgraph"))
  end)

  it("quotes scopes, locations and scalars that need it", function()
    node:set_scope("a b, c"):set_source_location('[string "x"]:1')
    g:insert_node(g:create_lua_op(print, "cd", { "a)\n" }, "my op")):set_ignore_on_export(true):add_input(g:add_input())
    local back = reparsed(g, { locations = true }):nodes()
    assert.same({ "a b, c", '[string "x"]:1' }, { back[1]:scope_name(), back[1]:source_location() })
    assert.same({ "my op", "cd", { "a)\n" }, true },
      { back[2]:name(), back[2]:cconv(), back[2]:scalar_args(), back[2]:ignore_on_export() })
  end)

  it("is refused with the line and column of its fault", function()
    for text, message in pairs({
      [""] = 'line 1, column 1: expected "graph", but found the end of the text',
      ["graph(%x : Tensr):"] = 'line 1, column 12: expected a type, but found "Tensr"',
      ["graph(%x, %x):"] = "line 1, column 11: %x is defined twice",
      ["graph():\n  return (%y)"] = "line 2, column 11: %y is not defined",
      ["graph():\n  %y = a::b(%y)"] = "line 2, column 13: %y is not in scope here",
      ["graph(): a::b() block0(%i): -> ()\n return (%i)"] = "line 2, column 10: %i is not in scope here",
      ["graph(): %y = add()"] = 'column 15: expected a kind such as tide::add, but found "add"',
      ['graph(): a::b[s="x'] = "column 17: the string does not end on its line",
      ["graph(): a::b[i=9223372036854775808]"] = "does not fit in 64 bits",
      ['graph(): a::b[l=[1, "x"]]'] = "not all of one kind",
      ["graph(): a::b[t={1, 2} : Float(3)]"] = "column 17: 2 elements do not fill the shape [3]",
      ["graph(): a::b[t={300} : Byte()]"] = "300",
      ["graph(): a::b[t=<Tensor>@1]() return ()"] = "Tensor@1 is not defined",
      ["graph(): return () with a::b_0 = graph(): a::b_0() return ()"] = "contain itself",
      ["graph(): return () with a::b_0 = graph(): a::b_1() return () with a::b_1 = graph(): a::b_0() return ()"] =
      "contain itself",
      ["graph(): return () with Graph@0 = graph(): a::b[g=<Graph>@0]() a::b["] = "an attribute's name",
      ["graph(): return ()\0"] = "found a zero byte",
      ["graph():" .. ("a::b() block0():"):rep(1000)] = "more than 64 deep",
    }) do
      checks.fails(function() jit.parse(text) end, message)
    end
  end)
end)

describe("a parsed graph", function()
  it("runs only if its blocks fit their nodes", function()
    local graph = jit.parse("graph(%c : bool): %y = prim::If(%c) block0(): -> () return (%y)")
    checks.fails(function() graph(false) end, "it has 1 blocks instead of 2", "prim::If")
    graph:nodes()[1]:add_block()
    checks.fails(function() graph(true) end, "should take 0 and give 1")
  end)
end)

describe("a graph's drawing", function()
  it("has a box for each node, an arrow for each use and a frame for each block", function()
    local dot = jit.parse(BRANCHES):to_dot()
    assert.matches('n3 [label="prim::Constant\\n[value=1]"];', dot, 1, true)
    assert.matches('n2 -> n4 [label="%c\\nbool"];', dot, 1, true)
    assert.equal(2, select(2, dot:gsub("subgraph cluster_", "")))
    assert.equal(10, select(2, dot:gsub(" %-> ", "")))
  end)

  it("shows a shared subgraph once", function()
    local dot = jit.parse("graph(): a::b_0() a::b_0() return () with a::b_0 = graph(): a::inner() return ()"):to_dot()
    assert.same({ 1, 2 }, { select(2, dot:gsub("a::inner", "")), select(2, dot:gsub("dashed", "")) })
  end)

  it("keeps users' text as text", function()
    local g = jit.Graph()
    g:insert_node(g:create("test::a", 0)):set_scope('"]; \\N &lt;\n\255')
    assert.matches([[n1 [label="test::a\n\"]; \\N &amp;lt; ?"];]], g:to_dot(), 1, true)
  end)
end)

describe("a graph's file", function()
  local path
  checks.with_folder_for_each(function(folder) path = folder .. "/graph" end)

  it("holds the graph, its locations and each tensor once", function()
    local g, weight = jit.Graph(), tide.randn(200, 200)
    g:register_output(g:insert("tide::matmul", { g:insert("tide::add", { g:add_input("x"), weight }), weight }))
    jit.save(g, path)
    local loaded = jit.load(path)
    assert.equal(g:text({ locations = true }), loaded:text({ locations = true }))
    assert.is_true(tide.equal(weight, loaded:find_node("tide::matmul"):get("other")))
    assert.is_true(#files.read(path) < 200 * 200 * 4 + 2000)
  end)

  it("keeps its tensors' strides and the memory that they share, as its text does", function()
    local function reloaded(graph)
      jit.save(graph, path)
      return jit.load(path)
    end
    for _, revive in ipairs({ reloaded, function(graph) return jit.parse(tostring(graph)) end }) do
      local whole, count = tide.arange(12):view(3, 4), tide.zeros(1, { dtype = "int64" })
      local column, alias, turned = whole[{ {}, 2 }], count:detach(), tide.arange(4):view(2, 2):t()
      local graph = revive(jit.trace(function(x)
        whole:add_(x)
        count:add_(1)
        return column + 0, alias + 0, turned:t():view(4)
      end, tide.tensor(0)))
      local a, b, c = graph(tide.tensor(100))
      assert.same({ { 101, 105, 109 }, { 2 }, { 0, 1, 2, 3 } }, { a:tolist(), b:tolist(), c:tolist() })
    end
  end)

  it("holds no more of a storage than its tensors span", function()
    local rows = tide.ones(100, 1000)
    local first, last = rows[1], rows[100]:expand(50, 1000)
    jit.save(jit.trace(function() return first + last end), path)
    assert.is_true(#files.read(path) < 2 * 1000 * 4 + 2000)
    assert.equal(100000, jit.load(path)():sum():item())
  end)

  it("runs on the device that it is loaded to", function()
    local weight = tide.ones(2, { placement = tide.placement.all("cpu"), sbp = tide.sbp.split(1) })
    jit.save(jit.trace(function(x) return x * weight + tide.ones(2, { device = x.device }) end, weight * 1), path)
    local y = jit.load(path)(tide.tensor({ 3.0, 4 }))
    assert.same({ "cpu", { 4, 5 } }, { y.device, y:tolist() })
  end)

  it("cannot hold a Lua function, unless that is to be ignored", function()
    local g = jit.parse(BRANCHES)
    files.write(path, "old")
    checks.fails(function() jit.save(g, path) end, "the Lua function Clip", "ignore_on_export")
    assert.equal("old", files.read(path))
    g:find_node("prim::LuaOp"):set_ignore_on_export(true)
    jit.save(g, path)
    assert.equal("Clip", jit.load(path):find_node("prim::IgnoredLuaOp"):s("name"))
  end)

  it("is refused if it is something else, newer or damaged", function()
    for message, content in pairs({
      ["it holds no graph"] = { weight = tide.ones(1) },
      ["of version 2"] = { ["tide.graph"] = 2 },
      ["lacks the text"] = { ["tide.graph"] = 1, tensors = {} },
      ["item 1 of its tensors"] = { ["tide.graph"] = 1, text = "", tensors = { 7 } },
      ["the window does not lie within f32[4]"] = {
        ["tide.graph"] = 1, text = "graph(): a::b[t=<Tensor>@1 + 2 : Float(3)]() return ()", tensors = { tide.ones(4) },
      },
      ["the window does not lie within u8[4]"] = {
        ["tide.graph"] = 1,
        text = "graph(): a::b[t=<Tensor>@1 + 0 : Bool(4)]() return ()",
        tensors = { tide.full({ 4 }, 7, { dtype = "uint8" }) },
      },
      ["Tensor@2 is not defined"] = {
        ["tide.graph"] = 1, text = "graph(): a::b[t=<Tensor>@2]() return ()", tensors = { tide.ones(1) },
      },
    }) do
      tide.save(content, path)
      checks.fails(function() jit.load(path) end, path, message)
    end
  end)
end)
