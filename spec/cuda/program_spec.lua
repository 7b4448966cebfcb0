-- The generated kernels, in each of the forms that shapes and strides choose.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")

local function random(device, ...)
  return tide.randn({ ... }):to(device)
end

gpu.need(describe, pending)("on a GPU,", function()
  describe("a pointwise op", function()
    it("finishes a row that is no multiple of 16 bytes, and starts one anywhere", function()
      gpu.check_same(function(device)
        local x = random(device, 40003)
        return x + x, x:narrow(1, 2, 1001) + x:narrow(1, 5, 1001), x:bfloat16():neg(), x:gt(0)
      end)
    end)

    it("broadcasts along rows, columns and many dims", function()
      gpu.check_same(function(device)
        local x, deep = random(device, 3, 40, 16), random(device, 2, 3, 2, 3, 2, 3)
        return x + random(device, 16), x + random(device, 40, 1), deep + deep:permute(5, 4, 3, 2, 1, 6)
      end)
    end)

    it("counts in 64 bits where offsets may not fit in 32", function()
      gpu.check_same(function(device)
        local memory = tide.empty((1 << 30) + 16, { dtype = "uint8", device = device })
        local ends = memory:as_strided({ 2, 16 }, { 1 << 30, 1 }):copy_(tide.arange(32):view(2, 16))
        return ends + ends:flip(1), ends:sum(1), ends:sum(2)
      end)
    end)

    it("promotes its operands, and compares a number as the tensor would hold it", function()
      local tenth = tide.tensor({ 0.1 }):bfloat16():cuda()
      assert.same({ true }, tenth:eq(0.1):tolist())
      assert.same({ 3.5 }, (tide.tensor({ 3 }):int():cuda() + tide.tensor({ 0.5 }):half():cuda()):tolist())
    end)

    it("refuses an integer divisor of zero, and the GPU goes on", function()
      local x = tide.tensor({ 4, 0, 2 }):cuda()
      checks.fails(function() return x // 0 end, "integer division by zero")
      checks.fails(function() return (x // x):tolist() end, "floor_divide: integer division by zero, at element 2")
      assert.same({ 2, 0, 1 }, (x // 2):tolist())
    end)
  end)

  describe("a copy", function()
    it("transposes through tiles that the matrices do not fill", function()
      gpu.check_same(function(device)
        local x = random(device, 2, 45, 3, 23)
        return x:contiguous({ memory_format = "channels_last" }), x:permute(1, 4, 3, 2):contiguous()
      end)
    end)

    it("converts as the CPU does, even what does not fit", function()
      gpu.check_same(function(device)
        local x = tide.tensor({ -1.9, 0, 300.7, 65520, 1e20, -1 / 0, 0 / 0 }):to(device)
        return x:long(), x:int(), x:to("uint8"), x:bool(), x:half(), x:bfloat16()
      end)
    end)
  end)

  describe("a reduction", function()
    it("runs along and across rows, whole or in parts", function()
      gpu.check_same(function(device)
        local wide, odd = random(device, 2100, 64), random(device, 7, 301, 5)
        return wide:sum(), wide:sum(1), wide:sum(2), wide:amax(1), wide:norm(), odd:sum({ 1, 3 }), odd:sum(2)
      end)
    end)

    it("totals floats in double", function()
      assert.equal(1, tide.tensor({ 1e8, 1, -1e8 }):cuda():sum():item())
    end)
  end)

  describe("a compiled chain", function()
    local function check_compiled(f, ...)
      local expected, actual = { f(...) }, { tide.compile(f)(...) }
      for i, x in ipairs(expected) do
        assert.equal(x:tobytes(), actual[i]:tobytes())
      end
    end

    it("gives the bits of its steps, with a reduction at its end or without", function()
      check_compiled(function(x, row)
        local kept = x * x + row
        return kept, (kept:tanh() * 3):sum(2), (x:half() * 0.1 + 1):float()
      end, random("cuda", 33, 64), random("cuda", 64))
    end)

    it("may broadcast to two shapes", function()
      check_compiled(function(x, row, column) return ((x + row):view(6, 4) * column):sum(1) end,
        random("cuda", 3, 8), random("cuda", 8), random("cuda", 6, 1))
    end)
  end)
end)
