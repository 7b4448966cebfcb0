-- The shape and index ops that take or return a position, and their writes to memory that overlaps.
local checks = require("spec.support.checks")
local map = require("spec.support.map")
local tide = require("tide")

local tensor = tide.tensor

local function grid()
  return tensor({ { 1.0, 2, 3 }, { 4, 5, 6 } })
end

local function lists(tensors)
  return map(tensors, function(x) return x:tolist() end)
end

describe("positions in an index", function()
  -- Each addresses the three columns of the grid.
  local OPS = {
    index_add = function(x, i) return x:index_add(2, i, tide.ones(2, 1)) end,
    index_copy = function(x, i) return x:index_copy(2, i, tide.zeros(2, 1)) end,
    index_fill = function(x, i) return x:index_fill(2, i, 9) end,
    index_reduce = function(x, i) return x:index_reduce(2, i, tide.full({ 2, 1 }, 2.0), "prod") end,
    index_select = function(x, i) return x:index_select(2, i) end,
    scatter_reduce = function(x, i) return x:scatter_reduce(2, i:view(1, 1), tensor({ { 8.0 } }), "amax") end,
    take = function(x, i) return x[2]:take(i) end,
    take_along_dim = function(x, i) return x:take_along_dim(i:view(1, 1), 2) end,
  }

  it("count from 1", function()
    local expected = {
      index_add = { { 2, 2, 3 }, { 5, 5, 6 } },
      index_copy = { { 0, 2, 3 }, { 0, 5, 6 } },
      index_fill = { { 9, 2, 3 }, { 9, 5, 6 } },
      index_reduce = { { 2, 2, 3 }, { 8, 5, 6 } },
      index_select = { { 1 }, { 4 } },
      scatter_reduce = { { 8, 2, 3 }, { 4, 5, 6 } },
      take = { 4 },
      take_along_dim = { { 1 }, { 4 } },
    }
    for name, op in pairs(OPS) do
      assert.same(expected[name], op(grid(), tensor({ 1 })):tolist(), name)
    end
  end)

  it("are refused outside 1..size, with the value and the range", function()
    for name, op in pairs(OPS) do
      for _, position in ipairs({ 0, 4, -4, math.maxinteger, math.mininteger }) do
        checks.fails(function() local _ = op(grid(), tensor({ position })) end, name, "position " .. position, "1..3")
      end
    end
  end)

  it("count from the end where PyTorch's do", function()
    assert.same({ 6, 1 }, grid():take(tensor({ -1, 1 })):tolist())
    assert.same({ { 1, 2, 0 }, { 4, 5, 0 } }, grid():index_fill(2, tensor({ -1 }), 0):tolist())
  end)

  it("are all checked before anything is written", function()
    local x = grid()
    checks.fails(function() x:index_fill_(2, tensor({ 1, 7 }), 0) end, "index_fill_: ", "element 2 of the index")
    assert.same(grid():tolist(), x:tolist())
  end)
end)

describe("positions that ops return or cut at", function()
  it("address the triangle that they list", function()
    local upper = tide.triu_indices(2, 3, 1)
    assert.same({ { 1, 1, 2 }, { 2, 3, 3 } }, upper:tolist())
    assert.same({ 2, 3, 6 }, grid()[{ upper[1], upper[2] }]:tolist())
    assert.same({ { 1, 2, 2 }, { 1, 1, 2 } }, tide.tril_indices(2, 3):tolist())
  end)

  it("list what a triangle keeps, wherever its diagonal lies", function()
    for _, shape in ipairs({ { 0, 3 }, { 3, 0 }, { 2, 4 }, { 4, 2 } }) do
      for _, offset in ipairs({ math.mininteger, -4, -3, -1, 0, 1, 3, 4, math.maxinteger }) do
        for _, name in ipairs({ "tril", "triu" }) do
          assert.same(tide[name](tide.ones(shape), offset):nonzero():t():tolist(),
            tide[name .. "_indices"](shape[1], shape[2], offset):tolist())
        end
      end
    end
  end)

  it("come from repeat_interleave and argwhere counting from 1", function()
    assert.same({ 2, 2, 4 }, tide.repeat_interleave(tensor({ 0, 2, 0, 1, 0 })):tolist())
    assert.same({ { 2, 2 }, { 2, 3 } }, grid():gt(4):argwhere():tolist())
    checks.fails(function() grid():repeat_interleave(tensor({ 3, -1 }), 1) end, "negative")
  end)

  it("start the pieces of tensor_split", function()
    assert.same({ { 1 }, { 2, 3, 4 }, { 5 } }, lists(tide.arange(1, 6):tensor_split({ 2, -1 })))
    checks.fails(function() grid():tensor_split({ 0 }) end, "count from 1")
  end)
end)

describe("dims and offsets", function()
  it("count dims from 1", function()
    assert.same({ { 4, 5, 6 }, { 1, 2, 3 } }, grid():flip(1):tolist())
    assert.same({ { 3, 1, 2 }, { 6, 4, 5 } }, grid():roll(1, 2):tolist())
    assert.same({ { 3, 6 }, { 2, 5 }, { 1, 4 } }, grid():rot90(1, { 1, 2 }):tolist())
    assert.same({ 3, 4, 2 }, { table.unpack(tide.ones(2, 3, 4):movedim(1, -1).shape) })
    for _, misuse in ipairs({
      function() grid():flip(0) end,
      function() grid():roll(1, 0) end,
      function() grid():movedim(0, 1) end,
      function() grid():unfold(0, 1, 1) end,
      function() grid():diagonal(0, 0, 1) end,
      function() grid():repeat_interleave(2, 0) end,
      function() tide.tensordot(grid(), grid(), { { 0 }, { 1 } }) end,
    }) do
      checks.fails(misuse, "count from 1")
    end
  end)

  it("take an offset of 0 as the main diagonal, and any other however large", function()
    assert.same({ 1, 5 }, grid():diagonal(0):tolist())
    assert.same({ { 0, 2, 3 }, { 0, 0, 6 } }, grid():triu(1):tolist())
    assert.same({}, grid():diagonal(math.mininteger):tolist())
    assert.same(grid():tolist(), grid():tril(math.maxinteger):tolist())
    assert.same({ 2, 3, 1 }, grid()[1]:roll(math.mininteger + 1):tolist())
    checks.fails(function() grid():tile(math.maxinteger) end, "overflows")
  end)
end)

