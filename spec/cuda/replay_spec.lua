-- A compiled function on a GPU replays CUDA Graphs, which must never hold anything stale.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")

local RUNS = 8

-- Its reductions keep it from being one kernel.
local function rounds(x, scale)
  for round = 1, 8 do
    x = (x - x:sum(1 + round % 2, true) / 100):tanh() * (round == 4 and scale or 1.5)
  end
  return x
end

-- `arguments(run)` gives those of each call. Results are kept, so that a later run would spoil a shared one.
local function check_runs(f, arguments)
  local function run_all(g)
    tide.manual_seed(1)
    local results = {}
    for run = 1, RUNS do
      results[run] = g(arguments(run))
    end
    return tide.stack(results):tobytes()
  end
  assert.equal(run_all(f), run_all(tide.compile(f)))
end

gpu.need(describe, pending)("on a GPU, a compiled function", function()
  local x

  setup(function() x = tide.linspace(-1, 1, 24):view(4, 6):cuda() end)

  it("sees new values, tensors, offsets and numbers, after they have been steady", function()
    local changing, rows = x:clone(), tide.cat({ x, x * 2 })
    check_runs(rounds, function(run) return changing:copy_(x * run), 2 end)
    check_runs(rounds, function(run) return run < RUNS - 1 and x or x + run, 2 end)
    check_runs(rounds, function(run) return rows:narrow(1, run < RUNS - 1 and 2 or 3, 4), 2 end)
    check_runs(rounds, function(run) return x, run < RUNS - 1 and 2 or run end)
  end)

  it("draws afresh", function()
    check_runs(function() return rounds(rounds(x, 2) + tide.rand_like(x), 2) end, function() end)
  end)

  it("keeps the scratch memory of its graphs apart from later tensors", function()
    local long = tide.linspace(0, 1, 70000):cuda()
    local step = tide.compile(function() return (((long - long:mean()):abs():mean() * long):amax() * long):sum() end)
    local expected = step():item()
    for _ = 1, RUNS do
      local bystander = tide.ones(100, { device = "cuda" })
      assert.same({ expected, 100 }, { step():item(), bystander:sum():item() })
    end
  end)

  it("names the op that refused a value", function()
    local step = tide.compile(function(index) return rounds(rounds(x, 2):index_select(1, index), 2) end)
    local index = tide.tensor({ 1 }):cuda()
    for _ = 1, RUNS do
      step(index)
    end
    checks.fails(function() step(index:fill_(5)):tolist() end, "index_select: ", "5")
  end)

  it("launches graphs in place of most kernels", function()
    local counts = gpu.count(pending, [[
      local step = tide.compile(function(x)
        for round = 1, 10 do x = x - x:sum(1 + round % 2, true) end
        return x
      end)
      local x = tide.ones(3, 3):cuda()
      for _ = 1, 1000 do local _ <close> = step(x) end
    ]])
    assert.same({ true, true, 0 }, { counts.graph_launches >= 900, counts.launches < 2000, counts.waits })
  end)
end)
