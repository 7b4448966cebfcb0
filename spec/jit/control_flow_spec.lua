local checks = require("spec.support.checks")
local tide = require("tide")
local trace = tide.jit.trace

local function number(value)
  return tide.tensor(value + 0.0)
end

-- The ways to run `f`, which is traced on `example`.
local function versions(f, example)
  local graph = trace(f, number(example))
  return ipairs({ f, tide.compile(f), graph, tide.compile(graph), tide.jit.parse(tostring(graph)) })
end

local function value_and_slope(f, at)
  local x = number(at):requires_grad_()
  local y = f(x)
  y:backward()
  return { y:item(), x.grad:item() }
end

describe("cond", function()
  it("takes the branch that the values choose, nested and differentiably", function()
    local function f(x)
      local square = x * x
      return tide.cond(x:gt(0), function(y)
        return tide.cond(y:gt(10), function() return square end, function() return y * 2 end)
      end, tide.neg, x)
    end
    for _, run in versions(f, 1) do
      assert.same({ { 6, 2 }, { 3, -1 }, { 400, 40 } },
        { value_and_slope(run, 3), value_and_slope(run, -3), value_and_slope(run, 20) })
    end
    assert.equal(2, #trace(f, number(1)):find_all_nodes("prim::If"))
  end)

  it("leaves no effect of the branch that the trace did not take", function()
    local counts, w = tide.zeros(2), number(3):requires_grad_()
    local saved = (w * counts):sum()
    tide.manual_seed(1)
    local graph = trace(function(x)
      return tide.cond(x:gt(0), tide.neg, function(y)
        counts[2] = counts[2] + 1
        counts:mul_(tide.is_grad_enabled() and 2 or 3)
        return y + tide.rand({}) * 0
      end, x)
    end, number(1))
    local drawn = tide.rand(1):item()
    tide.manual_seed(1)
    assert.same({ { 0, 0 }, tide.rand(1):item() }, { counts:tolist(), drawn })
    saved:backward()
    graph(number(1))
    graph(number(-1))
    assert.same({ 0, 2 }, counts:tolist())
  end)

  it("refuses what a graph could not keep", function()
    local function traced(f, g)
      return function() trace(function(x) return tide.cond(x:gt(0), f, g, x) end, number(1)) end
    end
    checks.fails(traced(tide.neg, function(x) return x, x end), "one branch returns")
    checks.fails(traced(tide.neg, function(x) return x:unsqueeze_(1) end), "shape in place", "do not enter")
    checks.fails(function()
      trace(function(x)
        local leaked
        tide.cond(x:gt(0), function() leaked = x * 2 end, function() end)
        return leaked
      end, number(1))
    end, "has ended")
    checks.fails(function() tide.cond(tide.ones(2), print, print) end, "one element", "f32[2]")
    checks.fails(function() tide.cond(true, print) end, "expected a function")
  end)
end)

describe("while_loop", function()
  -- Multiplies by x until the product reaches 100, from a start that may be past that.
  local function power(x)
    local _, product = tide.while_loop(function(_, y) return y:lt(100) end, function(count, y)
      return count + 1, tide.cond(count:lt(1), tide.mul, function(a, b) return b * a end, y, x)
    end, tide.tensor(0), x * 1)
    return product
  end

  it("makes as many trips as the values need, whatever the trace made", function()
    for _, example in ipairs({ 2, 50, 500 }) do
      for _, run in versions(power, example) do
        assert.same({ { 125, 75 }, { 400, 40 }, { 200, 1 } },
          { value_and_slope(run, 5), value_and_slope(run, 20), value_and_slope(run, 200) })
      end
    end
  end)

  it("makes all the trips of the traced call, and may grow its tensors", function()
    local trips = tide.zeros({})
    local graph = trace(function(limit)
      return tide.while_loop(function(all) return all:sum():lt(limit) end, function(all)
        trips:add_(1)
        return tide.cat({ all, all })
      end, tide.ones(1))
    end, number(8))
    assert.equal(3, trips:item())
    assert.same({ 1, 1 }, graph(number(2)):tolist())
  end)

  it("is a plain loop over Lua's values, however long", function()
    assert.equal(300000, tide.while_loop(function(i) return i < 300000 end, function(i) return i + 1 end, 0))
  end)

  it("refuses a counter that a graph could not count with", function()
    checks.fails(function()
      trace(function(x)
        return tide.while_loop(function(_, y) return y:lt(9) end, function(i, y) return i + 1, y * 2 end, 0, x)
      end, number(1))
    end, "count in a tensor")
  end)
end)
