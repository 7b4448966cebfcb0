local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")

local F = tide.nn.functional

-- Small whole numbers, whose products and sums are exact in any order.
local function whole(shape, dtype)
  return tide.randint(-3, 4, shape):to(dtype or "float32")
end

local function by_definition(left, right)
  return (left:unsqueeze(-1) * right:unsqueeze(-3)):sum(-2)
end

local function column_major(x)
  return x:transpose(-2, -1):contiguous():transpose(-2, -1)
end

local function with_gaps(x)
  return tide.stack({ x, x }, -1):select(-1, 1)
end

local function check_layouts(left, right)
  local expected = by_definition(left, right)
  for _, arrange_left in ipairs({ tide.clone, column_major, with_gaps }) do
    for _, arrange_right in ipairs({ tide.clone, column_major, with_gaps }) do
      local actual = arrange_left(left):matmul(arrange_right(right))
      assert.is_true(tide.equal(expected, actual), ("%s by %s"):format(left.shape, right.shape))
    end
  end
end

describe("matmul", function()
  local matrix = tide.tensor({ { 1.0, 2, 3 }, { 4, 5, 6 } })

  before_each(function() tide.manual_seed(1) end)
  checks.with_settings_restored()

  it("takes a vector as a row on the left and as a column on the right", function()
    assert.same({ { 14, 32 }, { 32, 77 } }, matrix:matmul(matrix:t()):tolist())
    assert.same({ 14, 32 }, matrix:matmul(matrix[1]):tolist())
    assert.same({ -3, -3, -3 }, tide.tensor({ 1.0, -1 }):matmul(matrix):tolist())
    assert.equal(32, matrix[1]:matmul(matrix[2]):tolist())
  end)

  it("broadcasts stacks of matrices", function()
    check_layouts(whole({ 2, 1, 3, 4 }), whole({ 5, 4, 2 }))
    check_layouts(whole({ 3, 4 }), whole({ 2, 4, 5 }))
    check_layouts(whole({ 2, 3, 4, 5 }), whole({ 2, 1, 5, 6 }))
    check_layouts(whole({ 2, 3, 20, 33 }, "float64"), whole({ 2, 1, 33, 34 }, "float64"))
  end)

  it("is exact across the edges of tiles and blocks, on every instruction set", function()
    local sizes = { { 1, 9, 17 }, { 7, 300, 70 }, { 50, 5, 531 }, { 790, 3, 9 }, { 70, 19, 257 } }
    for _, name in ipairs({ "baseline", "avx2", "avx512" }) do
      for _, size in ipairs(pcall(core.set_isa, name) and sizes or {}) do
        check_layouts(whole({ size[1], size[2] }), whole({ size[2], size[3] }))
      end
    end
  end)

  it("is exact with many rows, however the work is shared", function()
    tide.set_num_threads(3)
    check_layouts(whole({ 2100, 130 }), whole({ 130, 70 }))
  end)

  it("is exact on large vectors and float64, however the work is shared", function()
    for _, count in ipairs({ 1, 3 }) do
      tide.set_num_threads(count)
      for _, dtype in ipairs({ "float32", "float64" }) do
        for _, size in ipairs({ { 1, 600, 501 }, { 601, 600, 1 }, { 1, 40000, 1 }, { 130, 110, 140 } }) do
          check_layouts(whole({ size[1], size[2] }, dtype), whole({ size[2], size[3] }, dtype))
        end
      end
    end
  end)

  it("gives zeros for a sum of no terms", function()
    assert.same({ { 0, 0 } }, tide.ones(1, 0):matmul(tide.ones(0, 2)):tolist())
    assert.same({ { 1, 2, 3 } }, F.linear(tide.ones(1, 0), tide.ones(3, 0), matrix[1]):tolist())
  end)

  it("keeps integers exact, and wraps them", function()
    assert.equal(9007199254740995, tide.tensor({ 1 << 53, 1 }):dot(tide.tensor({ 1, 3 })):item())
    local bytes = tide.tensor({ 100, 7 }, { dtype = "uint8" })
    assert.equal(10049 % 256, bytes:dot(bytes):item())
    check_layouts(whole({ 2, 1, 3, 4 }, "int64"), whole({ 5, 4, 2 }, "int64"))
  end)

  it("names both operands and the rule that they break", function()
    checks.fails(function() matrix:matmul(tide.ones(4, 3)) end, [[
matmul: cannot multiply f32[2, 3] by f32[4, 3]
  the left operand has 3 columns but the right has 4 rows
  hint: the shapes fit if the right operand is transposed]])
    assert.is_nil(checks.fails(function() matrix:matmul(tide.ones(4, 5)) end, "4 rows"):find("hint"))
    checks.fails(function() matrix:matmul(matrix:t():to("float64")) end, "f64[3, 2]", "dtypes must be equal")
    checks.fails(function() matrix:matmul(tide.tensor(1.0)) end, "at least one dim")
    checks.fails(function() tide.ones(2, 1, 1):matmul(tide.ones(3, 1, 1)) end, "must broadcast")
    checks.fails(function() tide.ones(2, 1, 1):bmm(tide.ones(1, 1, 1)) end, "same number of matrices")
    checks.fails(function() matrix:mm(matrix[1]) end, "mm: ", "2 and 2 dims")
  end)

  it("loads OpenBLAS only when it needs to", function()
    local output = checks.run([[
      local tide = require("tide")
      for _, dtype in ipairs({ "float32", "float64" }) do
        local x = tide.ones(64, 64, { dtype = dtype })
        print(x:mm(x):sum():item(), io.open("/proc/self/maps"):read("a"):find("libopenblas") ~= nil)
      end
    ]])
    assert.equal("262144.0\tfalse\n262144.0\ttrue\n", output)
  end)
end)

