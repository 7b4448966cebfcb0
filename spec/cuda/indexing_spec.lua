-- Reading and writing at positions, in the forms that the generic spec's small shapes do not reach.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")
local F = tide.nn.functional

-- Small whole numbers, whose sums are exact in any order.
local function numbers(device, ...)
  return tide.randint(-3, 4, { ... }):float():to(device)
end

local function positions(device, size, ...)
  return tide.randint(1, size + 1, { ... }):to(device)
end

gpu.need(describe, pending)("on a GPU,", function()
  describe("reading at positions", function()
    it("moves rows as widely as their alignment allows", function()
      gpu.check_same(function(device)
        local x, ids = numbers(device, 9, 16), positions(device, 9, 3, 5)
        return x[ids], x[{ ids:int(), { 3, 14 } }], x[{ ids, { 2, 13 } }], x:bfloat16():t()[ids], x:gt(0):t()[-ids]
      end)
    end)

    it("takes an index for each of many dims, and one that is expanded", function()
      gpu.check_same(function(device)
        return numbers(device, 2, 3, 2, 4, 2, 3):gather(4,
          positions(device, 4, 2, 1, 2, 5, 1, 3):expand(2, 3, 2, 5, 2, 3))
      end)
    end)

    it("refuses a position that is out of range, and the GPU goes on", function()
      local x = tide.tensor({ { 1.0, 2 }, { 3, 4 } }):cuda()
      for _, bad in ipairs({ 0, 3, -1, math.mininteger }) do
        local ids = tide.tensor({ { 1, 2 }, { bad, 1 } }):cuda()
        local message = ("the position %d, element 3 of the index, is out of range"):format(bad)
        checks.fails(function() return F.embedding(ids, x):tolist() end, message)
        checks.fails(function() return x:scatter(1, ids, x):tolist() end, message)
        checks.fails(function() return x:scatter_add(1, ids, x):tolist() end, "it must be in 1..2")
      end
      assert.same({ { 3, 4 } }, x[tide.tensor({ -1 }):cuda()]:tolist())
    end)
  end)

  describe("writing at positions", function()
    it("lets the last of duplicates win", function()
      gpu.check_same(function(device)
        return numbers(device, 50):scatter(1, positions(device, 40, 2500), tide.arange(2500):float():to(device))
      end)
    end)

    it("totals places that have one address, and places that have thousands", function()
      gpu.check_same(function(device)
        local ids = positions(device, 40, 2500)
        ids:masked_fill_(positions(device, 10, 2500):gt(1), 7)
        local rows, ones = numbers(device, 2500, 4), tide.ones_like(ids)
        return numbers(device, 40, 4):index_add(1, ids, rows),
          numbers(device, 2, 40):index_reduce(2, ids:narrow(1, 1, 200), numbers(device, 2, 200), "amin"),
          ones:index_add(1, ids, ones)
      end)
    end)

    it("totals the gradient of a 16-bit embedding in float", function()
      local weight = tide.zeros({ 2, 8 }, { dtype = "bfloat16", device = "cuda", requires_grad = true })
      F.embedding(tide.ones({ 512 }, { dtype = "int64", device = "cuda" }), weight):sum():backward()
      assert.same({ 512, 0 }, weight.grad[{ {}, 8 }]:tolist())
    end)
  end)

  describe("a subscript", function()
    it("may hold positions and masks that are on the CPU", function()
      gpu.check_same(function(device)
        local x, ids = numbers(device, 4, 5):requires_grad_(), tide.tensor({ 4, 1, 4 })
        local mask, y = tide.rand(4, 5):gt(0.5), numbers(device, 4, 5)
        x[{ ids, ids:to(device) }]:sum():backward()
        y[mask] = 9
        y[y:lt(0)] = -8
        y[{ {}, ids }] = tide.tensor(7.0)
        return x.grad, x[mask], y, y:index_put({ ids }, numbers(device, 5), true),
          tide.compile(function(z, at) return z[at] + 1 end)(y, ids)
      end)
    end)

    it("may not hold a GPU's positions if the tensor is on the CPU", function()
      checks.fails(function() return tide.ones(3)[tide.tensor({ 1 }):cuda()] end, "is on cuda:0")
    end)
  end)

  describe("joining", function()
    it("takes more pieces than one launch does, of any size, layout and dtype", function()
      gpu.check_same(function(device)
        local x, pieces = numbers(device, 3, 2, 200), {}
        for i = 1, 70 do
          pieces[i] = x:narrow(3, i, i % 4)
        end
        pieces[5], pieces[6] = pieces[5]:long(), numbers(device, 4, 2, 3):permute(3, 2, 1)
        return tide.cat(pieces, 3), tide.stack({ x, x }, 2), tide.stack({ x[1], x[2] }, 3)
      end)
    end)
  end)

  describe("padding", function()
    it("moves 16 bytes at a time where no margin parts them", function()
      gpu.check_same(function(device)
        local x = numbers(device, 2, 4, 3, 8)
        return F.pad(x, { 4, 8, 1, 0 }, "constant", 2.5), F.pad(x, { 4, 4, 0, 0 }, "reflect"),
          F.pad(x:contiguous({ memory_format = "channels_last" }), { 2, 1, 1, 2 }, "reflect")
      end)
    end)
  end)

  describe("interpolate", function()
    it("takes channels together when they come last, forward and backward", function()
      gpu.check_same(function(device)
        local x = numbers(device, 2, 4, 9, 5):contiguous({ memory_format = "channels_last" }):requires_grad_()
        local y = F.interpolate(x, { size = { 4, 11 }, mode = "bicubic", antialias = true })
        y:backward(numbers(device, 2, 4, 4, 11):contiguous({ memory_format = "channels_last" }))
        return y, x.grad
      end)
    end)
  end)
end)
