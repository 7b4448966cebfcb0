local checks = require("spec.support.checks")
local tide = require("tide")
local nn, trace = tide.nn, tide.jit.trace

local function floats(...)
  return tide.tensor({ ... }, { dtype = "float32" })
end

local function kinds(graph)
  local found = {}
  for _, node in ipairs(graph:nodes()) do
    found[#found + 1] = node:kind() ~= "prim::Constant" and node:kind() or nil
  end
  return found
end

describe("a trace", function()
  it("records the ops that were called, with their modules and lines", function()
    local Net = nn.Module:extend("Net")
    function Net:init() self.body = nn.Sequential({ nn.Linear(2, 2), nn.ReLU() }) end

    function Net:forward(x) return (self.body(x)[1] + 1):mul_(2) end

    local graph = trace(Net(), tide.ones(3, 2))
    graph:lint({ strict = true })
    assert.same({ "tide::linear", "tide::relu", "tide::_index", "tide::add", "tide::mul_" }, kinds(graph))
    assert.equal("Net/body/0", graph:find_node("tide::linear"):scope_name())
    local place = debug.getinfo(Net.forward, "S")
    assert.equal(place.short_src .. ":" .. place.linedefined, graph:find_node("tide::add"):source_location())
    assert.equal("x", graph:inputs()[1]:name())
  end)

  it("shares parameters, so that the graph trains them and sees them change", function()
    local w = nn.Parameter(floats(2))
    local graph = trace(function(x) return (w * x):sum() end, floats(0))
    graph(floats(3)):backward()
    tide.optim.SGD({ w }, { lr = 0.5 }):step()
    assert.same({ 0.5 }, w:tolist())
    assert.equal(2, graph(floats(4)):item())
    w.data = floats(1, 2)
    checks.fails(function() graph(floats(4)) end, "f32[2]", "made for f32[1]")
  end)

  it("leaves the state of one call, and repeats its writes on each run", function()
    local norm = nn.BatchNorm1d(1)
    local graph = trace(norm, tide.tensor({ { 1.0 }, { 3.0 } }))
    checks.near({ 0.2 }, norm.running_mean)
    graph(tide.tensor({ { 9.0 }, { 11.0 } }))
    checks.near({ 1.18 }, norm.running_mean)
    assert.equal(2, norm.num_batches_tracked:item())
  end)

  it("makes literals and factories' results anew, and draws afresh", function()
    local graph = trace(function(x) return floats(1):add_(x), tide.zeros(1):add_(x), tide.rand(4) end, floats(5))
    graph(floats(7))
    tide.manual_seed(3)
    local literal, made, drawn = graph(floats(2))
    tide.manual_seed(3)
    assert.same({ { 3 }, { 2 }, tide.rand(4):tolist() }, { literal:tolist(), made:tolist(), drawn:tolist() })
  end)

  it("tells apart tensors that were one only by chance", function()
    local x = tide.ones(2, 2)
    local graph = trace(function(a, b)
      local copy = a:contiguous()
      a:add_(1)
      return copy, b * x
    end, x, x)
    local copy, product = graph(tide.zeros(2, 2):t(), tide.full({ 2, 2 }, 3.0))
    assert.same({ { 0, 0, 0, 0 }, { 6, 6, 6, 6 } }, { copy:flatten():tolist(), product:flatten():tolist() })
  end)

  it("passes nested tables and fixed values, also after parsing", function()
    local traced = trace(function(x, options, scale)
      return { sum = x + options.terms[2], { x * scale }, count = #x }, nil, "done"
    end, floats(0), { terms = { floats(0), floats(0) } }, 2.5)
    for _, graph in ipairs({ traced, tide.jit.parse(tostring(traced)) }) do
      local result, gap, word = graph(floats(2), { terms = { floats(10), floats(20) } }, 2.5)
      assert.same({ 22, 5, 1, "done" }, { result.sum:item(), result[1][1]:item(), result.count, gap or word })
      checks.fails(function() graph(floats(2), { terms = { floats(1), floats(2) } }, 3) end, "traced with", "2.5")
    end
  end)

  it("keeps the modes that the code chose, and otherwise follows the caller's", function()
    local graph = tide.no_grad(trace, function(x)
      return x * 2, tide.no_grad(tide.mul, x, 3), tide.enable_grad(tide.mul, x, 4)
    end, floats(1))
    local function tracked(a, b, c) return { a.requires_grad, b.requires_grad, c.requires_grad } end
    local x = floats(1):requires_grad_()
    assert.same({ true, false, true }, tracked(graph(x)))
    assert.same({ false, false, true }, tracked(tide.no_grad(graph, x)))
  end)

  it("keeps a mode that a statement sets, for as long as it lasts", function()
    local graph = tide.enable_grad(trace, function(x)
      local function briefly()
        local _ <close> = tide.set_grad_enabled(false)
        return x * 2
      end
      local a, b = briefly(), x * 3
      tide.set_grad_enabled(false)
      collectgarbage()
      return a, b, x * 4
    end, floats(1))
    local x = floats(1):requires_grad_()
    local a, b, c = graph(x)
    assert.same({ false, true, false }, { a.requires_grad, b.requires_grad, c.requires_grad })
    assert.is_false(select(2, tide.no_grad(graph, x)).requires_grad)
  end)

  it("refuses a tensor that is sparse in another way than one that it looked at", function()
    local function f(x) return x.is_sparse and x:values() or x end
    local dense, repeated = floats(1, 2), tide.sparse_coo_tensor({ { 1, 1 } }, { 1.0, 2 }, { 2 })
    checks.fails(function() trace(f, dense)(dense:to_sparse()) end, "input 1 is sparse f32[2]")
    local graph = trace(f, dense:to_sparse())
    assert.same({ 3, 4 }, graph(floats(3, 4):to_sparse()):tolist())
    checks.fails(function() graph(dense) end, "is sparse or coalesced")
    checks.fails(function() graph(repeated) end, "is sparse or coalesced")
  end)

  it("refuses other shapes and dtypes", function()
    local graph = trace(function(x) return x:sum() / #x end, floats(1, 2))
    checks.fails(function() graph(floats(1, 2, 3)) end, "input 1 is f32[3]", "f32[2]")
    checks.fails(function() graph(tide.tensor({ 1, 2 })) end, "input 1 is i64[2]")
    checks.fails(function() graph() end, "takes 1 inputs, but got 0")
  end)

  it("lets shapes depend on values, until Lua reads them", function()
    local free = trace(function(x) return x[x:gt(0)]:exp()[-1]:log() end, floats(1, -1, -1))
    checks.near(3, free(floats(1, 2, 3)))
    local guarded = trace(function(x) return x * #x[x:gt(0)]:exp() end, floats(1, 1, -1))
    tide.jit.passes.eliminate_dead_code(guarded)
    assert.same({ -2, 4, 6 }, guarded(floats(-1, 2, 3)):tolist())
    checks.fails(function() guarded(floats(1, 2, 3)) end, "read the shape", "f32[3]", "prim::Guard")
    local strided = trace(function(x) return x * x:stride(1) end, tide.ones(2, 3))
    checks.fails(function() strided(tide.ones(3, 2):t()) end, "read the strides")
  end)

  it("takes in the nodes of a graph that it calls", function()
    local inner = trace(function(x) return { x * 2 } end, floats(0))
    local outer = trace(function(x) return inner(x + 1)[1]:neg() end, floats(0))
    assert.same({ "tide::add", "tide::mul", "tide::neg" }, kinds(outer))
    assert.equal(-8, outer(floats(3)):item())
  end)

  it("records a checkpointed function as a plain call", function()
    local graph = trace(function(x) return tide.utils.checkpoint.checkpoint(tide.exp, x) end,
      floats(0):requires_grad_())
    assert.same({ "tide::exp" }, kinds(graph))
  end)

  it("covers only its own coroutine", function()
    local tracing = coroutine.wrap(trace)
    tracing(function(x) return x * coroutine.yield() end, floats(0))
    assert.equal(6, tracing(floats(1, 2):sum():item())(floats(2)):item())
  end)

  local w, norm, hidden = nn.Parameter(floats(1)), nn.BatchNorm1d(1), nil
  for text, f in pairs({
    ["reading a tensor's value"] = function(x) return x:sum() > 0 and x or -x end,
    ["reading a tensor's values"] = function(x) return tostring(x) end,
    ["a backward pass"] = function(x) return (w * x):sum():backward() end,
    ["reading a tensor's grad"] = function() return tide.optim.SGD({ w }, { lr = 1 }):step() end,
    ["replacing a tensor's data"] = function(x) w.data = x end,
    ["replacing a module's tensor"] = function(x) norm.running_mean = x end,
    ["setting requires_grad"] = function(x) return x:requires_grad_() end,
    ["seeding a generator"] = function() return tide.manual_seed(1) end,
    ["this use of a tensor"] = function(x) return (w * x):register_hook(print) end,
    ["this way of making a tensor"] = function(x) return x:untyped_storage() end,
    ["went on after an error"] = function(x) return pcall(tide.floor_divide, x:long(), 0) end,
    ["another trace"] = function(x) return trace(tide.neg, x) end,
    ["the results hold a function"] = function() return print end,
    ["out of its sight"] = function(x)
      tide.jit.op(function(a) hidden = a * 2 end)(x)
      return hidden
    end,
  }) do
    it("refuses with: " .. text, function()
      checks.fails(function() trace(f, floats(1)) end, text)
    end)
  end

  it("refuses a generator of the caller's own", function()
    local generator = tide.Generator()
    checks.fails(function() trace(function() return tide.rand(1, { generator = generator }) end) end,
      "default generator")
  end)
end)

describe("a running graph", function()
  it("names the line that made the node that fails", function()
    local function pick(x, at) return x:index_select(1, at) end
    local graph = trace(pick, floats(1, 2), tide.tensor({ 1 }))
    local place = debug.getinfo(pick, "S")
    for _, run in ipairs({ graph, tide.compile(graph) }) do
      checks.fails(function() run(floats(1, 2), tide.tensor({ 3 })) end, "1..2",
        "made at " .. place.short_src .. ":" .. place.linedefined)
    end
  end)

  it("frees each value after its last use", function()
    local x = tide.ones(1 << 18)
    local graph = trace(function(y)
      for _ = 1, 20 do
        y = y + 1
      end
      return y
    end, x)
    collectgarbage()
    tide.reset_peak_memory_stats()
    local before = tide.memory_stats().allocated
    assert.equal(21, graph(x)[1]:item())
    assert.is_true(tide.memory_stats().peak - before < 3 << 20)
  end)

  it("refuses to run if it does not lint, and follows edits", function()
    local graph = trace(function(x) return x:neg():exp() end, floats(0))
    local neg, exp = graph:find_node("tide::neg"), graph:find_node("tide::exp")
    assert.equal(1, graph(floats(0)):item())
    neg:move_after(exp)
    checks.fails(function() graph(floats(0)) end, "before it is defined")
    exp:replace_input(1, graph:inputs()[1])
    checks.near({ math.exp(1) }, graph(floats(1)))
  end)

  it("takes and gives numbers and lists, and runs fusion groups", function()
    local graph = tide.jit.parse([[
graph(%parts : Tensor[], %scale : float, %dim : int):
  %y : Tensor = tide::cat(%parts, %dim)
  %z : Tensor = prim::FusionGroup_0(%y, %scale)
  %dims : int[] = prim::ListConstruct(%dim, %dim)
  return (%z, %dims)
with prim::FusionGroup_0 = graph(%a : Tensor, %b : float):
  %c : Tensor = tide::mul(%a, %b)
  return (%c)]])
    local joined, dims = graph({ floats(1), floats(2) }, 3, 1)
    assert.same({ { 3, 6 }, { 1, 1 } }, { joined:tolist(), dims })
    checks.fails(function() graph({ floats(1) }, 3, 0) end, "count from 1")
    checks.fails(function() graph({ 1 }, 3, 1) end, "input 1")
  end)
end)

describe("a Lua op", function()
  it("runs on every call, is differentiable, and is only its function outside a trace", function()
    local seen = {}
    local scale = tide.jit.op(function(x, factor)
      seen[#seen + 1] = x:item()
      return x * factor
    end, { name = "Scale", ignore_on_export = true })
    assert.equal(3, scale(floats(1), 3):item())
    local graph = trace(function(x) return scale(x + 1, 3) end, floats(1))
    local node, x = graph:find_node("prim::LuaOp"), floats(4):requires_grad_()
    assert.same({ "Scale", "dc", { 3 }, true },
      { node:name(), node:cconv(), node:scalar_args(), node:ignore_on_export() })
    graph(x):sum():backward()
    assert.same({ { 1, 2, 5 }, { 3 } }, { seen, x.grad:tolist() })
  end)

  it("is what an autograd.Function becomes", function()
    local Flip = tide.autograd.Function({
      name = "Flip", forward = function(_, x) return x * 1 end, backward = function(_, grad) return -grad end,
    })
    local graph, x = trace(Flip, floats(0)), floats(2):requires_grad_()
    assert.equal(Flip, graph:find_node("prim::LuaOp"):autograd_function())
    graph(x):sum():backward()
    assert.same({ -1 }, x.grad:tolist())
  end)

  it("passes tables of tensors, and refuses to change anything else that it returns", function()
    local op = tide.jit.op(function(pair) return { pair[1] + pair[2] }, pair[1]:item() > 0 end)
    local graph = trace(function(a, b) return op({ a, b })[1] end, floats(1), floats(1))
    assert.equal(5, graph(floats(2), floats(3)):item())
    checks.fails(function() graph(floats(-2), floats(3)) end, "false", "when it was traced")
  end)

  it("must be given the traced tensors that it uses", function()
    for _, use in ipairs({ tide.neg, function(x) return x:item() end, trace(tide.neg, floats(1)), table.pack }) do
      checks.fails(function()
        trace(function(x) return tide.jit.op(function() return use(x) end)() end, floats(1))
      end, "pass it as an argument")
    end
  end)

  it("raises its own errors unchanged", function()
    local problem = {}
    local graph = trace(tide.jit.op(function(x) return x:item() > 0 and x or error(problem) end), floats(1))
    assert.equal(problem, select(2, pcall(graph, floats(-1))))
  end)

  it("may take apart the graph that is running it", function()
    local graph
    local wreck = tide.jit.op(function(x)
      if graph then
        graph:erase_output(1)
        graph:find_node("tide::neg"):destroy()
        assert.equal(0, #graph:outputs())
        graph = nil
        collectgarbage()
      end
      return x
    end)
    graph = trace(function(x) return wreck(x):neg() end, floats(1))
    assert.equal(-2, graph(floats(2)):item())
  end)

  it("is what a module with hooks becomes, so that they keep firing", function()
    local model, outputs, grads = nn.Sequential({ nn.Tanh(), nn.ReLU() }), {}, {}
    model[2]:register_forward_hook(function(_, _, y) outputs[#outputs + 1] = y:item() end)
    model[2]:register_full_backward_hook(function(_, _, grad_output) grads[#grads + 1] = grad_output[1]:item() end)
    local graph = trace(model, floats(-1))
    assert.same({ "tide::tanh", "prim::LuaOp" }, kinds(graph))
    graph(floats(100):requires_grad_()):mul(7):sum():backward()
    assert.same({ { 0, 1 }, { 7 } }, { outputs, grads })
  end)
end)

describe("an op that is declared to give a list, but gives a tensor", function()
  it("is refused by a trace", function()
    local ok, problem = pcall(tide.jit.trace, function(x) return x:nonzero({ as_tuple = false }) end, tide.ones(2))
    assert.is_false(ok)
    assert.matches("nonzero: a graph needs this form to give a list", problem)
  end)
end)

describe("a traced function", function()
  it("takes a state dict as any other table", function()
    local state = tide.nn.Linear(1, 1):state_dict()
    local graph = tide.jit.trace(function(s) return s.weight * 2 + s.bias end, state)
    state.weight:fill_(3)
    state.bias:fill_(1)
    assert.equal(7, graph(state):item())
  end)
end)
