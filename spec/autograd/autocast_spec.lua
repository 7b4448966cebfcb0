local checks = require("spec.support.checks")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local function mixed(f, ...)
  return tide.autocast("cpu", "bfloat16", f, ...)
end

local function wave(step, ...)
  local x = tide.empty(...)
  return (tide.arange(x:numel()) * step):sin():view(...)
end

local function bytes_kept(f)
  collectgarbage()
  local before = tide.memory_stats().allocated
  f()
  collectgarbage()
  return tide.memory_stats().allocated - before
end

describe("autocast", function()
  local x, half = wave(0.7, 4, 4), wave(0.3, 4, 4):bfloat16()

  it("gives the dtypes of PyTorch's on the CPU", function()
    local image, labels = x:view(1, 1, 4, 4), tide.tensor({ 1, 2, 3, 4 })
    local _ <close> = tide.autocast("cpu")
    for i, y in ipairs({
      x:matmul(half), x:mm(x), x:addmm(half, x), F.linear(half, x, x[1]), tide.einsum("ij,jk", x, x),
      F.conv2d(image, image), F.conv_transpose2d(image, image), F.scaled_dot_product_attention(x, half, x),
      half:softmax(1), half:sum(), half:exp(), F.layer_norm(half, { 4 }, x[1]), nn.BatchNorm1d(4)(half),
      (nn.LSTM(4, 2)(x)), half:prod({ dtype = "bfloat16" }),
    }) do
      assert.same({ i, "bfloat16" }, { i, y.dtype })
    end
    for i, y in ipairs({
      F.cross_entropy(half, labels), F.cross_entropy(half, labels, { weight = x[1]:abs() }), F.nll_loss(half, labels),
      F.mse_loss(half, half), half:prod(), tide.linalg.svdvals(half), half + x, tide.cat({ half, x }), x:mv(x[1]),
      x:clone():addmm_(x, x),
    }) do
      assert.same({ i, "float32" }, { i, y.dtype })
    end
    assert.equal("float64", x:double():mm(x:double()).dtype)
    assert.equal("int64", labels:matmul(labels).dtype)
  end)

  it("lets recurrent layers take 16-bit inputs, and the states that they gave", function()
    for _, layer in ipairs({ nn.LSTM(4, 2), nn.GRU(4, 2), nn.RNN(4, 2) }) do
      local first, state = mixed(layer, half)
      assert.is_true(tide.equal(mixed(layer, half:float()), first))
      assert.equal("bfloat16", mixed(layer, x, state).dtype)
      checks.fails(function() mixed(layer, x:double()) end, "the input is float64")
    end
    local cell = nn.LSTMCell(4, 2)
    mixed(cell, x, { mixed(cell, half) }):sum():backward()
    assert.equal("float32", cell.weight_hh.grad.dtype)
  end)

  it("takes the device of a global tensor", function()
    local whole = x:to_global(tide.placement.all(), tide.sbp.broadcast)
    assert.equal("bfloat16", tide.autocast(whole.device, tide.mm, whole, whole).dtype)
  end)

  it("gives PyTorch's loss and gradients", function()
    local w = wave(0.4, 3, 4):requires_grad_()
    local loss = mixed(function() return F.cross_entropy(F.linear(x, w), tide.tensor({ 1, 2, 3, 1 })) end)
    loss:backward()
    assert.near(2.2392595, loss:item(), 1e-6)
    assert.equal("float32", w.grad.dtype)
    assert.same({ -0.310546875, -0.1455078125, 0.08837890625, 0.28125 }, w.grad[1]:tolist())
  end)

  it("nests, and has a setting for each type of device", function()
    local _ <close> = tide.autocast("cpu", { dtype = "float16" })
    assert.equal("float32", tide.autocast("cpu", { enabled = false }, tide.mm, x, x).dtype)
    assert.equal("float16", tide.autocast("cuda", "bfloat16", tide.mm, x, x).dtype)
    assert.equal("bfloat16", mixed(tide.no_grad, tide.mm, x, x).dtype)
    assert.same({ true, false, "float16" },
      { tide.is_autocast_enabled("cpu"), tide.is_autocast_enabled(), tide.get_autocast_dtype("cpu") })
  end)

  it("lapses while its coroutine is suspended", function()
    local run = coroutine.wrap(mixed)
    run(function()
      coroutine.yield()
      coroutine.yield(x:mm(x).dtype)
    end)
    assert.equal("float32", x:mm(x).dtype)
    assert.equal("bfloat16", run())
    run()
  end)

  it("converts a weight once for a scope", function()
    local w, row = tide.ones(256, 256, { requires_grad = true }), tide.ones(1, 256, { requires_grad = true })
    local results = {}
    local function copies(options)
      return bytes_kept(function()
        local _ <close> = tide.autocast("cpu", options)
        results[#results + 1] = F.linear(F.linear(F.linear(row, w), w), w)
      end) // (2 * w:numel())
    end
    assert.equal(1, copies({}))
    assert.equal(3, copies({ cache_enabled = false }))
  end)

  it("never uses a stale weight", function()
    local w, one = nn.Parameter(tide.ones(1, 1)), tide.ones(1, 1)
    local _ <close> = tide.autocast("cpu")
    assert.equal(1, tide.no_grad(F.linear, one, w):item())
    assert.is_true(F.linear(one, w).requires_grad)
    w.data:add_(1)
    assert.equal(2, F.linear(one, w):item())
    w.data = tide.full({ 1, 1 }, 3.0)
    F.linear(one, w):backward()
    tide.optim.SGD({ w }, { lr = 0.5 }):step()
    assert.equal(2.5, F.linear(one, w):item())
    tide.no_grad(function() tide.einsum("ij->ji", w):zero_() end)
    assert.equal(2.5, F.linear(one, w):item())
    w.requires_grad = false
    assert.is_false(F.linear(one, w).requires_grad)
  end)

  it("is off in a backward pass, unless custom_bwd asks for it", function()
    local seen = {}
    local function forward(_, y)
      seen[#seen + 1] = y:mm(y).dtype
      return y * 1
    end
    local amp, leaf = tide.amp, x:clone():requires_grad_()
    for _, halves in ipairs({
      { forward = forward, backward = forward },
      { forward = amp.custom_fwd(forward), backward = amp.custom_bwd(forward) },
      { forward = amp.custom_fwd(forward, { cast_inputs = "float32" }), backward = amp.custom_bwd(forward) },
    }) do
      mixed(function() tide.autograd.Function(halves)(leaf):sum():backward() end)
    end
    assert.same({ "bfloat16", "float32", "bfloat16", "bfloat16", "float32", "float32" }, seen)
  end)

  it("means the same when compiled, traced or checkpointed", function()
    local first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    local function f(y)
      return F.mse_loss(second(first(y):tanh()), x)
    end
    local function outcome(g)
      first:zero_grad()
      local loss = mixed(function()
        first(x) -- so that its weight has been converted already
        return g(x)
      end)
      loss:backward()
      return { loss:item(), first.weight.grad:tolist() }
    end
    local expected, graph = outcome(f), mixed(tide.jit.trace, f, x)
    assert.same(expected, outcome(tide.compile(f)))
    assert.same(expected, outcome(function(y) return tide.utils.checkpoint.checkpoint(f, y) end))
    assert.same(expected, outcome(graph))
    assert.equal(expected[1], graph(x):item())
    assert.equal(f(x):item(), mixed(tide.jit.trace(f, x), x):item())
  end)

  it("covers global tensors", function()
    local global = x:to_global(tide.placement("cpu", { 0 }), tide.sbp.broadcast)
    assert.is_true(tide.equal(mixed(tide.mm, x, x), mixed(tide.mm, global, global):to_local()))
  end)

  it("refuses other devices and dtypes", function()
    assert.error_matches(function() tide.autocast("gpu") end, 'must be "cpu" or "cuda"')
    assert.error_matches(function() tide.autocast("cpu", "int8") end, 'must be "bfloat16" or "float16"')
  end)
end)

describe("set_grad_enabled", function()
  it("lasts as a statement until the enclosing mode ends, and otherwise until it is closed", function()
    coroutine.wrap(function()
      tide.set_grad_enabled(false)
      collectgarbage()
      assert.is_false(tide.is_grad_enabled())
      do
        local _ <close> = tide.set_grad_enabled(true)
        assert.is_true(tide.is_grad_enabled())
      end
      tide.no_grad(tide.set_grad_enabled, true)
      assert.is_false(tide.is_grad_enabled())
      assert.is_true(tide.set_grad_enabled(true, tide.is_grad_enabled))
    end)()
    assert.is_true(tide.is_grad_enabled())
  end)
end)
