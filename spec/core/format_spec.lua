local tide = require("tide")

-- The text between "tensor(" and the suffix.
local function body(data, dtype)
  return tostring(tide.tensor(data, { dtype = dtype })):match("^tensor%((.*),%s+dtype=")
end

describe("printing a tensor", function()
  it("aligns columns and ends with the dtype, the shape and requires_grad", function()
    assert.equal([[
tensor({{  1.5000,  -2.0000},
        {100.2500,   0.0000}}, dtype=float32, shape=[2, 2], requires_grad=true)]],
      tostring(tide.tensor({ { 1.5, -2 }, { 100.25, 0 } }, { requires_grad = true })))
  end)

  it("leaves a blank line between matrices", function()
    assert.equal([[
tensor({{{0, 1},
         {2, 3}},

        {{4, 5},
         {6, 7}}}, dtype=int64, shape=[2, 2, 2])]], tostring(tide.arange(8):view(2, 2, 2)))
  end)

  it("marks whole floats with a point", function()
    assert.equal("{   1.,   -0., 5000.}", body({ 1.0, -0.0, 5000.0 }))
  end)

  it("turns to scientific notation for huge, tiny or widely spread values", function()
    assert.equal("{1.0000e+09, 1.0000e+00}", body({ 1e9, 1 }))
    assert.equal("{2.5000e-05}", body({ 2.5e-5 }))
    assert.equal("{5.0000e-01, 7.0000e+02}", body({ 0.5, 700 }))
    assert.equal("{1.0000e+300}", body({ 1e300 }, "float64"))
  end)

  it("does not let nan or inf choose the notation", function()
    assert.equal("{   nan,    nan,    inf,   -inf, 0.5000}", body({ 0 / 0, -(0 / 0), 1 / 0, -1 / 0, 0.5 }))
    assert.equal("{nan}", body({ 0 / 0 }, "float16"))
  end)

  it("shows integers exactly, and bools by name", function()
    assert.equal("{    9007199254740993, -9223372036854775808}", body({ 9007199254740993, math.mininteger }))
    assert.equal("{ true, false}", body({ true, false }))
  end)

  it("shows a tensor with no dims, one with no elements and a closed one", function()
    assert.equal("tensor(2.5000, dtype=float32)", tostring(tide.tensor(2.5)))
    assert.equal("tensor(false, dtype=bool)", tostring(tide.tensor(false)))
    assert.equal("tensor({}, dtype=int8, shape=[1000000000, 0])", tostring(tide.zeros(1e9, 0, { dtype = "int8" })))
    local x = tide.ones(2)
    do
      local _ <close> = x
    end
    assert.equal("tensor(closed)", tostring(x))
  end)

  it("wraps long rows, and the suffix, at 80 columns", function()
    assert.equal([[
tensor({100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113,
        114, 115, 116, 117, 118, 119, 120, 121, 122, 123, 124, 125},
       dtype=int64, shape=[26])]], tostring(tide.arange(100, 126)))
  end)

  it("shows the corners of a tensor with over 1000 elements", function()
    assert.equal([[
tensor({{   0,  300,  600,  900},
        {   1,  301,  601,  901},
        {   2,  302,  602,  902},
        ...,
        { 297,  597,  897, 1197},
        { 298,  598,  898, 1198},
        { 299,  599,  899, 1199}}, dtype=int64, shape=[300, 4])]], tostring(tide.arange(1200):view(4, 300):t()))
    assert.matches("{   0,    1,    2, ...,  998,  999, 1000}", tostring(tide.arange(1001)), 1, true)
  end)

  it("reads only those corners, however many dims there are", function()
    local vast = tide.ones(1, { requires_grad = true }):expand(1 << 20, 1 << 20)
    assert.matches("{{1., 1., 1., ..., 1., 1., 1.},", tostring(vast), 1, true)
    local deep = tide.zeros(1):expand(9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9)
    assert.equal(1 << 12, select(2, tostring(deep):gsub("0%.", "")))
  end)
end)
