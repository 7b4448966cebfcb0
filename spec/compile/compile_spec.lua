local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

describe("a compiled function", function()
  it("follows a branch on a value", function()
    local f = tide.compile(function(x) return x:sum():item() > 0 and 2 * x or -x end)
    assert.same({ { 2 }, { 3 } }, { f(tide.tensor({ 1 })):tolist(), f(tide.tensor({ -3 })):tolist() })
  end)

  it("stops planning what is too small to gain, and starts again when it has grown", function()
    local f = tide.compile(function(x) return (x * 2 + 1):sum() end)
    local function compiles_after(calls, size)
      for _ = 1, calls do
        assert.equal(3 * size, f(tide.ones(size)):item())
      end
      return f:stats().compiles
    end
    assert.same({ 1, 1 }, { compiles_after(150, 4), compiles_after(1, 5) })
    assert.same({ 2, 3 }, { compiles_after(1200, 40000), compiles_after(1, 5) })
  end)

  it("sees changed variables, fields and tensors, and keeps its effects", function()
    local settings, other, calls = { scale = 2 }, tide.ones(1), 0
    local f = tide.compile(function(x, label)
      calls = calls + 1
      return x * settings.scale + other + tide.full({ 1 }, calls), label, nil
    end)
    assert.equal(4, f(tide.ones(1)):item())
    settings.scale, other = 10, tide.zeros(1)
    assert.equal(12, f(tide.ones(1)):item())
    other:add_(100)
    local results = table.pack(f(tide.ones(1), "text"))
    assert.same({ 113, "text", 3, 1 }, { results[1]:item(), results[2], results.n, f:stats().compiles })
  end)

  it("takes a learning rate that changes, and slices that move, without compiling again", function()
    local w, data = nn.Parameter(tide.ones(1)), tide.ones(10)
    local optimizer = tide.optim.SGD({ w }, { lr = 0.1 })
    local step = tide.compile(function(x)
      optimizer:zero_grad();
      (w * x):sum():backward()
      optimizer:step()
    end)
    for i, case in ipairs({ { 0.1, 0.9 }, { 0.01, 0.89 }, { 0.09, 0.8 } }) do
      optimizer.param_groups[1].lr = case[1]
      step(data[{ { i + 1, i + 1 } }])
      assert.near(case[2], w:item(), 1e-6)
    end
    assert.same({ compiles = 1, reasons = { "the first call" } }, step:stats())
  end)

  it("says why it compiled again, and forgets the oldest traces", function()
    local f = tide.compile(tide.exp)
    for size = 1, 200 do
      f(tide.ones(size))
    end
    f(tide.ones(200))
    assert.equal(200, f:stats().compiles)
    f(tide.ones(1))
    assert.equal(201, f:stats().compiles)
    assert.equal("kernel 1 was exp(f32[200]), and is now exp(f32[1])", f:stats().reasons[100])
  end)

  it("gives results that later calls leave alone, and that backward goes through", function()
    local f, x = tide.compile(function(v) return (v * v):sin() end), tide.tensor({ 0.5 }, { requires_grad = true })
    local first = f(x)
    f(x * 3)
    first:backward()
    assert.near(math.sin(0.25), first:item(), 1e-6)
    assert.near(math.cos(0.25), x.grad:item(), 1e-6)
  end)

  it("keeps the value of any temporary that escapes, even on a later call", function()
    local escapes, kept = false, nil
    local f = tide.compile(function(x)
      local doubled = x * 2
      kept = escapes and doubled
      return doubled + 1
    end)
    f(tide.ones(100000))
    escapes = true
    assert.same({ 3, 2 }, { f(tide.ones(100000))[-1]:item(), kept[-1]:item() })
  end)

  it("raises a kernel's error at its own line, with nothing after it done", function()
    local w = nn.Parameter(tide.zeros(1, 3))
    local optimizer = tide.optim.SGD({ w }, { lr = 1 })
    local function step(labels)
      local loss = F.cross_entropy(w * 2, labels)
      loss:backward()
      optimizer:step()
    end
    local compiled = tide.compile(step)
    compiled(tide.tensor({ 1 }))
    local before = { w:tolist(), w.grad:tolist() }
    assert.equal(select(2, pcall(step, tide.tensor({ 4 }))), select(2, pcall(compiled, tide.tensor({ 4 }))))
    assert.same(before, { w:tolist(), w.grad:tolist() })
  end)

  it("does what came before an error", function()
    local x = tide.zeros(1)
    assert.error_matches(tide.compile(function() error(x:add_(1) and "stop") end), "stop")
    assert.equal(1, x:item())
  end)

  it("reports memory that cannot be had", function()
    local kept
    assert.error_matches(tide.compile(function()
      kept = tide.ones(2)
      return tide.zeros(1 << 45)
    end), "out of memory")
    assert.same({ 1, 1 }, kept:tolist())
  end)

  it("gives a graph that can be called, whatever views its kernels read", function()
    local views = {
      function(y) return y:transpose(1, 3) end,
      function(y) return y:view(6, 10):t() end,
      function(y) return y:narrow(2, 2, 2) end,
      function(y) return y[2][3][4] end,
      function(y) return y:select(3, 2):unsqueeze(2):expand(3, 7, 4) end,
      function(y) return y:unfold(3, 3, 1) end,
      function(y) return y:diagonal(0, 1, 3) end,
    }
    for _, view in ipairs(views) do
      for _, x in ipairs({ tide.randn(3, 4, 5), tide.randn(5, 3, 4):permute(2, 3, 1) }) do
        local function f(input)
          local y <close> = input:sin()
          local whole <close> = view == views[2] and y:contiguous() or y:detach()
          return view(whole):exp()
        end
        local compiled = tide.compile(f)
        compiled(x)
        local graph, other = compiled:graph(), tide.randn_like(x)
        graph:lint({ strict = true })
        assert.same(f(other):tolist(), select(-1, graph(other)):tolist())
      end
    end
  end)

  it("may yield, nest, and be abandoned", function()
    local inner = tide.compile(function(x) return x * 3 end)
    local outer = tide.compile(function(x) return inner(x + coroutine.yield(x * 2)) end)
    local resume, x = coroutine.wrap(function(v) return outer(v) end), tide.ones(1)
    local doubled = resume(x)
    x:add_(10)
    assert.same({ 2, 39 }, { doubled:item(), resume(doubled):item() })
    local pending = coroutine.wrap(function() tide.compile(function() coroutine.yield(x * 2) end)() end)()
    collectgarbage()
    collectgarbage()
    assert.equal(22, pending:item())
  end)

  it("ends a runaway recursion promptly, as modes do", function()
    for _, wrap in ipairs({
      tide.compile,
      function(f) return function(x) return tide.autocast("cpu", f, x) end end,
      function(f) return function(x) return tide.no_grad(f, x) end end,
    }) do
      local recurse
      recurse = wrap(function(x) return recurse(x + 1) end)
      assert.error_matches(function() recurse(tide.ones(1)) end, "nested more than 2000 deep")
    end
    assert.same({ true, false }, { tide.is_grad_enabled(), tide.is_autocast_enabled("cpu") })
  end)

  it("lets hooks, custom gradients, files and storages see real values", function()
    local seen, path = {}, os.tmpname()
    finally(function() os.remove(path) end)
    local Triple = tide.autograd.Function({
      forward = function(_, x) return x * 3 end,
      backward = function(_, grad) return grad * 3 end,
    })
    local relu, x = nn.ReLU(), tide.ones(1, { requires_grad = true })
    relu:register_forward_hook(function(_, _, y) seen[#seen + 1] = y:item() end)
    relu:register_full_backward_hook(function(_, _, grads) seen[#seen + 1] = grads[1]:item() end)
    local f = tide.compile(function()
      Triple(relu(x * 2)):backward()
      tide.save({ y = x.grad * 2 }, path)
    end)
    f()
    f()
    assert.same({ { 2, 3, 2, 3 }, 24 }, { seen, tide.load(path).y:item() })
  end)

  it("stores no temporary of a chain, and reclaims those that it drops", function()
    local x = tide.ones(1000000)
    local function peak_of(f)
      f()
      collectgarbage()
      tide.reset_peak_memory_stats()
      local before = tide.memory_stats().allocated
      f()
      return tide.memory_stats().peak - before
    end
    assert.is_true(peak_of(tide.compile(function() return ((x * 2 + 1):tanh() * x):sum() end)) < 1e6)
    assert.is_true(peak_of(tide.compile(function()
      local y = x
      for _ = 1, 100 do
        y = y:flip(1) + 1
      end
      return y:nonzero()
    end)) < 1.7e8)
  end)

  it("refuses what cannot be called", function()
    assert.error_matches(function() tide.compile(tide.ones(1)) end, "a function or a module, but got f32%[1%]")
  end)
end)

describe("a compiled module", function()
  local function network()
    tide.manual_seed(3)
    return nn.Sequential({
      nn.Conv2d(3, 20, 3, { padding = 1 }), nn.BatchNorm2d(20), nn.ReLU({ inplace = true }), nn.MaxPool2d(2),
      nn.Conv2d(20, 17, 3, { bias = false }), nn.BatchNorm2d(17), nn.GELU(), nn.Dropout(),
      nn.Flatten(), nn.Linear(17 * 16, 70), nn.ReLU(), nn.Linear(70, 4),
    })
  end

  it("trains to the very same weights", function()
    local function train(compile)
      local model = network()
      local optimizer = tide.optim.AdamW(model:parameters())
      local step = compile(function(x, labels)
        optimizer:zero_grad()
        F.cross_entropy(model(x), labels):backward()
        nn.utils.clip_grad_norm_(model:parameters(), 1)
        optimizer:step()
      end)
      for _ = 1, 4 do
        step(tide.randn(16, 3, 12, 12), tide.randint(1, 5, { 16 }))
      end
      local bytes = {}
      for name, x in pairs(model:state_dict()) do
        bytes[name] = x:tobytes()
      end
      return bytes
    end
    assert.same(train(function(f) return f end), train(tide.compile))
  end)

  it("never infers with stale weights or statistics", function()
    local _ <close> = tide.no_grad()
    local model, x = network(), tide.randn(2, 3, 12, 12)
    local compiled = tide.compile(model)
    assert.equal(compiled, compiled:eval())
    for _, change in ipairs({
      function() end,
      function() model[1].weight:mul_(2) end,
      function() model[2].running_mean[3] = 1 end,
      function() model[6].weight.data = tide.rand(17) end,
      function() model[5].weight.data:neg_() end,
      function() model[10].weight:add_(0.01) end,
      function() model[2].eps = 0.5 end,
      function()
        model:train()(x)
        model:eval()
      end,
      function() model:load_state_dict(network():state_dict()) end,
    }) do
      change()
      for _ = 1, 3 do
        assert.is_true(tide.allclose(model(x), compiled(x), 1e-4, 1e-5))
      end
    end
  end)

  it("gives eager's bits from packed weights and epilogues, at any size", function()
    local _ <close> = tide.no_grad()
    for _, case in ipairs({
      { nn.Linear(300, 530), { 7, 300 }, { 2, 450, 300 } },
      { nn.Conv2d(32, 70, 3, { padding = 1 }), { 1, 32, 8, 8 }, { 3, 32, 30, 30 }, { 1, 32, 1, 1 } },
      { nn.Conv2d(80, 20, 3), { 1, 80, 22, 22 } },
      { nn.Conv2d(6, 40, 5, { stride = 2, padding = 3, groups = 2 }), { 2, 6, 19, 23 } },
      { nn.Conv1d(20, 20, 3, { groups = 20 }), { 2, 20, 50 } },
      { nn.Conv2d(32, 2, 1), { 2, 32, 9, 9 } },
      { nn.AvgPool2d(2), { 2, 20, 70, 70 } },
      { nn.BatchNorm1d(33), { 300, 33 }, { 4, 33, 900 } },
    }) do
      local function f(x, other) return (case[1](x) * 2 + other):tanh_() end
      local compiled = tide.compile(f)
      for i = 2, #case do
        local x = tide.randn(case[i])
        x = x.ndim == 4 and x:contiguous({ memory_format = "channels_last" }) or x
        local other = tide.randn_like(case[1](x))
        for _ = 1, 3 do
          assert.is_true(f(x, other):equal(compiled(x, other)), tostring(case[1]))
        end
      end
    end
  end)

  it("shows its plan as a graph", function()
    local _ <close> = tide.no_grad()
    local conv, norm = nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2):eval()
    local f = tide.compile(function(x)
      local _ <close> = x:cos()
      local a <close> = conv(x)
      local b <close> = norm(a)
      local c <close> = x:sin()
      local d <close> = x:sin()
      return b:relu(), c:matmul(d)
    end)
    f(tide.ones(1, 1, 3, 3))
    local function kinds(graph)
      local list = {}
      for _, node in ipairs(graph:nodes()) do
        list[#list + 1] = node:kind() == "prim::FusionGroup" and kinds(node:g("Subgraph")) or
          node:kind():match("tide::(.*)")
      end
      return list
    end
    f:graph():lint()
    assert.same({ { "_convolution", "_batch_norm", "relu" }, "sin", "_product" }, kinds(f:graph()))
  end)

  it("passes on its length, its children and fields of any name", function()
    local model = nn.Sequential({ nn.ReLU(), nn.Tanh() })
    local compiled, children = tide.compile(model), {}
    for key, child in pairs(compiled) do
      children[key] = child
    end
    assert.same({ 2, true, true }, { #compiled, children[1] == model[1], children[2] == model[2] })
    for _, name in ipairs({ "target", "compiler", "compiles", "reasons" }) do
      compiled[name] = name
      assert.same({ name, name }, { model[name], compiled[name] })
    end
    assert.equal(0, compiled(tide.tensor(-1.0)):item())
  end)

  it("is named in an error where a module is needed", function()
    local compiled = tide.compile(nn.ReLU())
    assert.error_matches(function() nn.Sequential({ compiled }) end, "not a result of tide.compile\n.*its compile%(%)")
    assert.error_matches(function() tide.summary(compiled, tide.ones(1)) end, "not a result of tide.compile")
  end)

  it("cannot hide its parameters inside another module", function()
    local outer = nn.Module()
    outer.inner = tide.compile(nn.Linear(1, 1))
    assert.error_matches(function() outer:parameters() end, "inner")
    outer.inner = nn.Linear(1, 1):compile()
    outer.inner(tide.ones(1)):backward()
    assert.same({ 2, 1 }, { #outer:parameters(), outer.inner.bias.grad:item() })
    assert.equal(1, outer.inner.forward:stats().compiles)
  end)
end)
