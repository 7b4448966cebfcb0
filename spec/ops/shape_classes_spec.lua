-- The paths that kernels take only for some classes of shape, or with several threads, beside plain Lua loops.
local checks = require("spec.support.checks")
local layouts = require("spec.support.layouts")
local map = require("spec.support.map")
local tide = require("tide")

local NAN, INFINITY = 0 / 0, math.huge

-- A nested list of f(row, column).
local function matrix(rows, columns, f)
  local list = {}
  for i = 1, rows do
    list[i] = {}
    for j = 1, columns do
      list[i][j] = f(i, j)
    end
  end
  return list
end

-- Whole numbers from 1 to `count`, in no order.
local function scrambled(count)
  return function(i, j) return (i * i * 31 + j * j * 17 + i * j) % 101 % count + 1 end
end

local function floats(list)
  return tide.tensor(list):float()
end

local function assert_holds(expected, x)
  assert.is_true(tide.equal(tide.tensor(expected):to(x.dtype), x))
end

for _, layout in ipairs({ "contiguous", "strided", "permuted" }) do
  local lay = layouts[layout]

  describe(layout .. " tensors with short rows", function()
    local at = scrambled(50)
    local list = matrix(1500, 3, at)

    it("broadcast with a row, a column and a number, also in place", function()
      local x, row = lay(floats(list)), tide.tensor({ 100, 200, 300 })
      assert_holds(matrix(1500, 3, function(i, j) return at(i, j) + 200 * j end), x:add(row, { alpha = 2 }))
      local column = tide.arange(1, 1501):view(-1, 1)
      assert_holds(matrix(1500, 3, function(i, j) return at(i, j) * i end), x:mul_(column))
    end)

    it("sum along either dim", function()
      local totals = { 0, 0, 0 }
      for _, row in ipairs(list) do
        totals = map(totals, function(total, j) return total + row[j] end)
      end
      local x = lay(floats(list))
      assert_holds(totals, x:sum(1))
      assert_holds(map(list, function(row) return row[1] + row[2] + row[3] end), x:sum(2))
    end)

    it("locate the first NaN, or else the first extreme", function()
      local x = lay(floats({ { 1, 5, 5 }, { 2, NAN, NAN }, { 7, 0, 0 }, { NAN, 9, -9 } }):tile(200, 1))
      assert.is_true(tide.equal(tide.tensor({ 2, 2, 1, 1 }):tile(200), x:argmax(2)))
      assert.is_true(tide.equal(tide.tensor({ 1, 2, 2, 1 }):tile(200), x:argmin(2)))
    end)
  end)

  describe("writing at many " .. layout .. " positions", function()
    local SIDE = 260
    local position = scrambled(7)
    local index = lay(tide.tensor(matrix(SIDE, SIDE, position)))
    local source = lay(floats(matrix(SIDE, SIDE, function(i, j) return i + 2 * j end)))

    it("adds every duplicate, and keeps the last", function()
      local sums, lasts = matrix(SIDE, 7, function() return 0 end), matrix(SIDE, 7, function() return 0 end)
      for i = 1, SIDE do
        for j = 1, SIDE do
          sums[i][position(i, j)] = sums[i][position(i, j)] + i + 2 * j
          lasts[i][position(i, j)] = i + 2 * j
        end
      end
      assert_holds(sums, tide.zeros(SIDE, 7):scatter_add(2, index, source))
      assert_holds(sums, tide.zeros(7, SIDE):scatter_add(1, index:t(), source:t()):t())
      assert_holds(lasts, tide.zeros(SIDE, 7):scatter(2, index, source))
    end)

    it("keeps the last in row-major order where every dim has duplicates", function()
      local x = tide.zeros(2)
      x[lay(tide.tensor({ { 1, 2 }, { 2, 1 } }))] = floats({ { 1, 2 }, { 3, 4 } })
      assert.same({ 4, 3 }, x:tolist())
    end)
  end)
end

