local checks = require("spec.support.checks")
local tide = require("tide")

local function leaf(values) return tide.tensor(values, { dtype = "float32", requires_grad = true }) end

local function bytes_taken_by_backward(root)
  tide.reset_peak_memory_stats()
  local before = tide.memory_stats().allocated
  root:backward()
  return tide.memory_stats().peak - before
end

describe("backward", function()
  it("adds up every path, and every pass", function()
    local x = leaf({ 1, 2 })
    local y = x * 3
    tide.sum(y * y + y):backward()
    assert.same({ 21, 39 }, x.grad:tolist())
    x:sum():backward()
    assert.same({ 22, 40 }, x.grad:tolist())
    x.grad = nil
    assert.is_nil(x.grad)
  end)

  it("undoes broadcasting and promotion", function()
    local x = leaf({ { 1 }, { 2 } })
    tide.sum(x * tide.tensor({ 1, 2, 3 }, { dtype = "float64" })):backward()
    assert.same({ "float32", { { 6 }, { 6 } } }, { x.grad.dtype, x.grad:tolist() })
  end)

  it("gives each leaf a gradient of its own, in the leaf's layout", function()
    local a, b, seed = tide.zeros(2, 2).T:requires_grad_(), tide.zeros(2, 2):requires_grad_(), tide.ones(2, 2)
    a:add(b):backward(seed)
    a.grad:mul_(2)
    b.grad:mul_(3)
    assert.same({ 8, 12, 4 }, { a.grad:sum():item(), b.grad:sum():item(), seed:sum():item() })
    assert.same({ 1, 2 }, a.grad:stride())
  end)

  it("keeps an intermediate's gradient only when asked", function()
    local x = leaf({ 1 })
    local kept = x * 2
    local other = kept * 3
    kept:retain_grad()
    other:sum():backward()
    assert.same({ 3 }, kept.grad:tolist())
    assert.is_nil(other.grad)
    assert.same({ true, false }, { x.is_leaf, kept.is_leaf })
  end)

  it("does the same whether or not a leaf has been collected", function()
    local calls = 0
    local Counted = tide.autograd.Function({
      forward = function(_, x) return x * 1 end,
      backward = function(_, grad)
        calls = calls + 1
        return grad
      end,
    })
    local y = Counted(leaf(2) * 1):exp()
    collectgarbage()
    y:backward()
    assert.equal(1, calls)
    checks.fails(function() y:backward() end, "exp's gradient", "retain_graph")
  end)

  it("frees saved tensors unless the graph is retained", function()
    local x = leaf(2)
    local y = x:exp()
    y:backward({ retain_graph = true })
    y:backward()
    checks.near(2 * math.exp(2), x.grad)
    checks.fails(function() y:backward() end, "exp's gradient", "retain_graph")
  end)

  it("notices a saved tensor that has changed, through any view", function()
    local x, factor = leaf({ 1, 2 }), tide.ones(2)
    local y = (x * factor):sum()
    factor:detach()[1]:add_(1)
    checks.fails(function() y:backward() end, "mul's gradient", "f32[2]", "changed in place")
  end)

  it("does not mind a change to a tensor that no gradient reads", function()
    local x = leaf({ 1 })
    local h = x + 1
    local y = h * 2
    h:zero_()
    y:sum():backward()
    assert.same({ 2 }, x.grad:tolist())
  end)

  it("explains what it needs", function()
    checks.fails(function() leaf({ 1, 2 }):exp():backward() end, "f32[2]", "needs a gradient")
    checks.fails(function() leaf({ 1, 2 }):backward(tide.ones(3)) end, "f32[3]", "f32[2]")
    checks.fails(function() tide.ones(1):backward() end, "does not require a gradient")
    checks.fails(function() leaf({ 1 }).grad = tide.ones(2) end, "f32[2]", "f32[1]")
    checks.fails(function() leaf(1):exp().requires_grad = false end, "detach")
  end)

  it("walks, and frees, a tape too long for the C stack", function()
    local x = leaf(0)
    local y = x
    for _ = 1, 200000 do y = y + x end
    y:backward()
    assert.equal(200001, x.grad:item())
    local _ <close> = y
  end)

  it("does so through a long chain of views, and of writes to them", function()
    local x = leaf({ 1, 2 })
    local base = x * 1
    local view = base
    for _ = 1, 20000 do view = view:view(2):add_(1) end
    base:sum():backward()
    assert.same({ { 20001, 20002 }, { 1, 1 } }, { base:tolist(), x.grad:tolist() })
  end)
end)

