local checks = require("spec.support.checks")
local tide = require("tide")

local linalg, near, tensor = tide.linalg, checks.near, tide.tensor

local function random(...)
  return tide.randn({ ... }, { dtype = "float64" })
end

local function identity(size)
  return tide.eye(size, { dtype = "float64" })
end

local function same(expected, actual)
  assert.is_true(tide.allclose(actual, expected, 1e-8, 1e-8))
end

describe("linalg", function()
  local a, singular = tensor({ { 1.0, 2 }, { 3, 4 } }), tensor({ { 1.0, 2 }, { 2, 4 } })

  before_each(function() tide.manual_seed(1) end)

  it("gives the answers worked by hand", function()
    near({ { -2, 1 }, { 1.5, -0.5 } }, linalg.inv(a))
    near({ 1, 2 }, linalg.solve(a, tensor({ 5.0, 11 })))
    near(-2, linalg.det(a))
    near({ { 5.5, -2.5 }, { -3.75, 1.75 } }, linalg.matrix_power(a, -2))
    near({ { 2, 0 }, { 1, 3 } }, linalg.cholesky(tensor({ { 4.0, 2 }, { 2, 10 } })))
    near({ 0, 5 }, linalg.eigvalsh(singular))
    near(singular / 25, linalg.pinv(singular))
    assert.equal(1, linalg.matrix_rank(singular):item())
  end)

  it("fits a line, and fills in what the driver has", function()
    local points, heights = tensor({ { 1.0, 0 }, { 1, 1 }, { 1, 2 } }), tensor({ 0.0, 1, 1 })
    local line, residuals, rank, values = linalg.lstsq(points, heights, { driver = "gelsd" })
    near({ 1 / 6, 0.5 }, line)
    near({ 1 / 6 }, residuals)
    near({ math.sqrt(4 + math.sqrt(10)), math.sqrt(4 - math.sqrt(10)) }, values)
    assert.equal(2, rank:item())
    assert.equal(0, select(2, linalg.lstsq(points, heights)):numel())
  end)

  it("gives factors that multiply back, for batches of every proportion", function()
    for _, size in ipairs({ { 3, 3 }, { 70, 40 }, { 40, 70 } }) do
      local x, count = random(5, size[1], size[2]), math.min(size[1], size[2])
      for _, is_full in ipairs({ true, false }) do
        local q, r = linalg.qr(x, is_full and "complete" or "reduced")
        same(x, q:matmul(r:triu()))
        same(identity(q:size(-1)), q.mT:matmul(q))
        local u, s, vh = linalg.svd(x, is_full)
        same(x, (u:narrow(-1, 1, count) * s:unsqueeze(-2)):matmul(vh:narrow(-2, 1, count)))
        same(identity(vh:size(-2)), vh:matmul(vh.mT))
      end
      local square = x:matmul(x.mT) + identity(size[1])
      local values, vectors = linalg.eigh(square)
      same(square:matmul(vectors), vectors * values:unsqueeze(-2))
      same(values:log():sum(-1), square:logdet())
      same(x, square:matmul(x:cholesky_solve(linalg.cholesky(square))))
      same(x, square[1]:matmul(linalg.solve(square[1], x)))
    end
  end)

  it("reads only the triangle that it is told to", function()
    local lower = tensor({ { 2, 0 / 0 }, { 1, 2 } })
    near({ 1, 3 }, linalg.eigvalsh(lower))
    near({ 1, 3 }, linalg.eigvalsh(lower.mT, "U"))
    near({ { 1 }, { 1 } }, linalg.solve_triangular(lower, tensor({ { 2.0 }, { 3 } }), { upper = false }))
  end)

  it("finds the log of a determinant that overflows", function()
    local sign, log = linalg.slogdet(tide.eye(201) * -1e10)
    assert.equal(-1, sign:item())
    near(2010 * math.log(10), log, 1e-2)
    near({ 0, -math.huge }, tide.stack({ linalg.slogdet(singular) }))
  end)

  it("has gradients where a matrix is singular or has equal singular values", function()
    near({ { 4, -2 }, { -2, 1 } }, tide.grad(linalg.det)(singular))
    near({ { -1, -1 }, { -1, -1 } }, tide.grad(function(x) return linalg.pinv(x):sum() end)(tide.eye(2)))
    near(tide.eye(2), tide.grad(function(x) return linalg.svdvals(x):sum() end)(tide.eye(2)))
  end)

  it("factors matrices without elements", function()
    assert.equal(1, linalg.det(tide.ones(0, 0)):item())
    near(tide.eye(2), (linalg.svd(tide.ones(2, 0))))
    near(tide.eye(2), (linalg.qr(tide.ones(2, 0), "complete")))
  end)

  it("names the matrix that it cannot take", function()
    checks.fails(function() linalg.inv(singular) end, "linalg.inv: the matrix f32[2, 2] is singular")
    checks.fails(function() linalg.solve(tide.ones(9, 9), tide.ones(9)) end, "is singular")
    checks.fails(function() linalg.cholesky(tide.stack({ tide.eye(2), a })) end, "matrix 2 of f32[2, 2, 2] is not pos")
    checks.fails(function() linalg.det(tide.ones(2, 3)) end, "not square")
    checks.fails(function() linalg.solve(a, tide.ones(3)) end, "2 equations but B has 3")
    checks.fails(function() linalg.inv(a:long()) end, "float32", "int64")
    checks.fails(function() linalg.svdvals(tide.ones(1):expand(1 << 16, 1 << 16)) end, "too large for LAPACK")
  end)

  it("neither prints nor exits over values that are not finite", function()
    local output, status = checks.run([[
      local tide = require("tide")
      local outcomes = {}
      for _, name in ipairs({ "cholesky", "eigh", "svd", "pinv", "inv", "det", "qr" }) do
        local refusals = 0
        for _, size in ipairs({ 3, 40 }) do
          for _, value in ipairs({ 0 / 0, math.huge }) do
            local x = tide.eye(size)
            x[{ 2, 1 }] = value
            refusals = refusals + (pcall(tide.linalg[name], x) and 0 or 1)
          end
        end
        outcomes[#outcomes + 1] = refusals
      end
      print(table.unpack(outcomes, 1, 4))
    ]])
    assert.same({ "4\t4\t4\t4\n", 0 }, { output, status })
  end)
end)
