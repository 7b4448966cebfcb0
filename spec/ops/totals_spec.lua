local checks = require("spec.support.checks")
local tide = require("tide")

local INF = math.huge
local T = tide.tensor

local function gradient(f, values)
  return tide.grad(function(x) return f(x):sum() end)(T(values))
end

describe("a reduction down columns", function()
  it("takes in every row, however many there are", function()
    local columns = tide.arange(1, 601):float()
    for rows = 1, 9 do
      local x = tide.arange(1, rows + 1):float():outer(columns)
      assert.same((columns * (rows * (rows + 1) // 2)):tolist(), x:sum(1):tolist())
      assert.same((columns * rows):tolist(), x:amax(1):tolist())
    end
  end)
end)

describe("running totals", function()
  it("go on growing where float32 would stall", function()
    local x = tide.ones(1001)
    x[1] = 2 ^ 24
    assert.equal(2 ^ 24 + 1000, x:cumsum(1)[-1]:item())
  end)

  it("widen integers and bools to int64", function()
    assert.same({ 200, 400 }, T({ 200, 200 }):byte():cumsum(1):tolist())
    assert.same({ 1, 1, 2 }, T({ true, false, true }):cumsum(1):tolist())
    assert.equal(3486784401, tide.full({ 20 }, 3):char():prod():item())
  end)

  it("run down more columns than one group holds", function()
    local x = tide.arange(3 * 600):view(3, 600)
    assert.is_true(tide.equal(x:sum(1), x:cumsum(1)[3]))
  end)

  it("let a sum be overwritten before its gradient is taken", function()
    assert.same({ 6, 4, 2 }, gradient(function(x) return x:cumsum(1):mul_(2) end, { 1.0, 2, 3 }):tolist())
  end)

  it("differentiate products through zeros", function()
    assert.same({ 0, 6, 0 }, gradient(tide.prod, { 2.0, 0, 3 }):tolist())
    assert.same({ 0, 0, 0 }, gradient(tide.prod, { 0.0, 0, 3 }):tolist())
    assert.same({ 1, 8, 0, 0 }, gradient(function(x) return x:cumprod(1) end, { 2.0, 0, 3, 0 }):tolist())
  end)

  it("add exponentials that would overflow or vanish", function()
    local values = { -INF, -INF, 1000, 1000 }
    checks.near({ -INF, -INF, 1000, 1000.6931 }, T(values):logcumsumexp(1), 1e-3)
    checks.near({ 0, 0, 1.5, 0.5 }, gradient(function(x) return x:logcumsumexp(1) end, values), 1e-3)
  end)
end)

describe("norms", function()
  it("have a gradient of 0 at 0", function()
    for _, p in ipairs({ 0.5, 1, 2, 3, INF }) do
      assert.same({ 0, 0 }, gradient(function(x) return x:norm(p) end, { 0.0, 0 }):tolist())
      checks.near({ 0, -1 }, gradient(function(x) return x:norm(p) end, { 0.0, -3 }))
    end
  end)

  it("square float16 without overflow", function()
    assert.equal(500, T({ 300.0, 400 }):half():norm():item())
  end)

  it("say what they cannot measure", function()
    checks.fails(function() T({ 3, 4 }):norm() end, "norm", "int64")
    checks.fails(function() tide.linalg.matrix_norm(tide.ones(3)) end, "two dims", "f32[3]")
    checks.fails(function() tide.linalg.norm(tide.ones(2, 2), 3) end, "order 3")
    checks.fails(function() tide.linalg.norm(tide.ones(2, 2, 2), 2) end, "one dim or two")
  end)
end)

describe("cdist", function()
  it("gives the same by a product as by blocks of differences", function()
    tide.manual_seed(1)
    local x, y = tide.randn(40, 30):double(), tide.randn(2, 500, 30):double()
    assert.is_true(tide.allclose(tide.cdist(x, y), tide.cdist(x, y, 2, "donot_use_mm_for_euclid_dist")))
  end)

  it("answers at once for more rows than could ever be compared", function()
    local rows = tide.ones(1, 1):expand(1 << 45, 1)
    checks.fails(function() tide.cdist(rows, rows:narrow(1, 1, 1 << 20), 3) end, "cdist", "out of memory")
    checks.fails(function() tide.cdist(rows, rows:narrow(1, 1, 1 << 20), 1) end, "cdist", "too large")
  end)

  it("has a finite gradient between a row and itself", function()
    for _, method in ipairs({ "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist" }) do
      local grad = gradient(function(x) return tide.cdist(x, x, 2, method) end, { { 0.0, 0 }, { 3, 4 } })
      checks.near({ { -1.2, -1.6 }, { 1.2, 1.6 } }, grad)
    end
  end)
end)
