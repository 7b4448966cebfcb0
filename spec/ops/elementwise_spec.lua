local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")

local INF, NAN = math.huge, 0 / 0
local EDGES = { 0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 1e-42, 89.2, -89.2, 3e38, -3e38, INF, -INF, NAN }

-- Floats of every magnitude, as many again of everyday size, and the edges.
local function floats(scale)
  local any_bits = tide.frombuffer(tide.randint(256, { 40000 }, { dtype = "uint8" }):tobytes(), { dtype = "float32" })
  return tide.cat({ any_bits, tide.randn(10000) * scale, tide.tensor(EDGES) })
end

-- `exact` is float64, and so comes from the C library. Zeros must have its sign.
local function check_ulps(limit, actual, exact, inputs)
  local rounded = exact:float()
  local ulp = (exact:abs():log2():floor() - 23):clamp_min(-149):exp2()
  local is_close = (actual:double() - exact):abs():le(ulp * limit) & rounded:isfinite() | actual:eq(rounded)
  local is_right = is_close & actual:signbit():eq(rounded:signbit()) | actual:isnan() & exact:isnan()
  local wrong = (~is_right):nonzero()
  if #wrong > 0 then
    local at = wrong[1]:item()
    error(("%d are wrong; %s gives %.9g, not %.9g"):format(#wrong, inputs[at], actual[at]:item(), exact[at]:item()))
  end
end

describe("float32's vector functions", function()
  local original, instruction_sets = core.get_isa()
  before_each(function() tide.manual_seed(1) end)
  after_each(function() core.set_isa(original) end)

  for _, name in ipairs({
    "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh",
    "expm1", "exp2", "log2", "log10", "erfc", "erfinv",
  }) do
    it("keep " .. name .. " within 4 ulp", function()
      local x = floats(1.5)
      for _, isa in ipairs(instruction_sets) do
        core.set_isa(isa)
        check_ulps(4, tide[name](x), tide[name](x:double()), x)
      end
    end)
  end

  for _, name in ipairs({ "pow", "atan2", "hypot" }) do
    it("keep " .. name .. " within 4 ulp", function()
      local edges = tide.tensor(EDGES)
      local x = tide.cat({ floats(3), floats(9), edges:view(-1, 1):expand(#edges, #edges):flatten() })
      local y = tide.cat({ floats(3), floats(20):round(), edges:expand(#edges, #edges):flatten() })
      for _, isa in ipairs(instruction_sets) do
        core.set_isa(isa)
        check_ulps(4, tide[name](x, y), tide[name](x:double(), y:double()), tide.stack({ x, y }, 2))
      end
    end)
  end

  it("are exact at whole powers", function()
    local n = tide.arange(-20, 21):float()
    assert.same(n:tolist(), n:exp2():log2():tolist())
    assert.same({ 0, 1, 3, 7, 10 }, tide.tensor({ 1, 10, 1e3, 1e7, 1e10 }):log10():tolist())
    assert.same({ 1024, -243, 10000 }, tide.tensor({ 2.0, -3, 10 }):pow(tide.tensor({ 10, 5, 4 })):tolist())
  end)
end)

local function doubles(values)
  return tide.tensor(values, { dtype = "float64" })
end

describe("special functions", function()
  it("invert erf, far into its tails", function()
    local y = doubles({ 1e-200, -1e-5, 0.3, -0.9, 1.5 })
    checks.near(tide.ones(5), y:erf():erfinv() / y, 1e-14)
    local gaps = doubles({ 2 ^ -20, 2 ^ -24, 2 ^ -26, 2 ^ -53 })
    checks.near(tide.ones(4), (1 - gaps):erfinv():erfc() / gaps, 1e-13)
    checks.near({ -INF, INF, NAN }, doubles({ -1, 1, 1.5 }):erfinv())
  end)

  it("give the gamma function's derivatives on both sides of zero", function()
    local euler, at_half = 0.5772156649015329, -0.5772156649015329 - 2 * math.log(2)
    checks.near({ -euler, at_half, at_half + 2 }, doubles({ 1, 0.5, -0.5 }):digamma(), 1e-14)
    checks.near(doubles({ 1.25 }):digamma() + math.pi, doubles({ -0.25 }):digamma(), 1e-14)
    checks.near({ -INF, NAN, INF, NAN }, doubles({ 0, -3, INF, -INF }):digamma())
    checks.near({ math.pi ^ 2 / 6, math.pi ^ 2 / 2 + 4 }, tide.polygamma(1, doubles({ 1, -0.5 })), 1e-13)
    checks.near({ math.pi ^ 4 }, tide.polygamma(3, doubles({ 0.5 })), 1e-12)
    checks.fails(function() tide.polygamma(-1, doubles({ 1 })) end, "n must be in 0..170", "-1")
  end)

  it("take limits where the formula has none", function()
    local x = tide.tensor({ -INF, INF, -INF, 1000 })
    checks.near({ -INF, INF, 2, 1000.6931 }, x:logaddexp(tide.tensor({ -INF, INF, 2, 1000 })), 1e-3)
    checks.near({ 0, 0, NAN }, tide.xlogy(0, tide.tensor({ 0, INF, NAN })))
    checks.near({ 1, 0 }, tide.tensor({ 0, 1 }):sinc())
    checks.near({ NAN, -INF, 0, INF, NAN }, tide.tensor({ -0.5, 0, 0.5, 1, 1.5 }):logit())
  end)
end)

describe("blends", function()
  it("reach both ends of lerp exactly", function()
    local from, to = tide.tensor({ 1e8, 1e8 }), tide.tensor({ 1.0, 1 })
    assert.same({ 1e8, 1 }, from:lerp(to, tide.tensor({ 0.0, 1 })):tolist())
  end)

  it("replace infinities by the dtype's extremes", function()
    assert.same({ 0, 65504, -65504, 2 }, tide.tensor({ NAN, INF, -INF, 2 }):half():nan_to_num():tolist())
  end)

  it("let numbers win over NaN in fmax and fmin", function()
    local x, y = tide.tensor({ NAN, 1, NAN, 4 }), tide.tensor({ 2, NAN, NAN, 3 })
    checks.near({ { 2, 1, NAN, 4 }, { 2, 1, NAN, 3 } }, tide.stack({ x:fmax(y), x:fmin(y) }))
  end)
end)

describe("second names", function()
  it("are functions, methods and twins too", function()
    assert.same({ 0, 1 }, tide.clip(tide.tensor({ -1, 2 }), 0, 1):tolist())
    assert.same({ true, false }, tide.tensor({ -3, 2 }):absolute_():greater(2):tolist())
  end)
end)

describe("whole numbers", function()
  it("shift by any amount, and keep their sign to the right", function()
    local amounts = tide.tensor({ 1, 63, 64, -1 })
    assert.same({ -10, math.mininteger, 0, 0 }, (-5 << amounts):tolist())
    assert.same({ -3, -1, -1, -1 }, (-5 >> amounts):tolist())
    assert.same({ 144 }, (tide.tensor({ 200 }, { dtype = "uint8" }) << 1):tolist())
    checks.fails(function() return tide.ones(2) << 1 end, "bitwise_left_shift", "float32")
  end)

  it("have common divisors and multiples that are never negative", function()
    local x, y = tide.tensor({ -12, 0, 0, 7 }), tide.tensor({ 18, 5, 0, -1 })
    assert.same({ { 6, 5, 0, 1 }, { 36, 0, 0, 7 } }, { x:gcd(y):tolist(), x:lcm(y):tolist() })
  end)
end)

describe("a cast from floats to narrow integers", function()
  it("truncates, and gives what x86 does beyond int32", function()
    for _, dtype in ipairs({ "float32", "float64" }) do
      local x = tide.tensor({ -2.9, 300.5, 3e9, NAN }, { dtype = dtype }):tile(5)
      assert.same({ -2, 300, -(1 << 31), -(1 << 31) }, x:int()[{ { -4, -1 } }]:tolist())
      assert.same({ 254, 44, 0, 0 }, x:byte()[{ { 1, 4 } }]:tolist())
    end
  end)
end)

describe("a cast between float16 and float32", function()
  it("gives the same values in vectors as one by one", function()
    local function spaced(x) return tide.stack({ x, x }, 2)[{ {}, 1 }] end
    local halves = tide.frombuffer(tide.arange(1 << 16):short():tobytes(), { dtype = "float16" })
    assert.is_true(tide.allclose(spaced(halves):float(), halves:float(), 0, 0, true))
    local ties = halves:float() * (1 + 2 ^ -11)
    assert.is_true(tide.allclose(spaced(ties):half(), ties:half(), 0, 0, true))
  end)
end)
