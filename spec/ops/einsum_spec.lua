local checks = require("spec.support.checks")
local tide = require("tide")

local einsum, tensor = tide.einsum, tide.tensor

describe("einsum", function()
  local a, b, v = tensor({ { 1, 2 }, { 3, 4 } }), tensor({ { 5, 6 }, { 7, 8 } }), tensor({ 1, -1 })

  it("sums over the labels that the result lacks", function()
    assert.same({ { 19, 22 }, { 43, 50 } }, einsum("ij,jk->ik", a, b):tolist())
    assert.same({ 17, 53 }, einsum("ij, ij -> i", { a, b }):tolist())
    assert.same({ { 3, 7 }, { -3, -7 } }, einsum("ij,k->ki", a, v):tolist())
    assert.equal(4, einsum("i,ij,jk,k->", v, a, b, v):item())
  end)

  it("gives an implicit result the single letters in order, capitals first", function()
    assert.same({ { 1, 3 }, { 2, 4 } }, einsum("ji", a):tolist())
    assert.same({ { 1, 3 }, { 2, 4 } }, einsum("aZ", a):tolist())
  end)

  it("takes a repeated label as a diagonal", function()
    assert.equal(5, einsum("ii", a):item())
    assert.same({ { 1, 2 }, { 7, 8 } }, einsum("iij->ij", tide.stack({ a, b })):tolist())
  end)

  it("broadcasts sizes of 1 and the dims of an ellipsis", function()
    assert.same({ 6, 14 }, einsum("ij,j", a, tensor({ 2 })):tolist())
    assert.same({ { -1, -1 }, { -1, -1 } }, einsum("...j,...j->...", tide.stack({ a, b }), v):tolist())
    assert.same({ 4, 6 }, einsum("...i->i", a):tolist())
  end)

  it("multiplies in an order that keeps the data small", function()
    local long = tide.ones(2000)
    tide.reset_peak_memory_stats()
    local before = tide.memory_stats().allocated
    assert.equal(4e6, einsum("i,j,i,j", long, long, long, long):item())
    assert.is_true(tide.memory_stats().peak - before < 100000)
  end)

  it("takes any number of operands", function()
    local operands = {}
    for i = 1, 41 do
      operands[i] = v
    end
    assert.same({ 1, -1 }, einsum(("i"):rep(41, ",") .. "->i", operands):tolist())
  end)

  it("says what is wrong with an equation", function()
    for equation, problem in pairs({
      ["ij"] = "but got 2", ["ij,jk,kl"] = "more tensors than the 2", ["i,jk"] = "1 letters for tensor 1",
      ["i1,jk"] = 'from "1,jk"', ["i..j,jk"] = "cannot read", ["......,jk"] = "at most once",
      ["ij,jk->x"] = "label x", ["ij,jk->ii"] = "i twice", ["ij,jk->i->k"] = "goes on",
      ["abcdefghijklm,jk"] = "at most 12", ["ij,jk\0"] = "must be a string",
    }) do
      checks.fails(function() einsum(equation, a, b) end, "einsum: ", problem)
    end
    checks.fails(function() einsum("ij,j", a, tide.ones(3)) end, "j has the size 3 in dim 1 of f32[3], but 2")
  end)
end)

describe("tensordot", function()
  local a, b = tide.arange(6):view(2, 3), tide.arange(6):view(3, 2)

  it("pairs the last dims with the first, or those listed", function()
    assert.same({ { 10, 13 }, { 28, 40 } }, tide.tensordot(a, b, 1):tolist())
    assert.equal(50, tide.tensordot(a, b, { dims = { { 1, -1 }, { 2, 1 } } }):item())
    assert.same({ 2, 3, 3, 2 }, { table.unpack(tide.tensordot(a, b, 0).shape) })
  end)

  it("refuses dims that do not pair up", function()
    checks.fails(function() tide.tensordot(a, b) end, "dim 1 of i64[2, 3] does not match dim 1 of i64[3, 2]")
    checks.fails(function() tide.tensordot(a, b, 3) end, "cannot sum over 3 dims")
    checks.fails(function() tide.tensordot(a, b, { { 1, 1 }, { 1, 2 } }) end, "listed twice")
    checks.fails(function() tide.tensordot(a, b, { { 1 }, {} }) end, "equally long")
  end)
end)
