local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")
local wave = require("spec.support.waves").tensor

local attention = tide.nn.functional.scaled_dot_product_attention

describe("scaled_dot_product_attention", function()
  local values = tide.tensor({ { 1.0 }, { 2.0 }, { 6.0 } })

  it("weighs the values by the softmax of the scaled scores", function()
    local keys = tide.tensor({ { 1.0 }, { 2.0 }, { 5.0 } }):log():expand(3, 4) / 2
    checks.near({ { 35 / 8 } }, attention(tide.ones(1, 4), keys, values))
    checks.near({ { 159 / 30 } }, attention(tide.ones(1, 4), keys, values, { scale = 1 }))
  end)

  it("lines the first query up with the first key when causal", function()
    checks.near({ { 1 }, { 1.5 } }, attention(tide.ones(2, 2), tide.ones(3, 2), values, { is_causal = true }))
    checks.near({ 1, 1.5, 3, 3 }, attention(tide.ones(4, 2), tide.ones(3, 2), values, { is_causal = true }):flatten())
  end)

  it("gives zeros, and no NaN gradient, to a query that may see nothing", function()
    local q = tide.ones(2, 2, { requires_grad = true })
    local y = attention(q, tide.ones(3, 2), values, tide.tensor({ { true, false, true }, { false, false, false } }))
    y:sum():backward()
    checks.near({ { 3.5 }, { 0 } }, y)
    checks.near({ { 0, 0 }, { 0, 0 } }, q.grad)
    checks.near({ { 0 } }, attention(tide.ones(1, 2), tide.ones(0, 2), tide.ones(0, 1)))
  end)

  it("stays finite on huge scores, and passes NaN on", function()
    local keys = tide.tensor({ { 1.0 }, { 3.0 }, { 2.0 } })
    checks.near({ { 2 }, { 1 }, { 0 / 0 } }, attention(tide.tensor({ { 1e30 }, { -1e30 }, { 0 / 0 } }), keys, values))
  end)

  it("shares each key head among neighbouring query heads", function()
    local y = attention(wave({ 4, 1, 2 }, 0), wave({ 2, 3, 2 }, 1), wave({ 2, 3, 1 }, 2), { enable_gqa = true })
    checks.near({ 0.49723, 0.42013, -0.21133, -0.27889 }, y:flatten(), 1e-4) -- from PyTorch
  end)

  it("takes keys, values and masks with different numbers of heads", function()
    local q, mask = wave({ 6, 2, 3 }, 0), wave({ 6, 1, 4 }, 3)
    for _, heads in ipairs({ { 2, 2 }, { 2, 3 }, { 1, 6 } }) do
      local k, v = wave({ heads[1], 4, 3 }, 1), wave({ heads[2], 4, 3 }, 2)
      local expected = attention(q, k:repeat_interleave(6 // heads[1], 1), v:repeat_interleave(6 // heads[2], 1), mask)
      checks.near(expected, attention(q, k, v, mask, { enable_gqa = true }))
    end
  end)

  it("drops weights and scales up the rest", function()
    tide.manual_seed(1)
    local weights = attention(tide.ones(500, 1), tide.ones(4, 1), tide.eye(4), { dropout_p = 0.75 })
    assert.is_true((weights:eq(0) | weights:eq(1)):all():item())
    checks.near(0.25, weights:mean(), 0.04)
  end)

  it("agrees with its composite across blocks of queries, keys and features", function()
    for _, case in ipairs({ { 270, 270, 16, true }, { 3, 300, 32, false }, { 70, 9, 260, false } }) do
      local queries, keys, width, is_causal = table.unpack(case)
      local inputs = { wave({ 2, queries, width }, 0), wave({ 2, keys, width }, 1), wave({ 2, keys, width }, 2) }
      local function run(use_reference)
        local _ <close> = core.open_mode("use_reference", use_reference)
        for _, x in ipairs(inputs) do
          x.requires_grad = true
        end
        local y = attention(inputs[1], inputs[2], inputs[3], wave({ queries, keys }, 3), 0, is_causal)
        return { y, table.unpack(tide.autograd.grad(y, inputs, wave(y.shape, 4))) }
      end
      local expected = run(true)
      for i, actual in ipairs(run(false)) do
        checks.near(0, (actual - expected[i]):abs():max(), 1e-4)
      end
    end
  end)

  it("lays its result out like the query, so that heads join without a copy", function()
    local heads = tide.ones(2, 5, 3, 4):transpose(2, 3)
    assert.is_true(attention(heads, heads, heads):transpose(2, 3):is_contiguous())
  end)

  it("names what does not fit", function()
    local x = tide.ones(3, 2, 4)
    checks.fails(function() attention(x, tide.ones(3, 2, 5), x) end, "f32[3, 2, 5]", "[..., S, E]")
    checks.fails(function() attention(x, x, x:double()) end, "the dtypes must be equal")
    checks.fails(function() attention(x, x, x, tide.ones(2, 3)) end, "the mask f32[2, 3]", "[3, 2, 2]")
    checks.fails(function() attention(x, x, x, tide.ones(2, 2):long()) end, "it must be bool")
    checks.fails(function() attention(x, x[{ { 1, 2 } }], x, { enable_gqa = true }) end, "must divide")
    checks.fails(function() attention(x, x, x, { dropout_p = 2 }) end, "dropout_p", "2")
  end)
end)
