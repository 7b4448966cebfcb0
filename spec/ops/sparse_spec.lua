local tide = require("tide")
local autograd, nn = tide.autograd, tide.nn

local INDICES, DENSE = { { 2, 1, 2, 1 }, { 3, 2, 3, 1 } }, { { 8, 2, 0 }, { 0, 0, 5 } }

local function example(values)
  return tide.sparse_coo_tensor(INDICES, values or { 1.0, 2, 4, 8 })
end

describe("a sparse tensor", function()
  it("sums the values of a position that is listed twice", function()
    local x = example()
    assert.same({ true, false, 4, { 2, 3 } }, { x.is_sparse, x:is_coalesced(), x:_nnz(), { table.unpack(x.shape) } })
    assert.same(DENSE, x:to_dense():tolist())
    x = x:coalesce()
    assert.same({ { { 1, 1, 2 }, { 1, 2, 3 } }, { 8, 2, 5 } }, { x:indices():tolist(), x:values():tolist() })
    assert.matches("indices=.*values=.*layout=sparse_coo", tostring(x))
  end)

  it("comes from a dense one, by elements or by slices", function()
    local dense = tide.tensor({ { 0, 0 }, { 3, 0 }, { 0, 0 } })
    assert.is_false(dense.is_sparse)
    assert.same({ { 2 }, { 1 } }, dense:to_sparse():indices():tolist())
    assert.same({ { 3, 0 } }, dense:to_sparse(1):values():tolist())
    assert.same({ 0, 0 }, tide.zeros(2):to_sparse():coalesce():to_dense():tolist())
  end)

  it("does arithmetic as its dense form would", function()
    local dense, other = tide.tensor(DENSE):float(), tide.tensor({ { 1.0, 2, 3 }, { 4, 5, 6 } })
    for name, f in pairs({
      scale = function(x) return -(2 * x) / 4 end,
      add_dense = function(x) return other - x + x * 3 end,
      add_sparse = function(x) return x:sub(x:t():t(), { alpha = 3 }) end,
      mask = function(x) return x * other[1] * x end,
      convert = function(x) return x:double():clone():detach() end,
      sum = function(x) return x:sum() end,
      product = function(x) return tide.sparse.mm(x, other:t()):matmul(x):mm(x:t()) end,
      vector = function(x) return x:matmul(other[1]) end,
      into_dense = function(x) return other:clone():add_(x, { alpha = -2 }) end,
      in_place = function(x) return x:clone():mul_(2):add_(x) end,
      zero = function(x) return x:clone():zero_() end,
    }) do
      assert.same(f(dense):tolist(), f(example()):to_dense():tolist(), name)
    end
  end)

  it("takes time and memory only for what it lists", function()
    local values = tide.tensor({ 2.0, 3 }, { requires_grad = true })
    local x = tide.sparse_coo_tensor({ { 1, 1000000 }, { 5, 7 } }, values, { 1e6, 1e6 })
    tide.sparse.mm(x + x, tide.ones(1e6, 1)):sum():backward()
    assert.same({ 2, 2 }, values.grad:tolist())
  end)

  it("passes gradients to its values and to dense operands", function()
    local function f(values, y)
      local x = example(values)
      return tide.sparse.mm(x + x * x, y), x:to_dense():sin(), (y:to_sparse() * 2):sum(), x:coalesce():values()
    end
    local function inputs()
      return { tide.randn(4, { dtype = "float64", requires_grad = true }), tide.randn(3, 2):double():requires_grad_() }
    end
    assert.is_true(autograd.gradcheck(f, inputs()))
    assert.is_true(autograd.gradgradcheck(f, inputs()))
  end)

  it("is refused, with a hint, by everything that needs a layout", function()
    local x = example()
    for _, f in ipairs({ x.exp, x.tolist, x.tobytes, x.stride, x.flatten, x.sin_, function() return x[1] end,
      function() x[1] = 0 end, function() return x + 1 end, function() tide.ones(2, 3):mul_(x) end }) do
      assert.error_matches(function() f(x) end, "to_dense")
    end
    assert.error_matches(function() x:values() end, "coalesce")
  end)

  it("refuses positions out of range and parts that do not match", function()
    local make = tide.sparse_coo_tensor
    assert.error_matches(function() make({ { 0 } }, { 1 }, { 3 }) end, "position 0 .*count from 1")
    assert.error_matches(function() make({ { 4 } }, { 1 }, { 3 }) end, "position 4 .*1%.%.3")
    assert.error_matches(function() make({ { 1, 2 } }, { 1 }) end, "values must have the shape %[2%]")
    assert.error_matches(function() make({ { 1.5 } }, { 1 }) end, "must be integers")
  end)
end)

describe("a sparse embedding gradient", function()
  local function train(sparse, name, options)
    local weight = nn.Parameter(tide.arange(10.0):view(5, 2))
    local optimizer = tide.optim[name]({ weight }, options)
    for _, ids in ipairs({ { 2, 4, 2 }, { 1, 2, 5 } }) do
      optimizer:zero_grad({ set_to_none = false })
      for _ = 1, 2 do
        nn.functional.embedding(tide.tensor(ids), weight, { sparse = sparse, padding_idx = 5 }):sin():sum():backward()
      end
      assert.equal(sparse, weight.grad.is_sparse)
      optimizer:step()
    end
    return weight
  end

  for _, case in ipairs({
    { "SGD", { lr = 0.1 } }, { "SGD", { lr = 0.1, momentum = 0.9, weight_decay = 0.1 } },
    { "Adagrad", { lr = 0.1, lr_decay = 0.5 } }, { "Adagrad", { lr = 0.1, weight_decay = 0.1, maximize = true } },
  }) do
    it("moves the weights as a dense one does, with " .. case[1], function()
      assert.is_true(tide.allclose(train(false, case[1], case[2]), train(true, case[1], case[2])))
    end)
  end

  it("is refused by Adam", function()
    assert.error_matches(function() train(true, "Adam") end, "Adam cannot apply a sparse gradient")
  end)

  it("becomes dense on its way through another op", function()
    local weight = tide.ones(3, 1, { requires_grad = true })
    nn.functional.embedding(tide.tensor({ 2, 2 }), weight:exp():log(), { sparse = true }):sum():backward()
    assert.is_true(tide.allclose(tide.tensor({ { 0.0 }, { 2 }, { 0 } }), weight.grad))
  end)
end)