describe("reading at many positions", function()
  it("refuses one bad position wherever it lies", function()
    local index = tide.ones(300, 300, { dtype = "int64" })
    index[{ 299, 7 }] = 301
    checks.fails(function() tide.zeros(300, 300):gather(2, index) end, "301", "out of range")
    checks.fails(function() tide.zeros(300, 64):index_select(1, index[299]) end, "301", "out of range")
  end)
end)

describe("argmax of a long row", function()
  it("finds the first NaN, or else the first of ties", function()
    local x = tide.full({ 700 }, -INFINITY)
    assert.equal(1, x:argmax():item())
    x[300], x[600] = 5, 5
    assert.same({ 300, 300 }, { x:argmax():item(), x:clamp_min(0):long():argmax():item() })
    x[650], x[690] = NAN, NAN
    assert.same({ 650, 650 }, { x:argmax():item(), x:argmin():item() })
  end)
end)

describe("small products", function()
  it("total a long strided dot product", function()
    local x = layouts.strided(tide.arange(1, 70002):double())
    assert.equal(70001 * 70002 * 140003 // 6, x:dot(x):item())
  end)

  it("multiply many tiny matrices", function()
    local x = floats({ { 1, 2, 3 }, { 4, 5, 6 } }):tile(900, 1, 1)
    assert.is_true(tide.equal(floats({ { 14, 32 }, { 32, 77 } }):expand(900, 2, 2), x:bmm(x:transpose(2, 3))))
  end)
end)

describe("overlapping windows", function()
  it("add up their gradients in every row", function()
    local x = tide.zeros(9000, 6, { requires_grad = true })
    x:unfold(2, 4, 1):sum():backward()
    assert.is_true(tide.equal(floats({ 1, 2, 3, 3, 2, 1 }):expand(9000, 6), x.grad))
  end)
end)

describe("quantile of a long row", function()
  it("finds its two ranks, unless there is a NaN", function()
    local x = tide.randperm(1001):float():tile(2, 1)
    x[{ 2, 5 }] = NAN
    for q, expected in pairs({ [0] = 1, [0.2505] = 251.5, [1] = 1001 }) do
      checks.near({ expected, NAN }, x:quantile(q, 2), 1e-3)
    end
  end)
end)

describe("cummax", function()
  it("gives the latest of ties and of NaN, along either dim", function()
    local x = floats({ 1, 3, 3, 2, NAN, 9, NAN }):tile(2, 1)
    for dim, lines in ipairs({ x:t(), x }) do
      local values, positions = lines:cummax(dim)
      checks.near({ 1, 3, 3, 3, NAN, NAN, NAN }, values:select(3 - dim, 2))
      assert.same({ 1, 2, 3, 3, 5, 5, 7 }, positions:select(3 - dim, 2):tolist())
    end
  end)
end)

describe("grid_sample", function()
  it("reads no pixel for a point outside the image", function()
    local image, grid = tide.full({ 1, 1, 2, 2 }, INFINITY), floats({ 3, 0, 0, -1e30, NAN, 0 }):view(1, 1, 3, 2)
    checks.near({ 0, 0, NAN }, tide.nn.functional.grid_sample(image, grid):flatten())
  end)
end)

describe("gelu in float32", function()
  it("agrees with float64 from one tail to the other", function()
    local gelu = tide.nn.functional.gelu
    local x = tide.cat({ tide.linspace(-8, 8, 4001), floats({ 1e-30, 1e30, -1e30, INFINITY, NAN }) })
    assert.is_true(tide.allclose(gelu(x), gelu(x:double()):float(), 3e-7, 1e-7, true))
  end)
end)

describe("the gamma functions in float32", function()
  it("agree with float64 to the last places, at their zeros and poles too", function()
    local special = { 0, -0.0, 1, 2, 1.0001, 1.4616321, -2.457, -3, 1e-40, -1e-40, 1e30, -8e6 - 0.5, INFINITY, NAN }
    local x = tide.cat({ tide.linspace(-20.03, 20, 2001), floats(special) })
    for _, name in ipairs({ "lgamma", "digamma" }) do
      assert.is_true(tide.allclose(x[name](x), x[name](x:double()):float(), 5e-7, 0, true), name)
    end
  end)
end)
