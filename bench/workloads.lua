-- The workloads of peers/torch_bench.py, as a user of tide would write them: no layouts, no tuning.
-- Each takes { device, is_gpu, compiled } and returns the function that makes one step.
local tide = require("tide")

local workloads = {}

local function workload(name, make)
  workloads[#workloads + 1], workloads[name] = name, make
end

-- One step: forward, cross-entropy, backward, AdamW, zeroed gradients.
local function training_step(bench, model, x, y, in_bfloat16)
  local F = tide.nn.functional
  model:to(bench.device)
  local optimizer = tide.optim.AdamW(model:parameters(), { lr = 1e-4 })
  local function loss_of(inputs, labels)
    local _ <close> = in_bfloat16 and tide.autocast(bench.device, "bfloat16")
    return F.cross_entropy(model(inputs), labels)
  end
  local step = bench.compiled(function(inputs, labels)
    loss_of(inputs, labels):backward()
    optimizer:step()
    optimizer:zero_grad()
  end)
  return function() step(x, y) end
end

-- The step of a classifier, on random data.
local function trainer(bench, model, input_shape, classes, in_bfloat16)
  local x = tide.randn(input_shape, { device = bench.device })
  local y = tide.randint(1, classes + 1, { input_shape[1] }, { device = bench.device })
  return training_step(bench, model, x, y, in_bfloat16)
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
  local input_shape = bench.is_gpu and { 16, 1, 96, 96, 96 } or { 4, 1, 32, 32, 32 }
  return trainer(bench, convolutional("3d", { 1, 32, 64, 128 }, head), input_shape, 10, bench.is_gpu)
end)

workload("bn3d", function(bench)
  local x = tide.randn(bench.is_gpu and 32 or 2, 64, 16, 56, 56, { device = bench.device, requires_grad = true })
  local grad, norm = tide.randn_like(x), tide.nn.BatchNorm3d(64):to(bench.device)
  local forward = bench.compiled(norm)
  return function()
    return tide.autograd.grad(forward(x), { x, norm.weight, norm.bias }, grad)
  end
end)

workload("resnet", function(bench)
  if bench.is_gpu then
    return trainer(bench, tide.models.resnet50(), { 256, 3, 224, 224 }, 1000, true)
  end
  return trainer(bench, tide.models.resnet18(), { 16, 3, 224, 224 }, 1000)
end)

workload("infer", function(bench)
  local model = bench.compiled(tide.models.resnet18():eval():to(bench.device))
  local x = tide.randn(1, 3, 224, 224, { device = bench.device })
  return function() return tide.no_grad(model, x) end
end)

workload("gpt", function(bench)
  local nn, F = tide.nn, tide.nn.functional
  local vocab, context, width, heads, layers, batch = 256, 128, 256, 4, 4, 16
  if bench.is_gpu then
    vocab, context, width, heads, layers = 50304, 1024, 768, 12, 12
  end

  local Block = nn.Module:extend("Block")
  function Block:init()
    self.ln1, self.ln2 = nn.LayerNorm(width), nn.LayerNorm(width)
    self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
    self.mlp = nn.Sequential({ nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width) })
  end

  function Block:forward(x)
    local qkv = self.qkv(self.ln1(x)):split(width, 3)
    for i, part in ipairs(qkv) do
      qkv[i] = part:view(batch, context, heads, -1):transpose(2, 3)
    end
    local mixed = F.scaled_dot_product_attention(qkv[1], qkv[2], qkv[3], { is_causal = true })
    x = x + self.proj(mixed:transpose(2, 3):reshape(batch, context, width))
    return x + self.mlp(self.ln2(x))
  end

  local GPT = nn.Module:extend("GPT")
  function GPT:init()
    self.tokens, self.positions = nn.Embedding(vocab, width), nn.Embedding(context, width)
    self.blocks = nn.Sequential()
    for _ = 1, layers do
      self.blocks:append(Block())
    end
    self.ln = nn.LayerNorm(width)
    nn.init.normal_(self.tokens.weight, { std = 0.02 })
    nn.init.normal_(self.positions.weight, { std = 0.02 })
  end

  -- A row of logits for each token.
  function GPT:forward(ids)
    local x = self.tokens(ids) + self.positions.weight:narrow(1, 1, ids:size(2))
    return F.linear(self.ln(self.blocks(x)), self.tokens.weight):flatten(1, -2)
  end

  local ids = tide.randint(1, vocab + 1, { 2, batch, context }, { device = bench.device })
  return training_step(bench, GPT(), ids[1], ids[2]:flatten(), bench.is_gpu)
end)

-- One epoch of 512 photos, as peers/torch_jpeg.py has it.
workload("jpeg", function()
  local photos = dofile((arg[0]:match("^.*/") or "") .. "photos.lua")
  local dataset = tide.data.RecordDataset(photos.records(), {
    image = {
      size = 224, crop = "random", mirror = true, mean = { 0.485, 0.456, 0.406 }, std = { 0.229, 0.224, 0.225 },
    },
  })
  local loader = tide.data.DataLoader(dataset, { batch_size = 64, shuffle = true })
  return function()
    for images in loader:batches() do
      assert(#images == 64)
    end
  end
end)

return workloads
