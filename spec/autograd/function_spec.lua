local tide = require("tide")
local autograd, nn = tide.autograd, tide.nn

local function leaf(values)
  return tide.tensor(values, { dtype = "float64", requires_grad = true })
end

local Power = autograd.Function({
  name = "Power",
  forward = function(ctx, x, n)
    assert(not tide.is_grad_enabled())
    ctx:save_for_backward(x)
    ctx.n = n
    return x ^ n
  end,
  backward = function(ctx, grad)
    return grad * ctx.n * ctx.saved_tensors[1] ^ (ctx.n - 1), nil
  end,
})

local function identity_with(backward)
  return autograd.Function({ name = "Odd", forward = function(_, x) return x end, backward = backward })
end

describe("autograd.Function", function()
  it("uses the gradient that it was given", function()
    local x = leaf({ 1, 2 })
    local y = Power(x, 3)
    y:sum():backward()
    assert.same({ { 1, 8 }, { 3, 12 }, "Power" }, { y:tolist(), x.grad:tolist(), y.grad_fn })
    assert.is_false(tide.no_grad(Power.apply, x, 3).requires_grad)
  end)

  it("can be differentiated again, through saved arguments and saved results", function()
    local Exp = autograd.Function({
      forward = function(ctx, x)
        local y = x:exp()
        ctx:save_for_backward(y)
        return y
      end,
      backward = function(ctx, grad) return grad * ctx.saved_tensors[1] end,
    })
    assert.near(math.exp(2), tide.grad(tide.grad(Exp))(tide.tensor(2.0)):item(), 1e-5)
    assert.equal(12, tide.grad(tide.grad(function(x) return Power(x, 3) end))(tide.tensor(2.0)):item())
  end)

  it("fills in zeros for unused results, unless told not to", function()
    for _, materializes in ipairs({ true, false }) do
      local seen
      local Split = autograd.Function({
        forward = function(ctx, x)
          local constant = x * 4
          ctx:set_materialize_grads(materializes)
          ctx:mark_non_differentiable(constant)
          return x * 2, x * 3, constant, "text"
        end,
        backward = function(ctx, a, b, _, text)
          seen = { b and b:tolist(), ctx.needs_input_grad, text }
          return a * 2
        end,
      })
      local first, _, constant, text = Split(leaf({ 1 }), tide.ones(1))
      first:backward()
      assert.same({ false, "text" }, { constant.requires_grad, text })
      assert.same({ materializes and { 0 } or nil, { true, false } }, seen)
    end
  end)

  it("is not bypassed when it returns its argument and that is then written to", function()
    local x = leaf({ 1, 2 })
    local y = identity_with(function(_, grad) return -grad end)(x * 1)
    y[1]:mul_(5)
    y:sum():backward()
    assert.same({ -5, -1 }, x.grad:tolist())
  end)

  it("notices an argument that it changes in place, also through a view", function()
    local Triple = autograd.Function({
      forward = function(_, x) return x:mul_(3) end,
      backward = function(_, grad) return grad * 3 end,
    })
    local x = leaf({ 1, 2 })
    local y = x * 1
    Triple(y[2])
    y:sum():backward()
    assert.same({ { 1, 6 }, { 1, 3 } }, { y:tolist(), x.grad:tolist() })
  end)

  it("checks that saved tensors are unchanged, and frees them", function()
    local x = leaf({ 2 }) * 1
    local y = Power(x, 2)
    y:backward({ retain_graph = true })
    x:add_(1)
    assert.error_matches(function() y:backward() end, "Power's gradient: .*changed in place")
    y = Power(x, 2)
    y:backward()
    assert.error_matches(function() y:backward() end, "retain_graph")
  end)

  it("says what is wrong with the gradients that it returned", function()
    for message, backward in pairs({
      ["Odd: backward returned 0 values, but argument 1 needs"] = function() end,
      ["Odd: backward returned 1 as value 1"] = function() return 1 end,
      ["f64%[2%] as value 2"] = function(_, grad) return grad, grad end,
      ["f32%[3%] does not fit argument 1, which is f64%[2%]"] = function() return tide.ones(3) end,
    }) do
      assert.error_matches(function() identity_with(backward)(leaf({ 1, 2 })):sum():backward() end, message)
    end
  end)
end)

