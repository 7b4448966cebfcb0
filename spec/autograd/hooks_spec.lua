local tide = require("tide")
local nn = tide.nn

local function leaf(values)
  return tide.tensor(values, { dtype = "float64", requires_grad = true })
end

describe("a tensor's hook", function()
  it("sees the whole gradient once, and may replace it", function()
    local x, seen = leaf({ 1, 2 }), {}
    local y = x * 2
    y:register_hook(function(grad) seen[#seen + 1] = grad:tolist() end)
    y:register_hook(function(grad) return grad * 10 end)
    y:register_hook(function(grad) return grad + 1 end);
    (y * 3 + y):sum():backward()
    assert.same({ { 4, 4 } }, seen)
    assert.same({ 82, 82 }, x.grad:tolist())
  end)

  it("cannot move the gradient to another device", function()
    local x = leaf({ 1, 2 })
    x:register_hook(function(grad) return grad:to_global(tide.placement("cpu", { 0 }), tide.sbp.broadcast) end)
    assert.error_matches(function() x:sum():backward() end, "replaced a gradient on cpu by one on cpu[0]", 1, true)
  end)

  it("is collected after its tensor, without waiting for another pass", function()
    local held = setmetatable({}, { __mode = "k" })
    do
      local captured = {}
      held[captured] = true
      leaf({ 1 }):register_hook(function() captured.was_called = true end)
    end
    for _ = 1, 3 do
      collectgarbage()
    end
    assert.is_nil(next(held))
  end)

  it("stays on a leaf until it is removed, which it may do itself", function()
    local x, calls, handle = leaf({ 1 }), 0, nil
    handle = x:register_hook(function()
      calls = calls + 1
      return calls == 2 and handle:remove() or nil
    end)
    for _ = 1, 3 do
      x:sum():backward()
    end
    assert.equal(2, calls)
  end)

  it("outlives the handle of its tensor", function()
    local x, seen = leaf({ 3 }), nil
    local loss
    do
      local y <close> = x * 2
      y:register_hook(function(grad) seen = grad:item() end)
      loss = y * y
    end
    collectgarbage()
    loss:backward()
    assert.equal(12, seen)
  end)

  it("sees the gradient of the value from before a write", function()
    local y, seen = leaf({ 1, -1 }) * 1, nil
    y:register_hook(function(grad) seen = grad:tolist() end)
    y:relu_():sum():backward()
    assert.same({ 1, 0 }, seen)
  end)

  it("is collected once backward has passed it, or its tape has gone", function()
    local weak = setmetatable({}, { __mode = "v" })
    local function hooked(key)
      local y, witness = leaf({ 1 }) * 2, {}
      weak[key] = witness
      y:register_hook(function() witness.called = true end)
      return y
    end
    hooked("dropped")
    local kept = hooked("passed")
    collectgarbage()
    kept:backward()
    collectgarbage()
    assert.same({}, weak)
  end)

  local function collect_fully()
    for _ = 1, 4 do collectgarbage() end
  end

  it("is collected with its tensor or module, though it refers to them", function()
    local weak = setmetatable({}, { __mode = "k" })
    local function hook(x, owner)
      weak[x] = true
      x:register_hook(function(grad) return owner and grad * x end)
      return x
    end
    local function use()
      local layer = nn.Linear(2, 2)
      hook(layer.weight, layer)
      hook(leaf({ 1 }) * 2, true)
      layer(hook(tide.ones(2, { requires_grad = true }), true)):sum():backward()
    end
    use()
    collect_fully()
    assert.is_nil(next(weak))
  end)

  it("lasts, with all that it refers to, while anything can reach its tensor", function()
    local users = {
      tape = function(x)
        local y = x * 1
        return function() return y end
      end,
      alias = function(x)
        local same = x:contiguous()
        return function() return same end
      end,
      module = function(x)
        local layer = nn.Linear(1, 1, { bias = false })
        layer.weight = x
        return function() return layer.weight end
      end,
      graph = function(x)
        local layer = nn.Linear(1, 1, { bias = false })
        layer.weight = x
        local graph = tide.jit.trace(layer, tide.ones(1))
        layer.weight = nil
        return function() return graph(tide.ones(1)) end
      end,
    }
    for name, use in pairs(users) do
      local seen
      local function prepare()
        local x, factor = nn.Parameter(tide.full({ 1, 1 }, 3.0)), tide.tensor(5.0)
        x:register_hook(function(grad) seen = (grad * x * factor):item() end)
        collect_fully()
        return use(x)
      end
      local output = prepare()
      collect_fully()
      output():sum():backward()
      assert.equal(15, seen, name)
    end
  end)

  it("passes its own error on, and leaves gradients usable", function()
    local x, token = leaf({ 1 }), {}
    local handle = x:register_hook(function() error(token) end)
    assert.equal(token, select(2, pcall(x.backward, x * 2)))
    assert.is_true(tide.is_grad_enabled())
    handle:remove();
    (x * 2):backward()
    assert.equal(2, x.grad:item())
  end)

  it("cannot yield, but may run a pass of its own", function()
    local x, w = leaf({ 1 }), leaf({ 5 })
    local y = x * 2
    y:register_hook(coroutine.yield)
    assert.error_matches(coroutine.wrap(function() y:backward() end), "yield")
    x:register_hook(function() tide.enable_grad(function() (w * w):backward() end) end);
    (x * 3):backward()
    assert.same({ 3, 10 }, { x.grad:item(), w.grad:item() })
  end)

  it("gives an error, not a crash, when passes nest for ever", function()
    local x = leaf({ 1 })
    local handle <close> = x:register_hook(function() x:backward() end) -- luacheck: no unused
    assert.error_matches(function() x:backward() end, "stack overflow")
  end)

  it("is refused where it could never run, and so is a gradient that does not fit", function()
    assert.error_matches(function() tide.ones(2):register_hook(print) end, "f32%[2%] does not require a gradient")
    for result, message in pairs({ [tide.ones(3)] = "f64%[1%] by f32%[3%]", [1] = "or nothing, not 1" }) do
      local x = leaf({ 1 })
      x:register_hook(function() return result end)
      assert.error_matches(function() x:backward() end, message)
    end
  end)
end)

describe("a module's backward hook", function()
  it("leaves the gradient that the input of an in-place layer retains", function()
    local relu, y = nn.ReLU(true), leaf({ 1, -1 }) * 2
    relu:register_full_backward_hook(function() end)
    y:retain_grad()
    relu(y):mul(3):sum():backward()
    assert.same({ 3, 3 }, y.grad:tolist())
  end)

  local function doubler()
    local linear = nn.Linear(1, 1):double()
    nn.init.constant_(linear.weight, 2)
    nn.init.zeros_(linear.bias)
    return linear
  end

  local function watch(module, register)
    local seen = {}
    local function lists(grads)
      local result = { n = grads.n }
      for i = 1, grads.n do
        result[i] = grads[i] and grads[i]:tolist()
      end
      return result
    end
    module[register or "register_full_backward_hook"](module, function(self, grad_input, grad_output)
      assert.equal(module, self)
      seen[#seen + 1] = { lists(grad_input), lists(grad_output) }
    end)
    return seen
  end

  for _, register in ipairs({ "register_full_backward_hook", "register_backward_hook" }) do
    it("sees through a later in-place ReLU: " .. register, function()
      local model, x = nn.Sequential({ doubler(), nn.ReLU({ inplace = true }) }), leaf({ { 1 }, { -1 } })
      local on_linear, on_relu = watch(model[1], register), watch(model[2], register)
      model(x):sum():backward()
      assert.same({ { { { { 2 }, { 0 } }, n = 1 }, { { { 1 }, { 0 } }, n = 1 } } }, on_linear)
      assert.same({ { { { { 1 }, { 0 } }, n = 1 }, { { { 1 }, { 1 } }, n = 1 } } }, on_relu)
      assert.same({ { { 2 }, { 0 } }, { { 1 } } }, { x.grad:tolist(), model[1].weight.grad:tolist() })
    end)
  end

  it("sees through a write to a part of the result", function()
    local linear = doubler()
    local seen, y = watch(linear), linear(leaf({ { 1 }, { 2 } }))
    y[1]:mul_(5)
    y:sum():backward()
    assert.same({ { 5 }, { 1 } }, seen[1][2][1])
  end)

  it("has a slot for each argument and result, and sees only its own call's share", function()
    local Pair = nn.Module:extend("Pair")
    function Pair.forward(_, a, scale, b) return a * scale, "text", a * b end

    local pair, a = Pair(), leaf({ 3 })
    local seen = watch(pair)
    local first, _, second = pair(a, 2, tide.tensor({ 7.0 }));
    (first + second * 10 + a * 1000):backward()
    assert.same({ { { { 72 }, n = 3 }, { { 1 }, nil, { 10 }, n = 3 } } }, seen)
    assert.equal(1072, a.grad:item())
  end)

  it("fires, with nil, when no argument needs a gradient", function()
    local linear = doubler()
    local seen = watch(linear)
    linear(tide.ones(1, 1):double()):backward()
    assert.same({ { { n = 1 }, { { { 1 } }, n = 1 } } }, seen)
  end)

  it("may replace the gradients, before and after", function()
    local linear, x = doubler(), leaf({ { 1 } })
    linear:register_full_backward_pre_hook(function(_, grads) return { grads[1] * 3 } end)
    linear:register_full_backward_hook(function(_, grads) return grads[1] + 1 end)
    linear(x):backward()
    assert.same({ 7, 3 }, { x.grad:item(), linear.weight.grad:item() })
  end)

  it("refuses a result in which it would never see a gradient", function()
    local linear = nn.Linear(1, 1)
    linear:register_forward_hook(function(_, _, output) return { logits = output } end)
    linear:register_full_backward_hook(function() end)
    assert.error_matches(function() linear(tide.ones(1)) end, "Linear returned a table")
    assert.is_false(tide.no_grad(linear, tide.ones(1)).logits.requires_grad)
  end)

  it("must return gradients that fit", function()
    for result, message in pairs({
      [{ tide.ones(1, 1), tide.ones(1, 1) }] = "2 gradients in place of 1",
      [{ tide.ones(3) }] = "f32%[3%] in place of gradient 1",
    }) do
      local linear = doubler()
      linear:register_full_backward_hook(function() return result end)
      assert.error_matches(function() linear(leaf({ { 1 } })):backward() end, message)
    end
  end)

  it("leaves second derivatives alone", function()
    local tanh = nn.Tanh()
    watch(tanh)
    assert.is_true(tide.autograd.gradgradcheck(tanh, leaf({ 0.3, -1 })))
  end)
end)

describe("anomaly detection", function()
  local function train(x)
    local root = x:sqrt() -- its slope at 0 is infinite
    return debug.getinfo(1, "l").currentline - 1, pcall(x.backward, (root * 0):sum())
  end

  it("names the line whose gradient first went NaN", function()
    local line, ok, message = tide.autograd.detect_anomaly(train, leaf({ 1, 0 }))
    assert.is_false(ok)
    assert.matches("sqrt's gradient: it holds NaN.*sqrt was called at [%w/_]*hooks_spec.lua:" .. line, message)
  end)

  it("ends with its scope", function()
    do
      local _ <close> = tide.autograd.detect_anomaly()
    end
    assert.is_true((select(2, train(leaf({ 1, 0 })))))
  end)
end)
