local checks = require("spec.support.checks")
local tide = require("tide")

-- Element [i][j][k] is the number with the digits i, j and k.
local function digits()
  return tide.arange(1, 3):view(2, 1, 1) * 100 + tide.arange(1, 4):view(3, 1) * 10 + tide.arange(1, 5)
end

describe("reading x[...]", function()
  local x = digits()

  it("takes positions, from either end", function()
    assert.same({ 231, 232, 233, 234 }, x[2][-1]:tolist())
    assert.equal(123, x[{ 1, 2, 3 }]:item())
  end)

  it("takes inclusive ranges, which keep their dim", function()
    assert.same({ { 211, 213 }, { 221, 223 } }, x[{ 2, { 1, 2 }, { 1, -1, 2 } }]:tolist())
    assert.same({ 1, 3, 4 }, x[{ { 2, 2 } }].shape)
    assert.same({ 2, 0, 4 }, x[{ {}, { 4, 3 } }].shape)
    assert.same({ 0, 3, 4 }, x[{ { 1, 0 } }].shape)
  end)

  it("skips dims with ...", function()
    assert.same({ 214, 224, 234 }, x[{ 2, "...", 4 }]:tolist())
    assert.same({ 2, 3, 4 }, x["..."].shape)
  end)

  it("takes masks", function()
    assert.same({ 233, 234 }, x[x:gt(232)]:tolist())
    assert.same({ { 111, 131 }, { 211, 231 } }, x[{ {}, tide.tensor({ true, false, true }), 1 }]:tolist())
  end)

  it("places the dims of index tensors as NumPy does", function()
    local pair, rows = tide.tensor({ 2, 1 }), tide.tensor({ 3, -3 })
    assert.same({ { 132, 111 }, { 232, 211 } }, x[{ {}, rows, pair }]:tolist())
    assert.same({ { 212, 222, 232 }, { 111, 121, 131 } }, x[{ pair, {}, pair }]:tolist())
    assert.same({ 2, 1, 2, 4 }, x[{ {}, rows:view(1, 2) }].shape)
  end)

  it("gives views for positions and ranges", function()
    local y = digits()
    y[{ 1, { 2, 3 } }]:zero_()
    assert.same({ 111, 0, 0 }, y[{ 1, {}, 1 }]:tolist())
  end)

  it("lets ipairs walk the first dim", function()
    local firsts = {}
    for i, row in ipairs(x[1]) do firsts[i] = row[1]:item() end
    assert.same({ 111, 121, 131 }, firsts)
  end)

  it("refuses what is out of range", function()
    checks.fails(function() return x[0] end, "position 0", "count from 1", "1..2")
    checks.fails(function() return x[3] end, "position 3", "dim 1 of i64[2, 3, 4]")
    checks.fails(function() return x[{ 1, { 2, 4 } }] end, "position 4", "dim 2")
    checks.fails(function() return x[{ 1, { 3, 1 } }] end, "backwards")
    checks.fails(function() return x[{ { 1, 2, 0 } }] end, "step 0")
    checks.fails(function() return x[tide.tensor({ 0 })] end, "position 0", "count from 1")
    checks.fails(function() return x[{ 1, 1, 1, 1 }] end, "3 dims", "4")
    checks.fails(function() return x[1.5] end, "1.5")
    checks.fails(function() return x[tide.ones(1)] end, "int64", "f32[1]")
    checks.fails(function() return x[tide.tensor({ true })] end, "bool[1]", "does not match")
  end)
end)

describe("assigning to x[...]", function()
  it("broadcasts numbers and tensors", function()
    local x = tide.zeros(2, 3)
    x[1] = 1
    x[{ {}, { 2, 3 } }] = tide.tensor({ 5, 6 })
    x[x:eq(0)] = -1
    assert.same({ { 1, 5, 6 }, { -1, 5, 6 } }, x:tolist())
  end)

  it("writes where reading reads", function()
    local x, key = digits(), { {}, tide.tensor({ 3, 1 }), tide.tensor({ 2, 4 }) }
    x[key] = tide.tensor({ { 1, 2 }, { 3, 4 } })
    assert.same({ 1, 2, 3, 4 }, { x[1][3][2]:item(), x[1][1][4]:item(), x[2][3][2]:item(), x[2][1][4]:item() })
  end)

  it("reads an overlapping value before writing", function()
    local x = tide.arange(5)
    x[{ { 2, 5 } }] = x[{ { 1, 4 } }]
    assert.same({ 0, 0, 1, 2, 3 }, x:tolist())
    local order = tide.tensor({ 2, 3, 1 })
    order[order] = order
    assert.same({ 1, 2, 3 }, order:tolist())
  end)

  it("changes nothing when it fails", function()
    local x = tide.arange(3)
    checks.fails(function() x[tide.tensor({ 1, 4 })] = 9 end, "position 4")
    checks.fails(function() x[1] = 2.5 end, "fraction 2.5")
    checks.fails(function() x[{}] = tide.tensor({ 1, 2, 2.5 }) end, "fraction")
    checks.fails(function() x[{}] = tide.arange(2) end, "i64[2]", "i64[3]")
    checks.fails(function() x[1] = nil end, "nil")
    assert.same({ 0, 1, 2 }, x:tolist())
  end)
end)
