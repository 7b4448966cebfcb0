-- Linear algebra: the routines for one matrix and for many, empty matrices, and refusals.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")
local linalg = tide.linalg

local function random(device, ...)
  return tide.randn({ ... }, { dtype = "float64" }):to(device)
end

-- Symmetric and positive-definite, with eigenvalues near 1, 2, 3 and so on.
local function definite(device, count, side)
  local noise = random("cpu", count, side, side) / (4 * side)
  return (noise + noise:transpose(2, 3) + tide.arange(1, side + 1):double():diag()):to(device)
end

local function matrices(rows) return tide.tensor(rows):float():cuda() end

gpu.need(describe, pending)("on a GPU, linalg", function()
  for _, size in ipairs({ { 1, 5 }, { 3, 5 }, { 2, 35 } }) do
    local count, side = table.unpack(size)

    it(("solves and factors %d of side %d"):format(count, side), function()
      gpu.check_same(function(device)
        local a, b = definite(device, count, side), random(device, 2, 1, side, 3)
        return linalg.solve(a:flip(2), b), linalg.solve_triangular(a, b, { upper = true }), linalg.det(a:flip(2)),
          linalg.cholesky(a), linalg.cholesky(a, { upper = true }), linalg.eigvalsh(a), linalg.eigh(a:triu(), "U")
      end)
    end)

    it(("decomposes %d tall or wide of side %d"):format(count, side), function()
      local tall = definite("cuda", count, side):narrow(3, 1, 3)
      for _, a in ipairs({ tall, tall:transpose(2, 3) }) do
        gpu.check_same(function(device) return linalg.svdvals(a:to(device)), linalg.svd(a:to(device), false) end)
        local u, s, vh = linalg.svd(a)
        local q, r = linalg.qr(a, "complete")
        checks.near(a, (u:narrow(3, 1, 3) * s:unsqueeze(2)):matmul(vh:narrow(2, 1, 3)), 1e-10)
        checks.near(a, q:matmul(r), 1e-10)
        checks.near(r:triu(), r, 0)
        for _, square in ipairs({ u, vh, q }) do
          checks.near(tide.eye(square:size(2)), square[count]:t():mm(square[count]), 1e-10)
        end
      end
    end)
  end

  it("inverts more matrices than one call takes", function()
    gpu.check_same(function(device) return linalg.inv((tide.rand({ 65540, 1, 1 }) + 1):to(device)) end)
  end)

  it("gives empty matrices their identities", function()
    local tall, eye = tide.ones(2, 0):cuda(), { { 1, 0 }, { 0, 1 } }
    assert.same(eye, linalg.qr(tall, "complete"):tolist())
    assert.same(eye, linalg.svd(tall):tolist())
    assert.same(eye, select(3, linalg.svd(tall:t())):tolist())
    assert.equal(1, linalg.det(tide.ones(0, 0):cuda()):item())
  end)

  it("gives a singular matrix a determinant of 0, and its cofactors as the gradient", function()
    local a = matrices({ { 1, 2 }, { 2, 4 } }):requires_grad_()
    local det = linalg.det(a)
    det:backward()
    checks.near(0, det)
    checks.near({ { 4, -2 }, { -2, 1 } }, a.grad)
  end)

  it("runs in a compiled step for long enough to be replayed", function()
    local a = matrices({ { 1, 2 }, { 3, 4 } })
    local step = tide.compile(function() return linalg.det(a:mm(a)):sum():item() end)
    for _ = 1, 8 do
      checks.near(4, step(), 1e-3)
    end
  end)

  it("refuses what the CPU refuses, and the GPU goes on", function()
    local good, flat, broken = { { 2, 0 }, { 0, 2 } }, { { 1, 2 }, { 2, 4 } }, { { 1, 0 }, { 0 / 0, 1 } }
    local function refuses(f, rows, problem)
      checks.fails(function() return f(matrices(rows)):tolist() end, "the matrix " .. problem)
      checks.fails(function() return f(matrices({ good, rows, good })):tolist() end, "matrix 2 of 3 " .. problem)
    end
    refuses(linalg.inv, flat, "is singular")
    refuses(linalg.cholesky, { { 1, 2 }, { 2, 1 } }, "is not positive-definite")
    refuses(linalg.cholesky, broken, "is not positive-definite")
    refuses(linalg.eigvalsh, broken, "holds a NaN or an infinity")
    refuses(linalg.svdvals, broken, "holds a NaN or an infinity")
    checks.near({ 1, 1 }, linalg.eigvalsh(matrices(broken), "U"))
  end)
end)