describe("gradcheck", function()
  it("passes right gradients and leaves the inputs as they were", function()
    local a, b = leaf({ { 1, 2 }, { 3, 4 } }):t():detach():requires_grad_(), leaf({ 0.5, -1 })
    local function f(x, y, n) return Power(x, n):matmul(y), y:sin() end
    assert.is_true(autograd.gradcheck(f, { a, b, 2 }))
    assert.is_true(autograd.gradgradcheck(f, { a, b, 2 }))
    assert.same({ { { 1, 3 }, { 2, 4 } } }, { a:tolist(), a.grad })
  end)

  it("names a wrong derivative", function()
    local wrong = identity_with(function(_, grad) return grad * tide.tensor({ 1, 2 }) end)
    assert.error_matches(function() autograd.gradcheck(wrong, leaf({ 1, 2 })) end,
      "element 2 of the results by element 2 of input 1 is 2\n  finite differences give 1")
    assert.is_false(autograd.gradcheck(wrong, leaf({ 1, 2 }), { raise_exception = false }))
    assert.is_false(autograd.gradgradcheck(identity_with(function(_, grad) return grad:detach() end), leaf({ 1 }),
      { raise_exception = false }))
  end)
end)

describe("checkpoint", function()
  local checkpoint = tide.utils.checkpoint.checkpoint

  local function train(call)
    tide.manual_seed(1)
    local model = nn.Sequential({ nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Tanh(), nn.Linear(4, 2) })
    local hook_calls = 0
    model[1].weight:register_hook(function() hook_calls = hook_calls + 1 end)
    call(model, tide.randn(5, 3)):square():sum():backward()
    local results = { hook_calls, tide.rand(1):item(), model[2].running_mean:tolist() }
    for name, parameter in model:named_parameters() do
      results[name] = parameter.grad:tolist()
    end
    return results
  end

  it("changes no gradient, random draw, running statistic or count of hook calls", function()
    local expected = train(function(model, x) return model(x) end)
    assert.same(expected, train(checkpoint))
    assert.same(expected, train(function(model, x) return checkpoint(checkpoint, model, x) end))
    assert.same(expected, train(function(model, x) return tide.utils.checkpoint.checkpoint_sequential(model, 2, x) end))
  end)

  it("moves an InstanceNorm's running statistics once", function()
    local norm = nn.InstanceNorm1d(1, { track_running_stats = true })
    checkpoint(norm, tide.tensor({ { { 1.0, 3 } } }, { requires_grad = true })):sum():backward()
    assert.near(0.2, norm.running_mean:item(), 1e-6)
  end)

  it("reaches what the function closes over, and tensors in tables, to the second derivative", function()
    local function f(x, w)
      local outer = x * w
      return checkpoint(function(args) return { y = (args.x * outer):sin() + w } end, { x = x }).y
    end
    assert.is_true(autograd.gradcheck(f, { leaf({ 0.3, 1 }), leaf({ 2, -1 }) }))
    assert.is_true(autograd.gradgradcheck(f, { leaf({ 0.3, 1 }), leaf({ 2, -1 }) }))
  end)

  it("keeps no intermediate value", function()
    local x = tide.ones(100000, { requires_grad = true })
    local function allocated()
      collectgarbage()
      return tide.memory_stats().allocated
    end
    local before, y = allocated(), checkpoint(function(v) return v:sin():sin():sin():sin():sum() end, x)
    assert.is_true(allocated() - before < 400000 and y.requires_grad)
  end)

  it("refuses a function that changes its argument", function()
    assert.error_matches(function() checkpoint(tide.relu_, leaf({ 1 }) * 1) end, "changed in place")
  end)

  it("keeps PyTorch's own keywords from the function", function()
    local x = leaf({ { 1, 2 } })
    checkpoint(tide.square, x, { use_reentrant = false }):sum():backward()
    assert.same({ { 2, 4 } }, x.grad:tolist())
    assert.same({ 3 }, checkpoint(tide.sum, x, { dim = 2, preserve_rng_state = true }):tolist())
  end)
end)
