-- Training, loading and saving, on any number of ranks. It reads and writes in a folder that other runs share.
package.path = "./?.lua;" .. package.path
local assert = require("luassert")
local spread = require("spec.support.spread")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local folder = ...
local B, S = tide.sbp.broadcast, tide.sbp.split
local RANK, SIZE, ALL = tide.env.get_rank(), tide.env.get_world_size(), tide.placement.all("cpu")

local function assert_close(expected, actual, what)
  assert(tide.allclose(spread.gather(actual:to(ALL.device)), expected, 1e-7, 1e-9), what)
end

-- The second linear layer fills a bucket of its own.
local function new_run(placement, shards)
  tide.manual_seed(1)
  local model = nn.Sequential({
    nn.Conv2d(1, 4, 3, { padding = 1, bias = false }), nn.BatchNorm2d(4), nn.ReLU({ inplace = true }), nn.MaxPool2d(2),
    nn.Flatten(), nn.Dropout(0.2), nn.Linear(36, 400), nn.LayerNorm(400), nn.Linear(400, 400), nn.Linear(400, 3),
  }):double()
  local set = tide.data.TensorDataset(tide.randn(15, 1, 6, 6):double(), tide.randint(1, 4, { 15 }))
  local optimizer = tide.optim.AdamW((placement and model:to_global(placement, B) or model):parameters())
  return {
    model = model,
    optimizer = shards and optimizer:shard_state() or optimizer,
    loader = tide.data.DataLoader(set, 7, true, { placement = placement }), -- the last batch has one sample
  }
end

local function train(run, wrap)
  local step = (wrap or function(f) return f end)(function(images, labels)
    run.optimizer:zero_grad()
    for _ = 1, 2 do
      F.cross_entropy(run.model(images), labels):backward()
    end
    nn.utils.clip_grad_norm_(run.model:parameters(), 1)
    run.optimizer:step()
  end)
  tide.manual_seed(run.loader.epoch)
  for images, labels in run.loader:batches() do
    step(images, labels)
  end
  return run
end

local function assert_same_weights(expected, actual, what)
  local weights = actual.model:state_dict()
  for name, value in pairs(expected.model:state_dict()) do
    assert_close(value, weights[name], what .. ": " .. name)
  end
end

local alone = train(new_run())
assert_same_weights(alone, train(new_run(ALL)), "data parallel")
assert_same_weights(alone, train(new_run(ALL), tide.compile), "compiled")
assert_same_weights(alone, train(new_run(tide.placement("cpu", { SIZE - 1 }))), "on the last rank")

local sharded = train(new_run(ALL, true))
assert_same_weights(alone, sharded, "with sharded state")
local big = sharded.model[9].weight
assert.equal(B, big.sbp[1])
assert.equal(400 // SIZE + (RANK < 400 % SIZE and 1 or 0), #sharded.optimizer.state[big].exp_avg:to_local())

-- Checkpoints: this run goes on from the file of every run before it, whatever its number of ranks.
local function path_for(size) return ("%s/from-%d.safetensors"):format(folder, size) end
local state = {}
for _, name in ipairs({ "model", "optimizer", "loader" }) do
  state[name] = sharded[name]:state_dict()
end
tide.save(state, path_for(SIZE))
train(alone)
for size = 1, 4 do
  if require("lfs").attributes(path_for(size)) then
    local saved, resumed = tide.load(path_for(size)), new_run(ALL, true)
    for _, name in ipairs({ "model", "optimizer", "loader" }) do
      resumed[name]:load_state_dict(saved[name])
    end
    assert_same_weights(alone, train(resumed), "resumed from " .. size)
  end
end

do -- Saving holds one whole tensor at a time, and at most a piece each way in transit.
  local tensors, bytes = {}, 512 * 512 * 4
  for i = 1, 4 do
    tensors[i] = tide.ones(512, 512, { placement = ALL, sbp = S(1) })
  end
  collectgarbage()
  tide.reset_peak_memory_stats()
  local before = tide.memory_stats().allocated
  tide.save(tensors, folder .. "/large.safetensors")
  assert(tide.memory_stats().peak - before < 1.1 * bytes)
  assert.matches("no/such", select(2, pcall(tide.save, tensors, folder .. "/no/such/file")))
end

do -- A transformer's batch stays split all the way back.
  tide.manual_seed(3)
  local layers = nn.Sequential({ nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 16, 0, { batch_first = true }) })
  local ids, weights, first = tide.randint(1, 10, { 2 * SIZE, 5 }), tide.randn(8):double(), layers:double()[1].weight
  layers(ids):mul(weights):sum():backward()
  local expected = first.grad
  layers:zero_grad()
  local hidden = layers:to_global(ALL, B)(spread.over(ids, ALL, { S(1) }))
  hidden:mul(weights:to(ALL.device)):sum():backward()
  assert.equal(S(1), hidden.sbp[1])
  assert_close(expected, first.grad, "the embedding's gradient")
end

do -- The Trainer's buckets, when a rank skips a layer, a gradient grows late, and one layer is never used.
  local weights = {}
  for i = 1, 4 do
    weights[i] = tide.zeros(i == 1 and 1 or 1 << 18, { requires_grad = true })
  end
  local buckets <close> = require("tide.train.buckets").new(weights)
  weights[3]:sum():backward()
  buckets:watch()
  tide.cat({ weights[4], weights[3] * 2, RANK == 0 and weights[2] or nil }):sum():backward()
  assert.equal(RANK == 0 and 2 or 1, buckets.sent)
  weights[4]:mul(RANK):sum():backward()
  buckets:finish()
  assert.is_nil(weights[1].grad)
  for i, expected in pairs({ [2] = 1, [3] = 3 * SIZE, [4] = SIZE * (SIZE + 1) / 2 }) do
    assert(weights[i].grad:eq(expected):all():item())
  end
