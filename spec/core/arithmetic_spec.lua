local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")

local function vector(dtype) return tide.ones(2, { dtype = dtype }) end
local function scalar(dtype) return tide.ones({}, { dtype = dtype }) end

describe("type promotion", function()
  it("follows PyTorch", function()
    for _, case in ipairs({
      { vector("uint8"), vector("int8"), "int16" },
      { vector("float16"), vector("bfloat16"), "float32" },
      { vector("int64"), vector("float16"), "float16" },
      { vector("uint8"), 300, "uint8" },
      { vector("int32"), 2.5, "float32" },
      { vector("bool"), 1, "int64" },
      { vector("float32"), scalar("float64"), "float32" },
      { vector("int32"), scalar("float64"), "float64" },
      { scalar("int8"), 1, "int8" },
    }) do
      assert.equal(case[3], (case[1] + case[2]).dtype)
      assert.equal(case[3], (case[2] * case[1]).dtype)
    end
    assert.same({ "float32", "float32" }, { (vector("int64") / 2).dtype, vector("bool"):exp().dtype })
    assert.same({ "int64", "bool" }, { vector("uint8"):sum().dtype, vector("float64"):lt(1).dtype })
  end)

  it("compares a number as the tensor would hold it", function()
    assert.is_true(tide.tensor(0.1, { dtype = "bfloat16" }):eq(0.1):item())
    assert.is_true(tide.tensor(0.1):eq(0.1):item())
  end)
end)

describe("operators", function()
  it("agree with Lua's on integers and floats", function()
    local load_operator = function(symbol) return assert(load("local a, b = ... return a " .. symbol .. " b")) end
    for _, symbol in ipairs({ "+", "-", "*", "//", "%" }) do
      local apply = load_operator(symbol)
      local cases = { { 7, 2 }, { -7, 2 }, { 7, -2 }, { math.mininteger, -1 }, { -7.5, 2.0 }, { 6.0, -2.0 } }
      for _, pair in ipairs(cases) do
        assert.equal(apply(pair[1], pair[2]), apply(tide.tensor(pair[1]), pair[2]):item())
        assert.equal(apply(pair[1], pair[2]), apply(pair[1], tide.tensor(pair[2])):item())
      end
    end
    local twelve = tide.tensor(12)
    assert.same({ 8, 14, 6, -13, -12, 144 }, tide.stack({
      twelve & 10, twelve | 10, twelve ~ 10, ~twelve, -twelve, twelve ^ 2,
    }):tolist())
  end)

  it("refuse an integer division by zero", function()
    checks.fails(function() return tide.tensor({ 1, 2 }) // tide.tensor({ 1, 0 }) end, "division by zero", "element 2")
    checks.fails(function() return tide.tensor(1) % 0 end, "division by zero")
  end)

  it("name the shapes that do not broadcast", function()
    checks.fails(function() return tide.ones(2, 3) + tide.ones(2) end, "add: cannot broadcast f32[2, 3] with f32[2]")
  end)
end)

describe("in-place ops", function()
  it("return the handle that they wrote to", function()
    local x = tide.zeros(2)
    assert.is_true(rawequal(x, x:add_(1)) and rawequal(x, tide.nn.functional.relu(x, { inplace = true })))
  end)

  it("read overlapping operands before writing", function()
    local a = tide.tensor({ { 1, 2 }, { 3, 4 } })
    assert.same({ { 2, 5 }, { 5, 8 } }, a:add_(a.T):tolist())
    assert.same({ { 0, 0 }, { 3, 3 } }, a:sub_(a[1]):tolist())
  end)

  it("refuse a result that does not fit, and change nothing", function()
    local x = tide.tensor({ 1, 2 })
    checks.fails(function() x:add_(0.5) end, "add_", "f32[2]", "i64[2]")
    checks.fails(function() x:mul_(tide.ones(2, 2):long()) end, "i64[2, 2]", "shapes must be equal")
    checks.fails(function() x:expand(2, 2):add_(1) end, "share memory")
    checks.fails(function() x:floor_divide_(tide.tensor({ 2, 0 })) end, "zero")
    assert.same({ 1, 2 }, x:tolist())
  end)
end)

describe("the vectorised functions", function()
  local original, available = core.get_isa()
  teardown(function() core.set_isa(original) end)

  local function erf(x) -- 2/sqrt(pi) exp(-x^2) sum x (2x^2)^n / (2n+1)!!
    local term, sum = x, x
    for n = 1, 200 do
      term = term * 2 * x * x / (2 * n + 1)
      sum = sum + term
    end
    return 2 / math.sqrt(math.pi) * math.exp(-x * x) * sum
  end

  local function tanh(x) return 1 - 2 / (math.exp(2 * x) + 1) end

  for _, isa in ipairs(available) do
    it("are within a few ulp with " .. isa, function()
      core.set_isa(isa)
      for name, case in pairs({
        exp = { math.exp, tide.linspace(-87, 88, 2001) },
        log = { math.log, tide.linspace(-100, 88, 2000):exp() },
        tanh = { tanh, tide.linspace(-10, 10, 2000) },
        erf = { erf, tide.linspace(-5, 5, 2000) },
      }) do
        local results, worst = tide[name](case[2]):tolist(), 0
        for i, x in ipairs(case[2]:tolist()) do
          worst = math.max(worst, math.abs(results[i] / case[1](x) - 1))
        end
        assert.is_true(worst < 3 * 2 ^ -23, name)
      end
    end)

    it("treat the ends of the range as libm does with " .. isa, function()
      core.set_isa(isa)
      local inf, nan = math.huge, 0 / 0
      local x = tide.tensor({ -inf, -200, 0, 200, inf, nan })
      checks.near({ 0, 0, 1, inf, inf, nan }, x:exp(), 0)
      checks.near({ nan, nan, -inf, math.log(200), inf, nan }, x:log())
      checks.near({ -1, -1, 0, 1, 1, nan }, x:tanh(), 0)
      checks.near({ -1, -1, 0, 1, 1, nan }, x:erf(), 0)
      checks.near({ 0, 0, 0.5, 1, 1, nan }, x:sigmoid(), 0)
      checks.near({ 0, 0, 0, 200, inf, nan }, x:relu(), 0)
      checks.near({ 0, 0, math.log(2), 200, inf, nan }, tide.nn.functional.softplus(x))
    end)
  end
end)

describe("reductions", function()
  checks.with_settings_restored()

  it("do not lose small terms in a long sum", function()
    assert.equal(2 ^ 25, tide.ones(1):expand(1 << 25):sum():item())
    checks.near({ 1e5, 1e5 }, tide.full({ 1000000, 2 }, 0.1):sum(1), 0.01)
  end)

  it("find the variance beside a large mean", function()
    checks.near(5 / 3, tide.tensor({ 10000.0, 10001, 10002, 10003 }):var())
  end)

  it("give the same bits on any number of threads", function()
    local x, results = tide.randn(700, 900, { dtype = "float64" }), {}
    for count = 1, 3 do
      tide.set_num_threads(count)
      results[count] = x:sum():tobytes() .. x:sum(1):tobytes() .. x:sum(2):tobytes()
    end
    assert.is_true(results[1] == results[2] and results[1] == results[3])
  end)

  it("let NaN win, and refuse to choose from nothing", function()
    local x = tide.tensor({ 1, 0 / 0, 3 })
    checks.near({ 0 / 0, 0 / 0, 2 }, { x:max():item(), x:min():item(), x:argmax():item() })
    assert.equal(0, tide.zeros(0):sum():item())
    checks.fails(function() tide.zeros(0):max() end, "f32[0]", "no elements")
  end)
end)
