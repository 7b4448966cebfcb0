local checks = require("spec.support.checks")
local tide = require("tide")
local F = tide.nn.functional

local inf, nan = math.huge, 0 / 0

-- Calls `f` on a matrix along its rows and, transposed in memory, along its columns.
local function both_ways(f, rows, expected)
  local x = tide.tensor(rows)
  checks.near(expected, f(x, 2))
  checks.near(expected, f(x:t():contiguous(), 1):t())
end

describe("softmax", function()
  it("is a function, a method and a functional", function()
    local x, expected = tide.tensor({ 1.0, 2, 3 }), { 0.0900306, 0.2447285, 0.6652410 }
    checks.near(expected, tide.softmax(x, 1))
    checks.near(expected, x:softmax(-1))
    checks.near(expected, F.softmax(x, { dim = 1 }))
  end)

  it("keeps its precision where exp overflows or underflows", function()
    both_ways(tide.softmax, { { 1e6, 1e6 + 1 }, { -1000, -1000 } }, { { 0.2689414, 0.7310586 }, { 0.5, 0.5 } })
    both_ways(tide.log_softmax, { { 1e6, 1e6 + 1 }, { -1000, 0 } }, { { -1.3132617, -0.3132617 }, { -1000, 0 } })
  end)

  it("gives a masked element exactly nothing, and NaN to a row that is all masked", function()
    assert.same({ 0, 1 }, tide.tensor({ -inf, 5 }):softmax(1):tolist())
    local rows = { { -inf, 0 }, { -inf, -inf }, { 1, nan }, { inf, 1 } }
    both_ways(tide.softmax, rows, { { 0, 1 }, { nan, nan }, { nan, nan }, { nan, nan } })
    both_ways(tide.log_softmax, rows, { { -inf, 0 }, { nan, nan }, { nan, nan }, { nan, nan } })
  end)

  it("agrees with its definition, gradient included, on tensors that several threads share", function()
    for _, shape in ipairs({ { 3001, 7, 1 }, { 5, 9001, 1 }, { 3, 40, 300 } }) do
      local x, weights = tide.randn(shape, { requires_grad = true }), tide.randn(shape)
      local powers = x:double():exp()
      local defined = powers / powers:sum(2, true)
      for f, expected in pairs({ [tide.softmax] = defined, [tide.log_softmax] = defined:log() }) do
        assert.is_true(f(x, 2):double():allclose(expected, 1e-5, 1e-6))
        local grad = tide.autograd.grad(expected, x, weights:double(), true)[1]
        assert.is_true(tide.autograd.grad(f(x, 2), x, weights)[1]:allclose(grad, 1e-4, 1e-4))
      end
    end
  end)

  it("sums to one over a million elements", function()
    checks.near(1, tide.rand(1000000):softmax(1):double():sum(), 1e-6)
  end)

  it("takes integers only when given a dtype", function()
    local x = tide.tensor({ 3, 3 })
    assert.same({ 0.5, 0.5 }, x:softmax(1, { dtype = "float64" }):tolist())
    checks.fails(function() x:softmax(1) end, "softmax", "int64")
  end)
end)

describe("logsumexp", function()
  it("does not overflow, and passes infinities on", function()
    local x = tide.tensor({ { 1000, 1000 }, { -inf, -inf }, { inf, 0 } }, { dtype = "float64" })
    checks.near({ 1000 + math.log(2), -inf, inf }, x:logsumexp(2))
  end)

  it("is minus infinity over no elements", function()
    assert.same({ { -inf }, { -inf } }, tide.zeros(2, 0):logsumexp(2, true):tolist())
  end)
end)
