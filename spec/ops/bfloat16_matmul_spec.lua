local tide = require("tide")
local F = tide.nn.functional

-- Sums of small whole numbers are exact in float32, so each result must be the exact one, rounded once.
describe("bfloat16 products", function()
  local function whole(...)
    return tide.randint(-4, 5, { ... }):bfloat16()
  end

  local function assert_exact(f, ...)
    local wide = {}
    for i, x in ipairs({ ... }) do
      wide[i] = x:double()
    end
    assert.is_true(tide.equal(f(table.unpack(wide)):bfloat16(), f(...)))
  end

  local layouts = {
    whole,
    function(rows, columns) return whole(columns, rows).T end,
    function(rows, columns) return whole(rows, columns, 2):select(3, 2) end,
    function(rows, columns) return whole(1, columns):expand(rows, columns) end,
  }

  it("are exact in every layout, across the edges of tiles and blocks", function()
    for _, sizes in ipairs({
      { 1, 2, 2 }, { 3, 0, 4 }, { 5, 3, 17 }, { 7, 33, 49 }, { 17, 64, 65 }, { 4, 9, 1 }, { 259, 34, 35 },
      { 1, 514, 270 }, { 20, 1027, 33 },
    }) do
      local rows, depth, columns = table.unpack(sizes)
      for _, left in ipairs(layouts) do
        for _, right in ipairs(layouts) do
          assert_exact(tide.matmul, left(rows, depth), right(depth, columns))
          assert_exact(F.linear, left(rows, depth), right(columns, depth), whole(columns))
        end
      end
    end
    assert_exact(F.linear, whole(530, 520), whole(270, 520), whole(270))
  end)

  it("broadcast stacks of matrices", function()
    assert_exact(tide.matmul, whole(2, 1, 9, 20), whole(3, 20, 18))
    assert_exact(tide.matmul, whole(5, 3, 20):transpose(1, 2), whole(20, 18))
  end)

  it("keep what lies beside an odd depth out of the sums", function()
    local x = tide.full({ 4, 4 }, math.huge, { dtype = "bfloat16" }):narrow(1, 1, 3):narrow(2, 1, 3):fill_(1)
    assert.same({ 3, 3, 3 }, x:mm(x.T)[3]:tolist())
    assert.same({ 3, 3, 3 }, x.T:mm(x)[3]:tolist())
  end)
end)
