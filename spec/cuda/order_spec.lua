-- Kernels that run along lines, on lines that are short and many, or long and few.
local gpu = require("spec.support.gpu")
local tide = require("tide")

-- With many ties.
local function numbers(device, ...)
  return tide.randint(-50, 50, { ... }):float():to(device)
end

gpu.need(describe, pending)("on a GPU,", function()
  describe("sort", function()
    it("is stable, takes the zeros as equal and puts NaN last", function()
      local x = tide.tensor({ 0 / 0, 0.0, 1 / 0, -0.0, -1, -(0 / 0), 0.0 }):cuda()
      assert.same({ 5, 2, 4, 7, 3, 1, 6 }, x:argsort():tolist())
      assert.same({ 1, 6, 3, 2, 4, 7, 5 }, x:double():argsort(1, true):tolist())
    end)

    it("takes many short lines at once", function()
      gpu.check_same(function(device) return numbers(device, 7, 5, 41):sort(2) end)
    end)

    it("merges the runs of long lines", function()
      gpu.check_same(function(device) return numbers(device, 4500):sort(1, true) end)
      gpu.check_same(function(device) return numbers(device, 2, 2100):long():sort() end)
    end)

    it("keeps only the wanted ranks of each run", function()
      gpu.check_same(function(device)
        local x = numbers(device, 4099)
        return select(2, x:topk(5)), x:kthvalue(3000)
      end)
    end)
  end)

  describe("argmax and argmin", function()
    it("find the first extreme of lines that are cut into parts", function()
      gpu.check_same(function(device)
        local x = numbers(device, 3, 3001)
        return x:argmax(), x:argmin(2), numbers(device, 70, 40):argmax(1), x:long():argmin()
      end)
    end)

    it("find the first NaN", function()
      local x = tide.zeros(3000)
      x[7], x[8], x[2100], x[2900] = 1 / 0, -1 / 0, 0 / 0, 0 / 0
      assert.same({ 2100, 2100 }, { x:cuda():argmax():item(), x:cuda():argmin():item() })
    end)
  end)

  describe("nonzero", function()
    it("keeps row-major order across parts", function()
      gpu.check_same(function(device) return numbers(device, 7, 31, 19):gt(20):nonzero() end)
    end)
  end)

  describe("a scan", function()
    it("carries totals from part to part, along rows and columns", function()
      gpu.check_same(function(device)
        local x = numbers(device, 2, 2101)
        return x:cumsum(2), numbers(device, 2, 70, 21):cumsum(2), x:logcumsumexp(2), x:cummax(2)
      end)
    end)

    it("carries links too, in reverse", function()
      gpu.check_same(function(device)
        local x = (numbers(device, 1500):double() / 1000 + 1):requires_grad_()
        local y = x:cumprod(1)
        y:sum():backward()
        return y, x.grad
      end)
    end)
  end)
end)
