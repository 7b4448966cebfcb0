local checks = require("spec.support.checks")
local tide = require("tide")
local F = tide.nn.functional

local INF, NAN = math.huge, 0 / 0
local T = tide.tensor

local function lists(...)
  local results = { ... }
  for i, x in ipairs(results) do
    results[i] = x:tolist()
  end
  return results
end

describe("positions count from 1", function()
  local x = T({ 5, 9, 1 })

  it("when they are returned", function()
    assert.same({ { 1, 5, 9 }, { 3, 1, 2 } }, lists(x:sort()))
    assert.same({ { 2, 1, 3 } }, lists(x:argsort({ descending = true })))
    assert.same({ { 9, 5 }, { 2, 1 } }, lists(x:topk(2)))
    assert.same({ 1, 3 }, lists(x:kthvalue(1)))
    assert.same({ 5, 1 }, lists(x:median(1)))
    assert.same({ 5, 1 }, lists(x:nanmedian(1)))
    assert.same({ 7, 4 }, lists(T({ 9, 7, 9, 7, 1 }):mode()))
    assert.same({ { 5, 9, 9 }, { 1, 2, 2 } }, lists(x:cummax(1)))
    assert.same({ { 5, 5, 1 }, { 1, 1, 3 } }, lists(x:cummin(1)))
    assert.same({ { 1, 5, 9 }, { 2, 3, 1 } }, lists(x:unique({ return_inverse = true })))
    assert.same({ { 4, 2, 4 }, { 1, 1, 2, 3 }, { 2, 1, 1 } }, lists(T({ 4, 4, 2, 4 }):unique_consecutive(true, true)))
    assert.same({ 7, 1 }, lists(T(7):sort()))
  end)

  it("as the place that a value would take", function()
    local sorted, values = T({ 1, 5, 5, 9 }), T({ 0, 5, 10 })
    assert.same({ 1, 2, 5 }, tide.searchsorted(sorted, values):tolist())
    assert.same({ 1, 4, 5 }, tide.bucketize(values, sorted, { right = true }):tolist())
    assert.equal(3, tide.searchsorted(x, 5.5, { sorter = x:argsort() }):item())
    assert.equal(5, tide.searchsorted(sorted:byte(), 300):item())
    checks.fails(function() tide.searchsorted(x, 1, { sorter = T({ 2, 0, 1 }) }) end, "position 0", "count from 1")
  end)

  it("as classes", function()
    assert.same({ 2, 0, 1 }, T({ 1, 3, 1 }):bincount():tolist())
    assert.same({ { 0, 0, 1 }, { 1, 0, 0 } }, F.one_hot(T({ 3, 1 })):tolist())
    checks.fails(function() T({ 1, 0 }):bincount() end, "class 0", "count from 1")
    checks.fails(function() F.one_hot(T({ 1, 0 }), 3) end, "0, element 2", "1..3")
    checks.fails(function() F.one_hot(T({ 4 }), 3) end, "4, element 1", "1..3")
    checks.fails(function() F.one_hot(T({ -1 }), 3) end, "-1, element 1", "1..3")
    checks.fails(function() T({ math.maxinteger }):bincount() end, "bincount")
  end)

  it("but k is a count", function()
    assert.same({ {}, {} }, lists(x:topk(0)))
    checks.fails(function() x:topk(4) end, "k is 4", "0..3")
    checks.fails(function() x:kthvalue(0) end, "k is 0", "1..3")
  end)
end)

describe("NaN", function()
  local x = T({ 2, NAN, -INF, 0.0, -NAN, INF, -0.0 })

  it("sorts as the largest value, while the zeros tie", function()
    assert.same({ 3, 4, 7, 1, 6, 2, 5 }, x:argsort():tolist())
    assert.same({ 2, 5, 6, 1, 4, 7, 3 }, x:half():argsort(1, true):tolist())
    checks.near({ NAN, NAN, INF }, (x:topk(3)))
    assert.same({ 4, 6, 2 }, tide.searchsorted(x:sort(), T({ 2, NAN, 0 })):tolist())
  end)

  it("wins a median, a quantile or a running extreme, unless it is left out", function()
    checks.near({ NAN, 2 }, lists(x:median(1)))
    checks.near({ NAN, 0, NAN, 0 }, lists(x:median(), x:nanmedian(), x:quantile(0.5), x:nanquantile(0.5)))
    checks.near({ { 2, NAN, NAN, NAN, NAN, NAN, NAN }, { 1, 2, 2, 2, 5, 5, 5 } }, lists(x:cummin(1)))
    checks.near({ 4, 2 }, lists(T({ 1, NAN, 3 }):nansum(), T({ 1, NAN, 3 }):nanmean()))
    checks.fails(function() x:nansum({ dtype = "int64" }) end, "nansum", "int64")
  end)

  it("equals nothing", function()
    checks.near({ -INF, 0, 2, INF, NAN, NAN }, x:unique())
    assert.same({ true, false, false }, tide.isin(T({ 2, NAN, 3 }), x):tolist())
  end)
end)

