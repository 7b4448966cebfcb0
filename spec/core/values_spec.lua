local checks = require("spec.support.checks")
local tide = require("tide")

describe("tide.tensor", function()
  it("takes its dtype from the Lua values", function()
    assert.equal("int64", tide.tensor({ 1, 2 }).dtype)
    assert.equal("float32", tide.tensor({ 1, 2.0 }).dtype)
    assert.equal("bool", tide.tensor({ true, false }).dtype)
    assert.equal("float32", tide.tensor({}).dtype)
    assert.same({ 2, 0 }, tide.tensor({ {}, {} }).shape)
    assert.same({}, tide.tensor(3).shape)
  end)

  it("never rounds an integer through a double", function()
    local x = tide.tensor({ 9007199254740993, math.mininteger })
    assert.same({ 9007199254740993, math.mininteger }, x:tolist())
    assert.equal(9007199254740994, (x + 1)[1]:item())
    assert.equal(9007199254740993, x:max():item())
    assert.same({ 9007199254740993, 9007199254740994 }, tide.arange(9007199254740993, 9007199254740995):tolist())
    x[2] = 9007199254740995
    assert.equal(9007199254740995, x[2]:item())
  end)

  it("gives back integers, floats and booleans as such", function()
    assert.equal("integer", math.type(tide.tensor(1, { dtype = "uint8" }):item()))
    assert.equal("float", math.type(tide.tensor(1, { dtype = "float16" }):item()))
    assert.is_true(tide.tensor(0.5, { dtype = "bool" }):item())
  end)

  it("copies a tensor that it is given", function()
    local x = tide.ones(2, { requires_grad = true })
    local copy = tide.tensor(x)
    copy[1] = 5
    assert.same({ 1, 1 }, x:tolist())
    assert.is_false(copy.requires_grad)
  end)

  it("says where the data goes wrong", function()
    checks.fails(function() tide.tensor({ { 1, 2 }, { 3 } }) end, "data[2]", "has 1 items", "has 2")
    checks.fails(function() tide.tensor({ { 1, "2" } }) end, "data[1][2]", 'the string "2"')
    checks.fails(function() tide.tensor({ { 1 }, 2 }) end, "data[2]", "expected a table")
    checks.fails(function() tide.tensor({ 1, nil, 3, 4 }) end, "hole")
    checks.fails(function() tide.tensor({ 1, dtype = "int32" }) end, 'the string "dtype" as a key')
    checks.fails(function() tide.tensor({ 256 }, { dtype = "uint8" }) end, "256", "0..255")
    checks.fails(function() tide.tensor({ 0 / 0 }, { dtype = "int32" }) end, "does not fit in int32")
    checks.fails(function() tide.tensor({ 1 }, { requires_grad = true }) end, "i64[1]", "floating-point")
  end)

  it("refuses tables that contain themselves, or describe more than memory holds", function()
    local loop, huge = {}, 0
    loop[1] = loop
    checks.fails(function() tide.tensor(loop) end, "more than 12 deep")
    for _ = 1, 7 do
      local row = {}
      for i = 1, 100 do row[i] = huge end
      huge = row
    end
    checks.fails(function() tide.tensor(huge) end, "out of memory")
  end)
end)

describe("bytes", function()
  it("go in and out in row-major order", function()
    local x = tide.frombuffer(string.pack("=i2i2i2i2", 1, -2, 3, 4), { dtype = "int16" }):view(2, 2)
    assert.same({ { 1, -2 }, { 3, 4 } }, x:tolist())
    assert.equal(string.pack("=i2i2i2i2", 1, 3, -2, 4), x.T:tobytes())
  end)

  it("make proper booleans", function()
    assert.equal("\0\1\1", tide.frombuffer("\0\1\7", { dtype = "bool" }):tobytes())
  end)

  it("must be a whole number of elements", function()
    checks.fails(function() tide.frombuffer("12345", { dtype = "float32" }) end, "5 bytes", "float32")
  end)
end)

