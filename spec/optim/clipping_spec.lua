local checks = require("spec.support.checks")
local tide = require("tide")
local utils = tide.nn.utils

-- A parameter for each gradient, and one that has none.
local function with_gradients(...)
  local params = { tide.zeros(1) }
  for i, grad in ipairs({ ... }) do
    params[i + 1] = grad:zeros_like({ requires_grad = true })
    params[i + 1].grad = grad
  end
  return params
end

describe("clip_grad_norm_", function()
  it("scales all gradients by one factor, and returns their norm before it", function()
    for order, norm in pairs({ [1] = 7, [2] = 5, [3] = 91 ^ (1 / 3), [math.huge] = 4 }) do
      local params = with_gradients(tide.tensor({ 3.0, 0 }), tide.tensor({ -4.0 }), tide.zeros(0))
      checks.near(norm, utils.clip_grad_norm_(params, 2, order))
      checks.near({ { 6 / norm, 0 }, { -8 / norm } }, { params[2].grad:tolist(), params[3].grad:tolist() })
    end
  end)

  it("leaves small gradients exactly as they are", function()
    local params = with_gradients(tide.tensor({ 0.25 }))
    utils.clip_grad_norm_(params[2], 1)
    assert.same({ 0.25 }, params[2].grad:tolist())
  end)

  it("measures large half gradients without overflow", function()
    local params = with_gradients(tide.full({ 400, 400 }, 1000, { dtype = "float16" }))
    checks.near(4e5, utils.clip_grad_norm_(params, 400), 1)
    assert.is_true(params[2].grad:eq(1):all():item())
  end)

  it("takes sparse gradients, which may list a position twice", function()
    for order, norm in pairs({ [1] = 6, [2] = 10 ^ 0.5, [math.huge] = 2 }) do
      local embedding = tide.nn.Embedding(3, 2, { sparse = true })
      embedding(tide.tensor({ 1, 1, 3 })):sum():backward()
      checks.near(norm, utils.clip_grad_norm_(embedding:parameters(), 1, order))
      assert.is_true(embedding.weight.grad.is_sparse)
      checks.near(tide.tensor({ { 2, 2 }, { 0, 0 }, { 1, 1 } }) / norm, embedding.weight.grad:to_dense())
    end
  end)

  it("is 0 when nothing has a gradient", function()
    assert.equal(0, utils.clip_grad_norm_(with_gradients(), 1):item())
  end)

  it("refuses a negative limit and, on request, a norm that is not finite", function()
    local params = with_gradients(tide.tensor({ math.huge, 1 }))
    checks.fails(function() utils.clip_grad_norm_(params, -1) end, "max_norm is -1")
    checks.fails(function() utils.clip_grad_norm_(params, 1, { error_if_nonfinite = true }) end, "is inf")
    assert.same({ math.huge, 1 }, params[2].grad:tolist())
  end)
end)

describe("clip_grad_value_", function()
  it("limits each element", function()
    local params = with_gradients(tide.tensor({ -3, 0.5, 3 }))
    utils.clip_grad_value_(params, 1)
    assert.same({ -1, 0.5, 1 }, params[2].grad:tolist())
  end)
end)
