local checks = require("spec.support.checks")
local tide = require("tide")
local jit, passes = tide.jit, tide.jit.passes

-- What is left of a graph of %x, %y and %c after a pass, without its constants.
local function after(pass, body)
  local graph = jit.parse("graph(%x : Tensor, %y : Tensor, %c : bool):\n" .. body)
  graph:lint()
  pass(graph)
  graph:lint()
  local names = {}
  for _, node in ipairs(graph:find_all_nodes()) do
    names[#names + 1] = node:kind() ~= "prim::Constant" and node:kind():gsub(".*::", "") or nil
  end
  return table.concat(names, " "), graph
end

describe("eliminate_dead_code", function()
  local function left(body) return (after(passes.eliminate_dead_code, body)) end

  it("removes chains that nothing uses, and counts them", function()
    local graph = jit.parse("graph(%x): %a = tide::exp(%x) %b = tide::neg(%a) %d = tide::sin(%x) return (%d)")
    assert.equal(2, passes.eliminate_dead_code(graph))
    assert.equal("tide::sin", graph:nodes()[1]:kind())
  end)

  it("keeps writes, draws, Lua ops and what it does not know", function()
    assert.equal("t add_ rand_like LuaOp thing", left([[
      %v = tide::t(%x)  %w = tide::add_(%v, %y)  %r = tide::rand_like(%x)
      %l = ^f()(%x)  %u = my::thing(%x)  return ()]]))
    local NIL = "%o : None = prim::Constant() %a : float = prim::Constant[value=1.0]() "
    assert.equal("batch_norm", left(NIL .. "%n = tide::batch_norm(%x, %y, %y, %o, %o, %c) return ()"))
    assert.equal("", left("%n = tide::batch_norm(%x, %y, %y) %e = tide::embedding(%x, %y) return ()"))
    assert.equal("embedding", left(NIL .. "%e = tide::embedding(%x, %y, %o, %a) return ()"))
    assert.equal("elu", left(NIL .. "%n = tide::elu(%x, %a, %c) return ()"))
  end)

  it("looks into blocks", function()
    local branches =
    "%a, %b = prim::If(%c) block0(): %e = tide::exp(%x) %s = tide::sin(%x) -> (%e, %s) block1(): %s -> (%x, %x)"
    assert.equal("If sin", left(branches:gsub("%%s %->", "->") .. " return (%b)"))
    assert.equal("", left(branches:gsub("%%s %->", "->") .. " return ()"))
    assert.equal("If Print", left(branches:gsub("%%s %->", "prim::Print(%%x) ->") .. " return ()"))
  end)
end)

describe("eliminate_common_subexpressions", function()
  local function left(body) return (after(passes.eliminate_common_subexpressions, body)) end

  it("merges equal constants and then equal ops", function()
    assert.equal("mul add", left([[
      %i : int = prim::Constant[value=2]()  %j : int = prim::Constant[value=2]()
      %a = tide::mul(%x, %i)  %b = tide::mul(%x, %j)  %s = tide::add(%a, %b)  return (%s)]]))
  end)

  it("tells apart constants that only compare equal", function()
    assert.equal("div div add", left([[
      %i : float = prim::Constant[value=0.0]()  %j : float = prim::Constant[value=-0.0]()
      %a = tide::div(%x, %i)  %b = tide::div(%x, %j)  %s = tide::add(%a, %b)  return (%s)]]))
  end)

  local function around(middle)
    return left("%a = tide::exp(%x) " .. middle .. " %b = tide::exp(%x) %s = tide::add(%a, %b) return (%s)")
  end

  it("does not reach across a write to the input, or to what may be the same memory", function()
    assert.equal("exp t neg_ exp add", around("%v = tide::t(%x) %w = tide::neg_(%v)"))
    assert.equal("exp neg_ exp add", around("%w = tide::neg_(%y)"))
    assert.equal("exp LuaOp exp add", around("^f()()"))
    assert.equal("exp sin neg_ add", around("%v = tide::sin(%x) %w = tide::neg_(%v)"))
  end)

  it("keeps results apart that are written, returned or random", function()
    assert.equal("exp exp neg_", left("%a = tide::exp(%x) %b = tide::exp(%x) %w = tide::neg_(%b) return (%a)"))
    assert.equal("exp exp", left("%a = tide::exp(%x) %b = tide::exp(%x) return (%a, %b)"))
    assert.equal("rand_like rand_like add",
      left("%a = tide::rand_like(%x) %b = tide::rand_like(%x) %s = tide::add(%a, %b) return (%s)"))
  end)

  it("reuses a value within its scope only, and not in a loop that writes later", function()
    assert.equal("exp If sin sin add", left([[
      %e = tide::exp(%x)
      %r = prim::If(%c) block0(): %f = tide::exp(%x) %a = tide::sin(%f) -> (%a) block1(): %b = tide::sin(%e) -> (%b)
      %s = tide::add(%r, %e) return (%s)]]))
    assert.equal("exp Loop exp add_", left([[
      %n : int = prim::Constant[value=3]()  %e = tide::exp(%x)
      prim::Loop(%n, %c) block0(%i : int): %f = tide::exp(%x) %w = tide::add_(%x, %f) -> (%c)
      return (%e)]]))
  end)
end)

describe("fold_constants", function()
  local SQUARE = "%k = prim::Constant[value={1, 2}]() %p = tide::mul(%k, %k) "

  it("computes ops on constants, through lists", function()
    local left, graph = after(passes.fold_constants, SQUARE .. [[
      %l : Tensor[] = prim::ListConstruct(%k, %p)  %j = tide::cat(%l)  %s = tide::add(%x, %j)  return (%s)]])
    assert.equal("add", left)
    assert.same({ 1, 2, 1, 4 }, graph:find_node("tide::add"):get("other"):tolist())
  end)

  it("leaves results that are written or returned, draws, and ops that fail", function()
    assert.equal("mul add_", (after(passes.fold_constants, SQUARE .. "%w = tide::add_(%p, %x) return ()")))
    assert.equal("mul", (after(passes.fold_constants, SQUARE .. "return (%p)")))
    assert.equal("rand_like",
      (after(passes.fold_constants, "%k = prim::Constant[value={0.5}]() %r = tide::rand_like(%k) return ()")))
    assert.equal("mm", (after(passes.fold_constants, SQUARE .. "%m = tide::mm(%p, %p) return ()")))
  end)

  it("leaves parameters, which go on training", function()
    local graph = jit.Graph()
    graph:insert("tide::exp", { tide.nn.Parameter(tide.ones(2)) })
    assert.equal(0, passes.fold_constants(graph))
  end)

  it("keeps only the branch that a constant chooses", function()
    assert.equal("sin", (after(passes.fold_constants, [[
      %no : bool = prim::Constant[value=0]()
      %r = prim::If(%no) block0(): %a = tide::exp(%x) -> (%a) block1(): %b = tide::sin(%x) -> (%b)
      return (%r)]])))
  end)
end)

describe("the passes", function()
  local UNARY = { "sin", "t", "contiguous", "clone", "detach", "neg_", "sin_", "rand_like", "t_" }
  local BINARY = { "add", "mul", "matmul", "add_", "copy_" }

  -- Choosing among few values makes repeats and shared memory likely.
  local function random_graph(constant)
    local graph = jit.Graph()
    local values = { graph:add_input(), graph:add_input(), graph:insert_constant(constant) }
    values[4] = graph:insert("tide::ones", { { 2, 2 } })
    local function any() return values[math.random(math.random(#values))] end
    local calls = {}
    for i = 1, 10 do
      local list = math.random(2) == 1 and UNARY or BINARY
      calls[i] = i > 1 and math.random(3) == 1 and calls[math.random(i - 1)]
        or { "tide::" .. list[math.random(#list)], { any(), list == BINARY and any() or nil } }
      values[#values + 1] = graph:insert(table.unpack(calls[i]))
    end
    for _ = 1, 2 do
      graph:register_output(values[math.random(#values)])
    end
    return graph
  end

  -- Every element that two runs leave behind, though the caller writes to the results.
  local function behaviour(seed, simplify)
    math.randomseed(seed)
    tide.manual_seed(seed)
    local constant, x, seen = tide.rand(2, 2), tide.rand(2, 2), {}
    local y = seed % 2 == 0 and x or tide.rand(2, 2)
    local graph = random_graph(constant)
    local removed = simplify(graph)
    for _ = 1, 2 do
      local ok, first, second = pcall(graph, x, y)
      if not ok then
        return nil
      end
      first:add_(1)
      table.insert(seen, { first:tobytes(), second:tobytes(), x:tobytes(), y:tobytes(), constant:tobytes() })
    end
    return seen, removed
  end

  it("keep what random programs with views and writes do", function()
    local compared, total = 0, 0
    for seed = 1, 300 do
      local expected = behaviour(seed, function() end)
      local actual, removed = behaviour(seed, function(graph)
        return passes.eliminate_common_subexpressions(graph) + passes.fold_constants(graph) +
          passes.eliminate_dead_code(graph)
      end)
      if expected then
        assert.same(expected, actual, "seed " .. seed)
        compared, total = compared + 1, total + removed
      end
    end
    assert.is_true(compared > 150 and total > compared)
  end)

  it("keep the mode that a node sets for its blocks", function()
    for _, pass in pairs(passes) do
      local graph = jit.parse([[graph(%x : Tensor):
        %c : bool = prim::Constant[value=1]()
        %a = tide::neg(%x)
        %b = prim::If[no_grad=1](%c)
          block0():
            %again = tide::neg(%x)
            -> (%again)
          block1():
            -> (%x)
        %y = tide::add(%a, %b)
        return (%y)]])
      pass(graph)
      local x = tide.tensor(2.0, { requires_grad = true })
      graph(x):backward()
      assert.equal(-1, x.grad:item())
    end
  end)

  it("refuse a graph that does not lint", function()
    local graph = jit.Graph()
    graph:create("test::loose")
    for _, pass in pairs(passes) do
      checks.fails(function() pass(graph) end, "detached")
    end
  end)
end)