end

do -- The Trainer, compiled or not, when its sums overlap the last of two passes and the last batch has one sample.
  local function new_parts()
    tide.manual_seed(4)
    local model = nn.Sequential({ nn.Linear(4, 370), nn.Tanh(), nn.Linear(370, 370), nn.Linear(370, 3) }):double()
    local set = tide.data.TensorDataset(tide.randn(37, 4):double(), tide.randint(1, 4, { 37 }))
    return model, tide.optim.SGD(model:parameters(), 0.1), set
  end
  local expected, plain, whole_set = new_parts()
  for inputs, labels in tide.data.DataLoader(whole_set, 12):batches() do
    plain:zero_grad()
    F.cross_entropy(expected(inputs), labels):backward()
    plain:step()
  end
  for _, compile in ipairs({ false, true }) do
    local model, optimizer, set = new_parts()
    local loader = tide.data.DataLoader(set, 6 // SIZE, { rank = RANK, world_size = SIZE })
    local options = {
      model = model, optimizer = optimizer, loader = loader, epochs = 1, accumulate = 2, compile = compile,
    }
    tide.train.Trainer(options):fit()
    for i, weight in ipairs(model:parameters()) do
      assert(tide.allclose(weight, expected:parameters()[i], 1e-7, 1e-9), "the Trainer's weights")
    end
    model:to_global(ALL, B)
    assert(SIZE == 1 or select(2, pcall(tide.train.Trainer, options)):find("each rank needs a local model"))
  end
end

do -- A reader goes on with the same batches from the position of every run before it, and saves one as good.
  local dir, ids = folder .. "/numbers", nn.OFRecordRawDecoder("id", {}, "int64")
  if RANK == 0 and not require("lfs").attributes(dir) then
    local writer <close> = tide.data.RecordWriter(dir, { parts = 2 })
    for id = 1, 23 do
      writer:write({ id = tide.tensor({ id }) })
    end
  end
  tide.comm.barrier()
  local function new_reader(placement, position)
    local reader = nn.OFRecordReader(dir, 7,
      { random_shuffle = true, shuffle_buffer_size = 3, shuffle_after_epoch = true, placement = placement })
    if position then
      reader:load_state_dict(position)
    end
    return reader
  end
  local function take_two(reader) return { ids(reader()):tolist(), ids(reader()):tolist() } end
  local function position_for(size) return ("%s/position-%d.safetensors"):format(folder, size) end

  local reader = new_reader(ALL)
  reader()
  local saved = { state = reader:state_dict(), first = take_two(reader), second = take_two(reader) }
  if RANK == 0 then
    tide.save(saved, position_for(SIZE))
  end
  tide.comm.barrier()
  for size = 1, 4 do
    if require("lfs").attributes(position_for(size)) then
      saved = tide.load(position_for(size))
      local resumed = new_reader(ALL, saved.state)
      assert.same(saved.first, take_two(resumed))
      assert.same(saved.second, take_two(new_reader(nil, resumed:state_dict())))
      assert.same(saved.first, take_two(new_reader(nil, saved.state)))
    end
  end
end

-- Records, in one part and in six: an epoch has each once, and equal images get different crops on each rank.
for _, parts in ipairs({ 1, 6 }) do
  local dir = ("%s/records-%d-%d"):format(folder, SIZE, parts)
  if RANK == 0 then
    tide.image.save(tide.arange(0, 192):byte():view(8, 8, 3), folder .. "/image.png")
    local file <close> = assert(io.open(folder .. "/image.png", "rb"))
    local writer <close>, image = tide.data.RecordWriter(dir, { parts = parts }), file:read("a")
    for id = 1, 12 do
      writer:write({ id = tide.tensor({ id }), image = { image } })
    end
  end
  tide.comm.barrier()
  local reader = nn.OFRecordReader(dir, 6, { placement = ALL, sbp = S(1), shuffle_after_epoch = true })
  local ids, position = nn.OFRecordRawDecoder("id", {}, "int64"), reader:state_dict()
  local first = ids(reader())
  assert.same(tide.arange(1, 13):tolist(), tide.cat({ first, ids(reader()) }):sort():tolist())
  reader:load_state_dict(position)
  local records = reader()
  assert(tide.equal(first, ids(records)) and first.sbp == { S(1) })

  local crops = nn.image.Resize({ 4, 4 })(nn.OFRecordImageDecoderRandomCrop("image", { random_seed = 1 })(records))
  local images = nn.CropMirrorNormalize()(crops, nn.CoinFlip(6, 1, { placement = ALL })())
  assert.same({ 6, 3, 4, 4 }, images.shape)
  assert(SIZE == 1 or not tide.equal(crops[1], crops[1 + 6 // SIZE]))
end

-- Gradients are summed in step, even those of tensors that only one rank has collected.
for _, create_graph in ipairs({ false, true }) do
  local kept = tide.ones(3, { placement = ALL, sbp = B, requires_grad = true })
  local dropped = { tide.ones(3, { placement = ALL, sbp = B, requires_grad = true }), kept * 1 }
  dropped[2]:retain_grad()
  local rows = tide.ones(6, 3, { placement = ALL, sbp = S(1) })
  local loss = (rows * dropped[1] * dropped[2]):sum()
  if RANK == 0 then
    dropped[1], dropped[2] = nil, nil
    collectgarbage()
  end
  loss:backward({ create_graph = create_graph })
  assert.same({ 6, 6, 6 }, kept.grad:tolist())
  kept.grad = nil
  for _, tensor in ipairs(dropped) do
    tensor.grad = nil
  end
end
