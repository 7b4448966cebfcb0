-- Data parallelism on the ranks' GPUs must give what one process gives on the CPU.
package.path = "./?.lua;" .. package.path
local spread = require("spec.support.spread")
local tide = require("tide")
local nn = tide.nn

local GPUS, B = tide.placement.all("cuda"), tide.sbp.broadcast
local RANK, SIZE = tide.env.get_rank(), tide.env.get_world_size()

local function loss_of(outputs, targets)
  return (outputs - targets):square():mean()
end

local function new_run()
  tide.manual_seed(1)
  local model = nn.Sequential({ nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 2) })
  return model, tide.data.TensorDataset(tide.randn(30, 4), tide.randn(30, 2))
end

local function train(prepare, placement, wrap)
  local model, set = new_run()
  local optimizer = tide.optim.SGD(prepare(model):parameters(), 0.1, { momentum = 0.9 })
  local step = (wrap or function(f) return f end)(function(inputs, targets)
    optimizer:zero_grad()
    loss_of(model(inputs), targets):backward()
    optimizer:step()
  end)
  for inputs, targets in tide.data.DataLoader(set, 6, { placement = placement }):batches() do
    step(inputs, targets)
  end
  return model
end

local alone = train(function(model) return model end)

local function assert_same_weights(model, what, tolerance)
  for i, weight in ipairs(model:parameters()) do
    assert(weight.is_cuda, what)
    weight = weight.is_global and spread.gather(weight) or weight:cpu()
    assert(tide.allclose(weight, alone:parameters()[i], 0, tolerance or 1e-5), what)
  end
end

local function on_gpus(model)
  return model:to_global(GPUS, B)
end

assert_same_weights(train(on_gpus, GPUS), "data parallel")
assert_same_weights(train(on_gpus, GPUS, tide.compile), "compiled")

do
  local _ <close> = tide.autocast("cuda", "bfloat16")
  local model = train(on_gpus, GPUS)
  assert_same_weights(model, "with autocast", 0.02)
  assert(model(tide.ones(1, 4, { device = GPUS.device })).dtype == "bfloat16")
end

for _, compile in ipairs({ false, true }) do
  local model, set = new_run()
  tide.train.Trainer({
    model = model:to("cuda"), optimizer = tide.optim.SGD(model:parameters(), 0.1, { momentum = 0.9 }),
    loader = tide.data.DataLoader(set, 6 // SIZE, { rank = RANK, world_size = SIZE }),
    loss = loss_of, device = "cuda", epochs = 1, compile = compile,
  }):fit()
  assert_same_weights(model, "the Trainer")
end