describe("autograd.grad", function()
  it("returns gradients and stores none", function()
    local x, w = leaf({ 1, 2 }), leaf({ 3, 4 })
    local h = x * w
    local grads = tide.autograd.grad((h * h):sum(), { h, x })
    assert.same({ 2, { 6, 16 }, { 18, 64 } }, { grads.n, grads[1]:tolist(), grads[2]:tolist() })
    assert.is_nil(x.grad)
    assert.is_nil(w.grad)
  end)

  it("gives nil for an unused input only if allowed", function()
    local x, unused = leaf(1), leaf({ 1 })
    checks.fails(function() tide.autograd.grad(x * 2, { unused, x }) end, "input 1", "allow_unused")
    local grads = tide.autograd.grad(x * 2, { unused, x }, { allow_unused = true })
    assert.same({ 2, nil, 2 }, { grads.n, grads[1], grads[2]:item() })
  end)

  it("differentiates its own results with create_graph", function()
    local x = leaf(2)
    local slope = tide.autograd.grad(x ^ 4, x, { create_graph = true })[1]
    slope:backward()
    assert.same({ 32, 48 }, { slope:item(), x.grad:item() })
  end)

  it("joins the gradients of a split in any order, and adds those of slices that only look like one", function()
    for expected, cuts in pairs({
      [{ 2, 3, 3, 1 }] = { { 4, 4 }, { 1, 1 }, { 2, 3 } },
      [{ 1, 3, 2, 0 }] = { { 1, 2 }, { 2, 3 } },
      [{ 1, 0, 3, 2 }] = { { 1, 3, 2 }, { 3, 4 } },
      [{ 4, 4, 5, 5 }] = { { 1, 2 }, { 3, 4 }, { 1, 4 } },
    }) do
      for _, create_graph in ipairs({ false, true }) do
        local x, total = leaf({ 0, 0, 0, 0 }), 0
        for weight, cut in ipairs(cuts) do total = total + weight * x[{ cut }]:sum() end
        assert.same(expected, tide.autograd.grad(total, x, { create_graph = create_graph })[1]:tolist())
      end
    end
  end)

  it("records the gradients of slices that overlap, repeat, skip and cross", function()
    local x = leaf({ { 1, 2, 3 }, { 4, 5, 6 } })
    local pieces = { x[1], x:narrow(2, 1, 2), x:narrow(2, 2, 2), x[{ {}, { 1, 3, 2 } }], x[{ 2, 3 }], x[2], x[2] }
    local total = 0
    for _, piece in ipairs(pieces) do total = total + (piece ^ 3):sum() end
    local slope = tide.autograd.grad(total, x, { create_graph = true })[1]
    slope:sum():backward()
    assert.same({ { 9, 36, 81 }, { 192, 300, 540 } }, slope:tolist())
    assert.same({ { 18, 36, 54 }, { 96, 120, 180 } }, x.grad:tolist())
  end)

  it("records the gradient of a tensor that was taken apart with work that grows as its size does", function()
    local x = tide.ones(300, 1000, { requires_grad = true })
    local total = tide.stack(x:unbind()):square():sum()
    local slope
    local report = tide.profiler.profile(function()
      slope = tide.autograd.grad(total, x, { create_graph = true })[1]
    end)
    local bytes = 0
    for _, event in ipairs(report.events) do bytes = bytes + event.bytes end
    assert.equal(2 * x:numel(), slope:sum():item())
    assert.is_true(bytes < 20 * 4 * x:numel())
  end)
end)

