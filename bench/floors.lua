-- The least time that a step of each CPU workload could take with direct convolution: its operations over the
-- machine's rate, or its bytes over the bandwidth, whichever is longer. `op` and `jpeg` are bound by neither.

local FLOAT = 4

-- A product of a [rows, depth] input and a [depth, columns] weight. In a convolution the rows are pixels.
local function layer(rows, depth, columns)
  return { flops = 2 * rows * depth * columns, weights = depth * columns }
end

local function inference(layers)
  local work = { flops = 0, bytes = 0 }
  for _, each in ipairs(layers) do
    work.flops, work.bytes = work.flops + each.flops, work.bytes + each.weights * FLOAT
  end
  return work
end

-- Each product has two gradients, except that the data need none. A weight is read each way and its gradient is
-- written; then AdamW reads four arrays and writes three.
local function training(layers, data_layer)
  local forward = inference(layers)
  return { flops = 3 * forward.flops - (data_layer and data_layer.flops or 0), bytes = 10 * forward.bytes }
end

local function classifier(layers)
  return training(layers, layers[1])
end

local function resnet18(batch)
  local layers, channels = { layer(batch * 112 ^ 2, 3 * 49, 64), layer(batch, 512, 1000) }, 64
  for stage = 0, 3 do
    local pixels, width = batch * (56 >> stage) ^ 2, 64 << stage
    if width ~= channels then
      table.insert(layers, layer(pixels, channels, width))
    end
    for _ = 1, 4 do
      table.insert(layers, layer(pixels, 9 * channels, width))
      channels = width
    end
  end
  return layers
end

local function gpt(batch, context, width, depth, vocab)
  local tokens = batch * context
  local layers = { layer(tokens, width, vocab) }
  for _ = 1, depth do
    -- Attention has two products, of which the causal mask spares half.
    local attention = { flops = layer(tokens, context, width).flops, weights = 0 }
    table.move({
      layer(tokens, width, 3 * width), attention, layer(tokens, width, width),
      layer(tokens, width, 4 * width), layer(tokens, 4 * width, width),
    }, 1, 5, #layers + 1, layers)
  end
  return layers
end

local WORK = {
  mlp = classifier({ layer(32, 64, 128), layer(32, 128, 128), layer(32, 128, 10) }),
  cnn = classifier({
    layer(128 * 28 ^ 2, 9, 32), layer(128 * 14 ^ 2, 9 * 32, 64), layer(128, 64 * 7 ^ 2, 128), layer(128, 128, 10),
  }),
  cnn3d = classifier({
    layer(4 * 32 ^ 3, 27, 32), layer(4 * 16 ^ 3, 27 * 32, 64), layer(4 * 8 ^ 3, 27 * 64, 128), layer(4, 128, 10),
  }),
  -- Forward reads the input and writes the output. Backward reads the input and a gradient, and writes another.
  bn3d = { flops = 0, bytes = 5 * 2 * 64 * 16 * 56 ^ 2 * FLOAT },
  resnet = classifier(resnet18(16)),
  infer = inference(resnet18(1)),
  gpt = training(gpt(16, 128, 256, 4, 256)),
}

-- Its products are too small to share between cores, and its weights never leave the cache.
local RUNS_IN_ONE_CORE = { mlp = true }

-- In milliseconds, or nil. `limits` is what limits.c prints.
return function(workload, limits)
  local work = WORK[workload]
  if RUNS_IN_ONE_CORE[workload] then
    return 1e3 * work.flops * limits.cores / limits.flops
  end
  return work and 1e3 * math.max(work.flops / limits.flops, work.bytes / limits.bandwidth)
end
