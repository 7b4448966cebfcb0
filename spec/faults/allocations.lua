-- Runs a scenario again and again, while each of its allocations fails in turn. allocations.c is its host.
local name, fail = ...
local checks = require("spec.support.checks")
local files = require("spec.support.files")
local lfs = require("lfs")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local scratch <close> = checks.temporary_folder()
local folder = scratch.path

-- Each gives `act`, whose result is a tensor, and perhaps `reset` to precede it, `check(has_succeeded)` to follow it,
-- and `renew` to precede each failure.
local scenarios = {}

local function new_model()
  return nn.Sequential({ nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Flatten(), nn.Linear(8, 3) })
end

local function training(wrap)
  local model, images, labels = new_model(), tide.randn(2, 1, 4, 4), tide.tensor({ 1, 3 })
  local optimizer = tide.optim.AdamW(model:parameters())
  local tensors, start, fresh = model:state_dict(), {}, optimizer:state_dict()
  for key, x in pairs(tensors) do
    start[key] = x:clone()
  end
  local function step()
    optimizer:zero_grad()
    F.cross_entropy(model(images), labels):backward()
    optimizer:step()
    return tide.cat({ tensors["1.weight"]:flatten(), tensors["2.running_mean"], tensors["5.bias"] })
  end
  return {
    act = wrap(step),
    reset = function()
      model:load_state_dict(start)
      optimizer:load_state_dict(fresh)
    end,
  }
end

function scenarios.training()
  return training(function(step) return step end)
end

-- The second call meets whatever the first left in the compiler, and each run has to plan afresh.
function scenarios.compiling()
  local compiled, step
  local scenario = training(function(f)
    step = f
    return function()
      compiled = compiled or tide.compile(step)
      return compiled()
    end
  end)
  function scenario.renew() compiled = nil end
  return scenario
end

function scenarios.tracing()
  local model, x = nn.Linear(2, 2), tide.randn(3, 2)
  local negate = tide.jit.op(function(y) return -y end)
  local function forward(input)
    local y = model(input)
    return tide.cond(y:sum():gt(0), tide.relu_, negate, y)[1]
  end
  return {
    act = function()
      local graph = tide.jit.trace(forward, x)
      tide.jit.passes.eliminate_common_subexpressions(graph)
      return graph(x)
    end,
  }
end

function scenarios.callbacks()
  local Square = tide.autograd.Function({
    forward = function(ctx, x)
      ctx:save_for_backward(x)
      return x * x
    end,
    backward = function(ctx, grad) return 2 * grad * ctx.saved_tensors[1] end,
  })
  return {
    act = function()
      local x = tide.tensor({ 1.0, 2.0, 3.0 }, { requires_grad = true })
      x:register_hook(function(grad) return grad * x end)
      local y = tide.stack(Square.apply(x):unbind())
      y[1]:mul_(2)
      tide.autograd.grad(y:sum(), x, { create_graph = true })[1]:sum():backward()
      return x.grad
    end,
  }
end

function scenarios.checkpointing()
  local layer, x = nn.Linear(3, 2), tide.randn(4, 3)
  return {
    act = function()
      local y = tide.autocast("cpu", tide.utils.checkpoint.checkpoint, layer, x)
      return tide.autograd.grad(y:sum(), layer.weight)[1]
    end,
    check = function() assert(not tide.is_autocast_enabled("cpu"), "autocast was left on") end,
  }
end

local function checkpoint(value)
  return { weights = { tide.full({ 2, 3 }, value):t(), tide.arange(3) }, epoch = 3, rate = 0.5, name = "run" }
end

function scenarios.saving()
  local path, value = folder .. "/model.safetensors", checkpoint(2)
  tide.save(value, path)
  local new = files.read(path)
  tide.save(checkpoint(1), path)
  local old = files.read(path)
  return {
    act = function()
      tide.save(value, path)
      return value.weights[1]
    end,
    reset = function() files.write(path, old) end,
    check = function(has_succeeded)
      assert(files.read(path) == (has_succeeded and new or old), "the file is not what it should be")
      for entry in lfs.dir(folder) do
        assert(entry == "." or entry == ".." or entry == "model.safetensors", "a file was left behind")
      end
    end,
  }
end

function scenarios.loading()
  local path = folder .. "/model.safetensors"
  tide.save(checkpoint(2), path)
  return {
    act = function()
      local loaded = tide.load(path)
      return loaded.weights[1] * loaded.weights[2][2] + loaded.epoch * loaded.rate + #loaded.name
    end,
  }
end

function scenarios.loading_graphs()
  local path, weight, x = folder .. "/net.graph", tide.randn(2, 3), tide.randn(2)
  local row = weight[2]
  local graph = tide.jit.trace(function(input) return input:matmul(weight) + row end, x)
  return {
    act = function()
      tide.jit.save(graph, path)
      return tide.jit.load(path)(x)
    end,
  }
end

function scenarios.batching()
  local writer = tide.data.RecordWriter(folder)
  for i = 1, 4 do
    writer:write({ x = { i, 0.5 }, label = i })
  end
  writer:close()
  local loader = tide.data.DataLoader(tide.data.RecordDataset(folder), 2, { num_workers = 1 })
  return {
    act = function()
      local batches = {}
      for x in loader:batches() do
        batches[#batches + 1] = x
      end
      return tide.cat(batches)
    end,
  }
end

tide.manual_seed(1)
local scenario = setmetatable(scenarios[name](), { __index = function() return function() end end })
scenario.reset()
local expected = scenario.act():clone()

local function check(has_succeeded, outcome)
  if has_succeeded then
    assert(outcome:equal(expected), "the result is wrong")
  else
    assert(outcome:find("out of memory") or outcome:find("not enough memory"), outcome)
  end
  scenario.check(has_succeeded)
  assert(tide.is_grad_enabled(), "a mode was left open")
end

-- Gives how many requests the heap got.
local function try(heap, first, last)
  scenario.renew()
  scenario.reset()
  local requests, has_succeeded, outcome = fail(heap, first, last, scenario.act)
  local is_sound, fault = pcall(function()
    check(has_succeeded, outcome)
    scenario.reset()
    check(true, scenario.act())
  end)
  if not is_sound then
    error(("when the %s heap refuses requests %d to %d: %s"):format(heap, first, last, fault), 0)
  end
  return requests
end

-- Closing the state would hide what only its registry holds.
local function bytes_held()
  try("C", 0, 0)
  for _ = 1, 4 do collectgarbage() end
  return tide.memory_stats().allocated
end

if not fail then
  return
end
local held = bytes_held()
for _, heap in ipairs({ "C", "tensor", "Lua" }) do
  local n = 1
  while try(heap, n, math.maxinteger) >= n do
    try(heap, n, n)
    n = n + 1
    if heap == "Lua" then collectgarbage() end -- an emergency collection runs no finalisers
  end
  assert(n > 1, "nothing was allocated")
end
assert(bytes_held() == held, "tensors have leaked")