describe("writing in place", function()
  it("reads a source that overlaps as it was before", function()
    local x = tensor({ 1.0, 2, 3 })
    assert.same({ 4, 3, 5 }, x:index_add_(1, tensor({ 2, 3, 1 }), x):tolist())
    assert.same({ 5, 3, 4 }, x:index_copy_(1, tensor({ 3, 2, 1 }), x):tolist())
    assert.same({ 5, 5, 3 }, x:masked_scatter_(tensor({ false, true, true }), x):tolist())
    local square = tensor({ { 1, 2 }, { 3, 4 } })
    assert.same({ { 1, 3 }, { 2, 4 } }, square:index_copy_(1, tensor({ 1, 2 }), square.mT):tolist())
  end)

  it("reads an index that it overwrites as it was before", function()
    local x = tensor({ 2, 3, 1 })
    assert.same({ 30, 10, 20 }, x:scatter_(1, x, tensor({ 10, 20, 30 })):tolist())
  end)

  it("reaches the base through a diagonal or windows that do not overlap", function()
    local x = grid()
    x:diagonal():zero_()
    x:unfold(2, 1, 2):mul_(10)
    assert.same({ { 0, 2, 30 }, { 40, 0, 60 } }, x:tolist())
  end)

  it("refuses windows that overlap", function()
    checks.fails(function() grid():unfold(2, 2, 1):add_(1) end, "share memory")
    checks.fails(function() tide.ones(9):unfold(1, 3, 2):zero_() end, "share memory")
  end)

  it("copies no more than it writes", function()
    local cache, row = tide.zeros(1000, 1000), tide.ones(1, 1000)
    tide.reset_peak_memory_stats()
    local before = tide.memory_stats().allocated
    cache:index_copy_(1, tensor({ 5 }), row):index_put_({ tensor({ 6 }) }, row)
    assert.is_true(tide.memory_stats().peak - before < 100000)
    assert.equal(2000, cache:sum():item())
  end)

  it("adds every repeated position, however threads share the work", function()
    local threads = tide.get_num_threads()
    finally(function() tide.set_num_threads(threads) end)
    tide.set_num_threads(3)
    local index = tide.arange(400) % 2 + 1
    assert.is_true(tide.zeros(2, 301):index_add_(1, index, tide.ones(400, 301)):eq(200):all():item())
    assert.is_true(tide.zeros(301, 2):index_add_(2, index, tide.ones(301, 400)):eq(200):all():item())
  end)

  it("adds every slice and writes the last, whether or not the positions are spread evenly", function()
    local threads = tide.get_num_threads()
    finally(function() tide.set_num_threads(threads) end)
    tide.set_num_threads(3)
    local slices = tide.arange(1, 7001):float():unsqueeze(2):expand(7000, 20):contiguous()
    for _, used in ipairs({ 7, 2 }) do
      local positions, sums, lasts = {}, { 0, 0, 0, 0, 0, 0, 0 }, { 0, 0, 0, 0, 0, 0, 0 }
      for i = 1, 7000 do
        local at = i * 3 % used + 1
        positions[i], sums[at], lasts[at] = at, sums[at] + i, i
      end
      local index, target = tensor(positions), tide.zeros(7, 20)
      assert.is_true(target:index_add(1, index, slices):t():eq(tensor(sums)):all():item())
      assert.is_true(target:index_copy(1, index, slices):t():eq(tensor(lasts)):all():item())
    end
  end)
end)

describe("scatter_reduce", function()
  local index = tensor({ 1, 1, 2, 2 })

  local function gradient(values, reduction)
    return tide.grad(function(x) return tide.ones(2):scatter_reduce(1, index, x, reduction):sum() end)(tensor(values))
  end

  it("shares a gradient between ties, and finds a product's at zero", function()
    assert.same({ 0.5, 0.5, 0, 1 }, gradient({ 3.0, 3, 2, 5 }, "amax"):tolist())
    assert.same({ 3, 0, 0, 0 }, gradient({ 0.0, 3, 0, 0 }, "prod"):tolist())
  end)

  it("keeps a NaN, and leaves an element that nothing lands on", function()
    local x, values = tensor({ 7.0, 7, 7 }), tensor({ 0 / 0, 1, 2, 3 })
    checks.near({ 0 / 0, 3, 7 }, x:scatter_reduce(1, index, values, "amax", { include_self = false }))
  end)
end)

describe("a list of tensors", function()
  it("may be spread where PyTorch spreads it", function()
    local rows, columns = tensor({ 1, 2 }), tensor({ 7 })
    assert.same({ { { 1 }, { 2 } }, { { 7 }, { 7 } } }, lists(tide.meshgrid(rows, columns)))
    assert.same({ { { 1, 2 } }, { { 7, 7 } } }, lists(tide.meshgrid({ rows, columns }, { indexing = "xy" })))
    checks.fails(function() tide.broadcast_tensors(rows, 3) end, "item 2 of tensors must be a tensor")
    checks.fails(function() tide.hstack(rows, columns) end, "takes at most 1")
  end)
end)