describe("tide.grad", function()
  it("nests to any order", function()
    checks.near(0.25, tide.grad(tide.grad(tide.nn.functional.softplus))(tide.tensor(0.0)))
    checks.near(-math.cos(1), tide.grad(tide.grad(tide.grad(tide.sin)))(tide.tensor(1.0)))
    assert.equal(0, tide.grad(tide.grad(function(x) return 3 * x end))(tide.tensor(1.0)):item())
  end)

  it("keeps an inner variable apart from an outer one", function()
    local function outer(x)
      return x * tide.grad(function(y) return x * y end)(tide.tensor(1.0)) + tide.grad(function(y) return x + y end)(x)
    end
    assert.equal(6, tide.grad(outer)(tide.tensor(3.0)):item())
  end)
end)

describe("taking a tensor apart", function()
  it("adds each piece's gradient in its place, whatever else arrives", function()
    local x = leaf({ { 1, 2 }, { 3, 4 }, { 5, 6 } })
    local y, seed = x * 1, tide.ones(3, 2)
    local rows, columns = y:unbind(), y:chunk(2, 2)
    tide.autograd.backward({ rows[1]:sum() * 2 + rows[3]:square():sum() + columns[2]:sum() + y[1][2], y },
      { tide.ones({}), seed })
    assert.same({ { 3, 5 }, { 1, 2 }, { 11, 14 } }, x.grad:tolist())
    assert.same({ { 1, 1 }, { 1, 1 }, { 1, 1 } }, seed:tolist())
  end)

  it("needs no second tensor of the whole size", function()
    local x = tide.zeros(16, 1 << 16, { requires_grad = true })
    local total = x[1]:sum() + x[2]:sum() + x[{ { 1, 16 }, 3 }]:sum()
    assert.is_true(bytes_taken_by_backward(total) < 1.5 * 4 * x:numel())
  end)
end)

describe("an activation's gradient", function()
  it("overwrites none that somebody else can see", function()
    local x = tide.tensor({ -1.0, 2 }, { requires_grad = true })
    local seed, seen = tide.tensor({ 3.0, 3 }), nil
    x:relu():backward(seed)
    assert.same({ 3, 3 }, seed:tolist())

    local y = x:relu()
    assert.same({ 3, 3 }, tide.autograd.grad({ (y * 3):sum() }, { y, x })[1]:tolist())

    y = x:relu()
    y:retain_grad()
    y:register_hook(function(grad) seen = grad end)
    y:mul(3):sum():backward()
    assert.same({ { 3, 3 }, { 3, 3 } }, { y.grad:tolist(), seen:tolist() })

    assert.same({ 3, 6 }, tide.autograd.grad({ ((x:relu() + x) * 3):sum() }, { x })[1]:tolist())
  end)

  it("otherwise takes its place", function()
    local x = tide.ones(1 << 18, { requires_grad = true })
    local total = (x:relu() * 2):sum()
    collectgarbage()
    assert.is_true(bytes_taken_by_backward(total) < 1.5 * 4 * x:numel())
  end)
end)

describe("clamp", function()
  it("gives a tie to a number that bounds, and shares it with a tensor", function()
    local x, low = leaf({ 0, 0.5, 1 }), leaf({ 0 })
    assert.same({ 0, 1, 0 }, tide.autograd.grad(x:clamp(0, 1):sum(), x)[1]:tolist())
    local grads = tide.autograd.grad(x:clamp(low):sum(), { x, low })
    assert.same({ { 0.5, 1, 1 }, { 0.5 } }, { grads[1]:tolist(), grads[2]:tolist() })
  end)
end)