describe("linear", function()
  it("adds the bias once, whatever the size", function()
    for _, dtype in ipairs({ "float32", "float64", "int64" }) do
      for _, rows in ipairs({ 1, 5 }) do
        local x, weight, bias = whole({ rows, 1, 300 }, dtype), whole({ 275, 300 }, dtype), whole({ 275 }, dtype)
        assert.is_true(tide.equal(by_definition(x, weight:t()) + bias, F.linear(x, weight, bias)))
      end
    end
  end)

  it("gives the weight a gradient in its own layout", function()
    for _, arrange in ipairs({ tide.clone, column_major }) do
      local weight = arrange(tide.ones(2, 3)):requires_grad_()
      local grad = tide.autograd.grad(F.linear(tide.tensor({ 1.0, 2, 3 }), weight):sum(), { weight })[1]
      assert.same({ { 1, 2, 3 }, { 1, 2, 3 } }, grad:tolist())
      assert.equal(weight:is_contiguous(), grad:is_contiguous())
    end
  end)

  it("says what does not fit", function()
    local x = tide.ones(2, 3)
    checks.fails(function() F.linear(x, tide.ones(4, 5)) end, "linear: ", "takes 5 features but the input has 3")
    checks.fails(function() F.linear(x, tide.ones(4, 3), tide.ones(3)) end, "cannot add f32[3]", "f32[2, 4]")
  end)
end)

describe("addmm", function()
  local left, right = tide.tensor({ { 1.0, 2 } }), tide.tensor({ { 3.0, 4 }, { 5, 6 } })

  it("scales both terms", function()
    assert.same({ { 41, 52 } }, tide.addmm(left, left, right, { beta = 2, alpha = 3 }):tolist())
  end)

  it("ignores its input, even NaN, when beta is 0", function()
    assert.same({ { 13, 16 } }, tide.addmm(tide.full({ 2 }, 0 / 0), left, right, { beta = 0 }):tolist())
  end)
end)

describe("a row times a large matrix", function()
  it("adds every row of the matrix once, and the bias", function()
    local row, matrix = tide.randint(-4, 5, { 520, 2 }):narrow(2, 1, 1).T, tide.randint(-4, 5, { 520, 528 })
    local bias, spaced = tide.arange(528), tide.zeros(520, 2):narrow(2, 1, 1).T:copy_(row)
    assert.is_true(tide.equal((row:mm(matrix) + bias):float(), tide.addmm(bias:float(), spaced, matrix:float())))
  end)

  it("gives every output of a Linear layer, however its rows divide among the streams", function()
    for _, outputs in ipairs({ 1024, 1031 }) do
      local row, weight = tide.randint(-4, 5, { 1, 272 }), tide.randint(-4, 5, { outputs, 272 })
      local bias = tide.arange(outputs)
      local actual = tide.nn.functional.linear(row:float(), weight:float(), bias:float())
      assert.is_true(tide.equal((row:mm(weight.T) + bias):float(), actual))
    end
  end)
end)
