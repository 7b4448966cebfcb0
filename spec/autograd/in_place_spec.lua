local checks = require("spec.support.checks")
local tide = require("tide")

local function leaf(values) return tide.tensor(values, { dtype = "float32", requires_grad = true }) end

describe("in-place ops on the tape", function()
  it("use the value from before the write", function()
    local x = leaf({ 2, 3 })
    local y = x:clone()
    y:mul_(y):sum():backward()
    assert.same({ 4, 6 }, x.grad:tolist())
  end)

  it("reach the base through a view", function()
    local x = leaf({ { 1, 2 }, { 3, 4 } })
    local y = x:clone()
    y.T[1]:mul_(10)
    y:sum():backward()
    assert.same({ { 10, 1 }, { 10, 1 } }, x.grad:tolist())
  end)

  it("reach views that were made before the write", function()
    local x, w = leaf({ 1, 2, 3 }), leaf(5)
    local y = x:clone()
    local tail, repeated = y[{ { 2, 3 } }], y[3]:expand(4)
    y[{ { 1, 3, 2 } }]:mul_(w)
    tide.add(tail:sum(), repeated:sum()):backward()
    assert.same({ { 0, 1, 25 }, 15 }, { x.grad:tolist(), w.grad:item() })
  end)

  it("bring a plain buffer, and its views, onto the tape", function()
    local w, buffer = leaf(3), tide.zeros(3)
    local last = buffer[3]
    buffer[2] = w
    buffer[tide.tensor({ 3 })] = w * w
    assert.is_true(buffer.requires_grad and last.requires_grad)
    tide.add(buffer:sum(), last):backward()
    assert.equal(13, w.grad:item())
  end)

  it("cut off what they overwrite", function()
    local x = leaf({ 1, 2, 3 })
    local y = x * 2
    y[1] = 0
    y[2]:normal_()
    y:sum():backward()
    assert.same({ 0, 0, 2 }, x.grad:tolist())
  end)

  it("have second derivatives through views", function()
    local function f(x)
      local y = x:expand(2):clone()
      y[1]:mul_(x):mul_(x)
      return y:sum()
    end
    assert.equal(12, tide.grad(tide.grad(f))(tide.tensor(2.0)):item())
  end)

  it("follow a change of shape", function()
    local x = leaf({ { 1, 2 } })
    local y = (x * 1):t_():squeeze_()
    tide.sum(y * tide.tensor({ 3, 4 })):backward()
    assert.same({ { 3, 4 } }, x.grad:tolist())
  end)

  it("leave leaves alone, except inside no_grad", function()
    local x = leaf({ 1, 2 })
    checks.fails(function() x:add_(1) end, "leaf", "no_grad")
    checks.fails(function() x[1] = 0 end, "a view of a leaf")
    tide.no_grad(function() x[1] = 7 end)
    assert.same({ { 7, 2 }, true }, { x:tolist(), x.is_leaf })
  end)

  it("refuse a view made inside no_grad, whose base would miss the write", function()
    local y = leaf({ 1, 2 }) * 1
    local view = tide.no_grad(tide.select, y, 1, 1)
    checks.fails(function() view:mul_(leaf(2)) end, "made inside tide.no_grad")
  end)
end)
