local checks = require("spec.support.checks")
local tide = require("tide")

describe("a tensor buffer", function()
  it("holds tensors of different shapes and dtypes, counted from 1", function()
    local buffer = tide.tensor_buffer({ tide.tensor({ 1, 2 }), tide.tensor({ { 0.5 } }) })
    assert.same({ 2, { 1, 2 }, { { 0.5 } } }, { #buffer, buffer[1]:tolist(), buffer[-1]:tolist() })
    assert.equal("tensor_buffer of 2: i64[2], f32[1, 1]", tostring(buffer))
    assert.is_nil(buffer[3])
    assert.is_nil(buffer[math.mininteger])
    checks.fails(function() return buffer[0] end, "count from 1")
    checks.fails(function() return buffer.shape end, '"shape"')
  end)

  it("outlives the handles that it was given and has given out", function()
    local x = tide.tensor({ 3 })
    local buffer = tide.tensor_buffer({ x })
    do
      local _ <close>, item = x, buffer[1]
      local _ <close> = item
    end
    assert.same({ 3 }, buffer[1]:tolist())
  end)

  it("takes only a list of tensors", function()
    checks.fails(function() tide.tensor_buffer({ tide.ones(1), 2 }) end, "item 2", "not 2")
    checks.fails(function() tide.tensor_buffer(tide.ones(1)) end, "a list of tensors")
    checks.fails(function() tide.tensor_buffer({ [2] = tide.ones(1) }) end, "tensor_buffer")
  end)
end)

describe("converting a tensor buffer", function()
  it("goes to items and back", function()
    local buffer = tide.tensor_to_tensor_buffer(tide.arange(8):view(2, 2, 2), 1)
    assert.same({ 4, { 2, 3 } }, { #buffer, buffer[2]:tolist() })
    local stacked = tide.tensor_buffer_to_tensor(buffer, "int64", { 2 })
    assert.same({ { 0, 1 }, { 2, 3 }, { 4, 5 }, { 6, 7 } }, stacked:tolist())
  end)

  it("names an item that does not fit", function()
    local buffer = tide.tensor_buffer({ tide.ones(2), tide.ones(3) })
    checks.fails(function() tide.tensor_buffer_to_tensor(buffer, "float32", { 2 }) end, "item 2 is f32[3]", "f32[2]")
  end)
end)