describe("sorting long lines", function()
  checks.with_settings_restored()

  local function stable_order(x)
    local values, order = x:tolist(), tide.arange(1, #x + 1):tolist()
    table.sort(order, function(a, b) return values[a] < values[b] or values[a] == values[b] and a < b end)
    return T(order)
  end

  for name, make in pairs({
    ["floats of every size"] = function(n) return tide.randn(n) * (tide.randn(n) * 15):exp() end,
    ["doubles that differ in their last bits"] = function(n) return 1 + tide.randint(999, { n }):double() * 2 ^ -52 end,
    ["integers of every size"] = function(n) return tide.randint(-9, 9, { n }) << tide.randint(64, { n }) end,
    ["bytes"] = function(n) return tide.randint(-128, 128, { n }, { dtype = "int8" }) end,
    ["equal values"] = function(n) return tide.ones(n) end,
    ["falling values"] = function(n) return tide.arange(n, 0, -1) end,
  }) do
    it("is stable for " .. name, function()
      tide.manual_seed(1)
      local x = make(5000)
      local order = stable_order(x)
      local values, positions = x:sort()
      assert.is_true(tide.equal(order, positions) and tide.equal(x[order], values))
      for _, k in ipairs({ 1, 30, 700, 4999 }) do
        assert.is_true(tide.equal(order:narrow(1, 1, k), select(2, x:topk(k, 1, false))))
        assert.is_true(tide.equal(x:argsort(1, true):narrow(1, 1, k), select(2, x:topk(k))))
        assert.equal(order[k]:item(), select(2, x:kthvalue(k)):item())
      end
    end)

    it("is the same for " .. name .. " when threads share a line", function()
      tide.manual_seed(1)
      local x = make(80000):view(-1, 2)
      local function results(threads)
        tide.set_num_threads(threads)
        return { x:argsort(1), x:sort(1, true), x:topk(25000, 1), select(2, x:kthvalue(25000, 1)) }
      end
      local expected = results(1)
      for i, actual in ipairs(results(5)) do
        assert.is_true(tide.equal(expected[i], actual))
      end
    end)
  end

  it("keeps each line to itself when threads share them", function()
    local x = tide.randn(700, 40)
    local positions = x:argsort(1)
    for _, column in ipairs({ 1, 21, 40 }) do
      assert.is_true(tide.equal(stable_order(x:select(2, column)), positions:select(2, column)))
    end
  end)
end)

describe("unique", function()
  it("puts rows in dictionary order", function()
    local x = T({ { 2, 1, 0 }, { 1, 9, 9 }, { 2, 1, 0 }, { 2, 0, 5 }, { 1, 9, 8 } })
    local expected = { { { 1, 9, 8 }, { 1, 9, 9 }, { 2, 0, 5 }, { 2, 1, 0 } }, { 4, 2, 4, 3, 1 }, { 1, 1, 1, 2 } }
    assert.same(expected, lists(x:unique({ return_inverse = true, return_counts = true, dim = 1 })))
    assert.same(expected[1], x.T:unique({ dim = 2 }).T:tolist())
  end)

  it("tells large integers apart", function()
    assert.same({ 1 << 53, (1 << 53) + 1 }, T({ (1 << 53) + 1, 1 << 53 }):unique():tolist())
  end)
end)

describe("quantile", function()
  it("interpolates as it is told, and puts several fractions first", function()
    local x = T({ { 4.0, 1, 2, 8 }, { 0, 30, 20, 10 } })
    checks.near({ { 1.75, 7.5 }, { 8, 30 } }, x:quantile(T({ 0.25, 1 }), 2))
    for method, expected in pairs({ lower = 1, higher = 2, midpoint = 1.5, nearest = 2 }) do
      assert.equal(expected, x[1]:quantile(0.25, { interpolation = method }):item())
    end
    checks.fails(function() x:quantile(50) end, "q must be in [0, 1]", "50")
  end)
end)

describe("histc", function()
  it("closes only the last bin, and ignores what is outside", function()
    assert.same({ 1, 2, 1 }, T({ 0, 1, 1.5, 3, -0.1, 3.1, NAN }):histc(3, 0, 3):tolist())
    assert.same({ { 2, 1 }, { 0, 2, 0 } }, lists(T({ 1.0, 2, 5 }):histc(2), T({ 4.0, 4 }):histc(3)))
  end)
end)
