-- Softmax, the loss of labels and the norms of rows, with each kind of team: part of a warp, a block that holds its
-- row, a block that reads it twice, and a strip of columns.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")

local F = tide.nn.functional

local function leaf(device, dtype, ...)
  return tide.randn({ ... }):to(dtype):to(device):requires_grad_()
end

-- `y`, and the gradients of the leaves that it came from.
local function with_gradients(y, ...)
  y:backward(tide.randn(y.shape):to(y.dtype):to(y.device))
  local seen = { y }
  for i, x in ipairs({ ... }) do
    seen[i + 1] = x.grad
  end
  return table.unpack(seen)
end

local function for_each(cases, f)
  for _, case in ipairs(cases) do
    local ok, problem = pcall(gpu.check_same, function(device) return f(device, table.unpack(case)) end)
    assert(ok, ("%s: %s"):format(table.concat(case, " "), problem))
  end
end

-- A dtype, a number of rows and their size.
local MATRICES = {
  { "float32", 1100, 10 }, { "float32", 9, 197 }, { "float32", 70, 520 }, { "float32", 3, 8195 },
  { "bfloat16", 5, 768 }, { "bfloat16", 3, 16391 }, { "float64", 3, 301 },
}

gpu.need(describe, pending)("on a GPU,", function()
  describe("softmax", function()
    it("takes rows of any size", function()
      for_each(MATRICES, function(device, dtype, rows, size)
        local x = leaf(device, dtype, rows, size)
        return with_gradients(rows % 2 == 0 and x:log_softmax(2) or x:softmax(2), x)
      end)
    end)

    it("takes a dim that is not the last", function()
      for_each({ { 3, 21, 50 }, { 2, 1100, 5 }, { 1, 4200, 2 } }, function(device, ...)
        local x = leaf(device, "float32", ...)
        return with_gradients(x:softmax(2) + x:log_softmax(2), x)
      end)
    end)

    it("takes rows that start anywhere, and ones that are masked or not finite", function()
      gpu.check_same(function(device)
        local x = tide.randn({ 4 * 600 + 1 }):to(device):narrow(1, 2, 4 * 600):view(4, 600)
        x[1]:narrow(1, 1, 598):fill_(-math.huge)
        x[2]:fill_(-math.huge)
        x[3]:narrow(1, 77, 1):fill_(0 / 0)
        x[4]:mul_(1e30)
        return x:softmax(2), x:log_softmax(2), x:softmax(1)
      end)
    end)
  end)

  describe("the loss of labels", function()
    local function labels_for(device, rows, classes)
      local labels = tide.randint(1, classes + 1, { rows })
      labels[1], labels[2], labels[3] = classes, -100, 1
      return labels:to(device)
    end

    it("takes any number of classes", function()
      for_each(MATRICES, function(device, dtype, rows, classes)
        local x = leaf(device, dtype, rows, classes)
        return with_gradients(F.cross_entropy(x, labels_for(device, rows, classes)), x)
      end)
    end)

    it("is summed or left alone, from logits or not", function()
      for_each({ { "cross_entropy", "none" }, { "nll_loss", "sum" }, { "nll_loss", "none" } }, function(device, f, how)
        local x = leaf(device, "float32", 600, 3)
        return with_gradients(F[f](x, labels_for(device, 600, 3), { reduction = how }), x)
      end)
    end)

    it("refuses a label that is out of range, and the GPU goes on", function()
      local x = tide.zeros({ 2, 4 }):cuda()
      local function loss(label) return F.cross_entropy(x, tide.tensor({ 1, label }):cuda()):item() end
      checks.fails(function() return loss(5) end, "the label 5, element 2 of the target, is out of range")
      checks.fails(function() return loss(0) end, "add 1 to labels stored from 0")
      checks.fails(function() return loss(math.mininteger) end, "it must be in 1..4")
      assert.near(math.log(4), loss(4), 1e-6)
    end)
  end)

  describe("the norm of rows", function()
    it("takes rows of any size, with parameters", function()
      for_each(MATRICES, function(device, dtype, rows, size)
        local x, weight, bias = leaf(device, dtype, rows, size), leaf(device, dtype, size), leaf(device, dtype, size)
        return with_gradients(F.layer_norm(x, { size }, weight, bias), x, weight, bias)
      end)
    end)

    it("takes a float32 weight beside a 16-bit input, or no weight", function()
      gpu.check_same(function(device)
        local x, weight = leaf(device, "float16", 7, 100), leaf(device, "float32", 100)
        return with_gradients(F.rms_norm(x, { 100 }, weight), x, weight)
      end)
      for_each({ { 3, 8195 }, { 5, 1 } }, function(device, rows, size)
        local x = leaf(device, "float32", rows, size)
        return with_gradients(F.layer_norm(x, { size }), x)
      end)
    end)

    it("takes groups of channels, whose pixels may not fill a pack", function()
      local cases = { { "float32", 3, 6, 49 }, { "float32", 2, 4, 4200 }, { "bfloat16", 3, 20, 33 } }
      for_each(cases, function(device, dtype, ...)
        local x = leaf(device, dtype, ...)
        local weight, bias = leaf(device, dtype, x.shape[2]), leaf(device, dtype, x.shape[2])
        return with_gradients(F.group_norm(x, 2, weight, bias), x, weight, bias)
      end)
    end)

    it("keeps the variance of a row whose mean is large", function()
      local x = tide.tensor({ 4095.0, 4097.0 }):expand(5000, 2):reshape(10000):cuda()
      assert.near(1, F.layer_norm(x, { 10000 })[2]:item(), 1e-3)
    end)
  end)
end)
