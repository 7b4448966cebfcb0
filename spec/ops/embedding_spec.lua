local checks = require("spec.support.checks")
local tide = require("tide")

local embedding = tide.nn.functional.embedding

describe("embedding", function()
  local weight
  before_each(function()
    weight = tide.tensor({ { 3.0, 4.0 }, { 0.3, 0.4 }, { 6.0, 8.0 } }, { requires_grad = true })
  end)

  it("takes rows by ids that count from 1", function()
    assert.same({ { { 6, 8 }, { 3, 4 } } }, embedding(tide.tensor({ { 3, 1 } }), weight):tolist())
    for _, id in ipairs({ 0, -1, 4 }) do
      checks.fails(function() embedding(tide.tensor({ 1, id }), weight) end, "position " .. id, "1..3")
    end
    checks.fails(function() embedding(tide.tensor({ 1.0 }), weight) end, "ids must be int64 or int32")
  end)

  it("sends no gradient to the padding row", function()
    embedding(tide.tensor({ 1, 3, 1 }), weight, -1):sum():backward()
    assert.same({ { 2, 2 }, { 0, 0 }, { 0, 0 } }, weight.grad:tolist())
    checks.fails(function() embedding(tide.tensor({ 1 }), weight, 4) end, "padding_idx 4", "1..3")
  end)

  it("divides a row's gradient by how often it was taken", function()
    embedding(tide.tensor({ { 1, 3 }, { 1, 1 } }), weight, { scale_grad_by_freq = true }):sum():backward()
    checks.near({ { 1, 1 }, { 0, 0 }, { 1, 1 } }, weight.grad)
  end)

  it("shortens, in place and once, the long rows that it takes", function()
    checks.near({ 0.6, 0.8 }, embedding(tide.tensor({ 1, 2, 1 }), weight, { max_norm = 1 })[3])
    checks.near({ { 0.6, 0.8 }, { 0.3, 0.4 }, { 6, 8 } }, weight)
    checks.near({ 1.5, 2 }, embedding(tide.tensor(3), weight, { max_norm = 2, norm_type = math.huge }))
  end)
end)
