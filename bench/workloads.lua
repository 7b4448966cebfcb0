-- The workloads of peers/torch_bench.py, as a user of tide would write them: no layouts, no tuning.
-- Each takes { device, compiled } and returns the function that makes one step.
local tide = require("tide")

local workloads = {}

local function workload(name, make)
  workloads[#workloads + 1], workloads[name] = name, make
end

-- One step: forward, cross-entropy, backward, AdamW, zeroed gradients.
local function trainer(bench, model, input_shape, classes)
  local F = tide.nn.functional
  local x = tide.randn(input_shape, { device = bench.device })
  local y = tide.randint(1, classes + 1, { input_shape[1] }, { device = bench.device })
  model:to(bench.device)
  local optimizer = tide.optim.AdamW(model:parameters(), { lr = 1e-4 })
  local step = bench.compiled(function(images, labels)
    local loss = F.cross_entropy(model(images), labels)
    loss:backward()
    optimizer:step()
    optimizer:zero_grad()
  end)
  return function() step(x, y) end
end

-- Stages of convolution, normalisation, ReLU and pooling between the numbers of `channels`, then `head`.
local function convolutional(dims, channels, head)
  local nn, layers = tide.nn, {}
  for i = 2, #channels do
    table.insert(layers, nn["Conv" .. dims](channels[i - 1], channels[i], 3, { padding = 1, bias = false }))
    table.insert(layers, nn["BatchNorm" .. dims](channels[i]))
    table.insert(layers, nn.ReLU({ inplace = true }))
    table.insert(layers, nn["MaxPool" .. dims](2))
  end
  return nn.Sequential(table.move(head, 1, #head, #layers + 1, layers))
end

workload("op", function(bench)
  local one = tide.ones(16, { device = bench.device })
  return function()
    local x = one
    for _ = 1, 1000 do
      x = x + one
    end
    return x
  end
end)

workload("mlp", function(bench)
  local nn = tide.nn
  local model = nn.Sequential({ nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10) })
  return trainer(bench, model, { 32, 64 }, 10)
end)

workload("cnn", function(bench)
  local nn = tide.nn
  local head = { nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10) }
  return trainer(bench, convolutional("2d", { 1, 32, 64 }, head), { 128, 1, 28, 28 }, 10)
end)

workload("cnn3d", function(bench)
  local nn = tide.nn
  local head = { nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(128, 10) }
  return trainer(bench, convolutional("3d", { 1, 32, 64, 128 }, head), { 4, 1, 32, 32, 32 }, 10)
end)

workload("bn3d", function(bench)
  local x = tide.randn(2, 64, 16, 56, 56, { device = bench.device, requires_grad = true })
  local grad, norm = tide.randn_like(x), tide.nn.BatchNorm3d(64):to(bench.device)
  local forward = bench.compiled(norm)
  return function()
    return tide.autograd.grad(forward(x), { x, norm.weight, norm.bias }, grad)
  end
end)

workload("resnet", function(bench)
  return trainer(bench, tide.models.resnet18(), { 16, 3, 224, 224 }, 1000)
end)

workload("infer", function(bench)
  local model = bench.compiled(tide.models.resnet18():eval():to(bench.device))
  local x = tide.randn(1, 3, 224, 224, { device = bench.device })
  return function() return tide.no_grad(model, x) end
end)

return workloads