describe("16-bit floats", function()
  local function bits(value, dtype)
    return (string.unpack("=I2", tide.tensor(value, { dtype = dtype }):tobytes()))
  end

  it("round to the nearest, and ties to even", function()
    assert.equal(0x3C00, bits(1 + 2 ^ -11, "float16"))
    assert.equal(0x3C02, bits(1 + 3 * 2 ^ -11, "float16"))
    assert.equal(0x7BFF, bits(65519, "float16"))
    assert.equal(0x7C00, bits(65520, "float16"))
    assert.equal(0x0000, bits(2 ^ -25, "float16"))
    assert.equal(0x8002, bits(-3 * 2 ^ -25, "float16"))
    assert.equal(0x3F80, bits(1 + 2 ^ -8, "bfloat16"))
    assert.equal(0x3F82, bits(1 + 3 * 2 ^ -8, "bfloat16"))
  end)

  it("decode every float16 as IEEE 754 defines it, and encode it again", function()
    local patterns, expected = {}, {}
    for pattern = 0, 0x7BFF do
      local exponent, fraction = pattern >> 10, pattern & 0x3FF
      patterns[#patterns + 1] = string.pack("=I2", pattern)
      expected[#expected + 1] = exponent == 0 and fraction * 2 ^ -24 or (1024 + fraction) * 2 ^ (exponent - 25)
    end
    local halves = tide.frombuffer(table.concat(patterns), { dtype = "float16" })
    assert.equal(string.pack(("d"):rep(#expected), table.unpack(expected)), halves:double():tobytes())
    assert.equal(halves:tobytes(), halves:float():half():tobytes())
  end)

  it("sum without stalling at their precision", function()
    assert.equal(4096, tide.ones(4096, { dtype = "bfloat16" }):sum():item())
    assert.equal(1000, tide.full({ 1000 }, 1000, { dtype = "float16" }):mean():item())
  end)
end)

describe("a tensor's fields", function()
  local x = tide.zeros(2, 3)

  it("describe it", function()
    assert.same({ "float32", "cpu", 2, 2, 6, 3 }, { x.dtype, x.device, x.ndim, #x, x:numel(), x:size(-1) })
    assert.equal("[2, 3]", tostring(x.shape))
    assert.is_true(x.shape == tide.ones(2, 3).shape and x.shape ~= x.T.shape)
    assert.same({ 1, 3 }, x.T:stride())
  end)

  it("count a shape's sizes as dims are counted", function()
    assert.same({ 3, 2 }, { x.shape[-1], x.shape[-2], x.shape[3] })
    checks.fails(function() return x.shape[0] end, "dim 0", "[2, 3]", "count from 1")
    checks.fails(function() return x.shape[-3] end, "dim -3")
  end)

  it("give a fresh shape each time", function()
    x.shape[1] = 7
    assert.same({ 2, 3 }, x.shape)
  end)

  it("are the only ones", function()
    checks.fails(function() return x.shpae end, '"shpae"', 'did you mean "shape"')
    checks.fails(function() x.label = 1 end, '"label"')
    checks.fails(function() x:size(0) end, "count from 1")
    checks.fails(function() x.size() end, "colon")
  end)

  it("let data be replaced under the same identity", function()
    local y = tide.zeros(2, { requires_grad = true })
    y.data = tide.ones(3, { dtype = "float64" })
    assert.same({ { 1, 1, 1 }, "float64", true }, { y:tolist(), y.dtype, y.requires_grad })
  end)
end)

describe("Lua's comparisons", function()
  it("take == as identity", function()
    local x = tide.ones(2)
    assert.is_true(x == x:float())
    assert.is_false(x == x:clone())
    assert.is_true(tide.equal(x, x:clone()) and tide.allclose(x, x + 1e-7))
    assert.is_false(tide.equal(x, tide.ones(1)))
  end)

  it("order single elements only", function()
    assert.is_true(tide.tensor(1) < 2 and 1 <= tide.ones(1) and tide.tensor(3) > tide.tensor(2.5))
    checks.fails(function() return tide.ones(2) < 3 end, "f32[2]", "one element")
  end)
end)
