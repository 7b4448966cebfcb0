---One pass of a `DataLoader` through an epoch: its order, its random draws, and making its batches.
local collate = require("tide.data.collate")
local core = require("tide.core")
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local is_plain = require("tide.is_plain")
local nested = require("tide.nested")
local samplers = require("tide.data.samplers")

---@class tide.data.Pass
---@field loader tide.data.DataLoader
---@field mark table
---@field order tide.Tensor? of all ranks' samples; nil for the stored one
---@field seed integer of this rank's draws in this epoch
---@field samples integer
---@field batches integer
---@field taken integer
---@field requested integer
---@field feed tide.data.Feed?
---@field is_interrupted boolean? by an error, which leaves the feed in an unknown state
---@field is_over boolean?
local Pass = {}
Pass.__index = Pass

---A seed for one use of another: SplitMix64's output number `use`.
---@param seed integer
---@param use integer
---@return integer
local function derive(seed, use)
  local bits = seed + use * 0x9E3779B97F4A7C15
  bits = (bits ~ bits >> 30) * 0xBF58476D1CE4E5B9
  bits = (bits ~ bits >> 27) * 0x94D049BB133111EB
  return bits ~ bits >> 31
end

local Reseeding = {
  __close = function(saved) core.write_generator(core.default_generator, saved[1], saved[2]) end,
}

---Seeds tide's generator until the result is closed.
---@param seed integer
---@return table
local function reseed(seed)
  local saved = setmetatable({ core.read_generator(core.default_generator) }, Reseeding)
  core.write_generator(core.default_generator, seed, 0)
  return saved
end

---@param loader tide.data.DataLoader
---@return integer
function Pass.seed_of(loader)
  if not loader.seed then
    local seed = dataset.draw_seed(loader.options.generator)
    loader.seed = loader.share and core.functions.full({}, seed):to(loader.share.placement.device):item() or seed
  end
  return loader.seed
end

---How many samples an epoch has for all ranks together.
---@param loader tide.data.DataLoader
---@return integer
function Pass.epoch_length(loader)
  return dataset.length("DataLoader", loader.options.sampler or loader.dataset)
end

---The ranks take samples in turn. With `drop_last` each gets the same number of full batches.
---@param args table<string, any>
---@param length integer of the epoch
---@return integer samples
---@return integer batches
function Pass.share_of(args, length)
  if args.drop_last then
    local batches = length // args.world_size // args.batch_size
    return batches * args.batch_size, batches
  end
  local samples = (length - args.rank - 1) // args.world_size + 1
  return samples, (samples - 1) // args.batch_size + 1
end

---@param loader tide.data.DataLoader
---@return tide.data.Pass
function Pass.start(loader)
  local args, length = loader.options, Pass.epoch_length(loader)
  local epoch_seed = derive(Pass.seed_of(loader), loader.epoch)
  local pass = { loader = loader, mark = {}, seed = derive(epoch_seed, args.rank + 1), taken = loader.taken }
  pass.samples, pass.batches = Pass.share_of(args, length)
  local _ <close> = reseed(epoch_seed)
  pass.order = args.sampler and samplers.draw(args.sampler, #loader.dataset)
    or args.shuffle and core.functions.randperm(length) or nil
  loader.owner = pass.mark
  return setmetatable(pass, Pass)
end

---@param before integer the number of batches before it
---@return integer
function Pass:size_of_batch(before)
  local size = self.loader.options.batch_size
  return math.min(size, self.samples - before * size)
end

---The samples of a batch that this rank loads. If a placement gives it none, it loads one to learn their shapes.
---@param before integer the number of batches before it
---@return integer skipped
---@return integer count
---@return boolean is_empty
function Pass:part_of_batch(before)
  local skipped, count = 0, self:size_of_batch(before)
  if self.loader.share then
    skipped, count = self.loader.share:of(count)
  end
  return count > 0 and skipped or 0, math.max(count, 1), count == 0
end

function Pass:request_next()
  local args = self.loader.options
  local skipped, count = self:part_of_batch(self.requested)
  local before, step = self.requested * args.batch_size + skipped, args.world_size
  local first = before * step + args.rank + 1
  local last = first + (count - 1) * step
  local indices = self.order and self.order[{ { first, last, step } }] or core.functions.arange(first, last + 1, step)
  self.feed.request(indices:tolist(), self.seed, before)
  self.requested = self.requested + 1
end

function Pass:close_feed()
  if self.feed then
    self.feed.close()
    self.feed = nil
  end
end

---@param fields table collated from samples that are arrays
---@return table values of the loop, as `table.pack` gives them
local function as_values(fields)
  local values = { n = 0 }
  for i, field in ipairs(fields) do
    values[i], values.n = field, i
  end
  for key in pairs(fields) do
    -- It may also have `n`, as `values` has.
    errors.check(values[key], "DataLoader: a sample is an array, so the loop would never get its field %s\n"
      .. "  hint: give all the fields names, or none, and leave no holes", key)
  end
  return values
end

---@param batch tide.data.Batch
---@param collate_fn function?
---@return table results as `table.pack` gives them
local function collated(batch, collate_fn)
  if collate_fn then
    local results = table.pack(collate_fn(dataset.samples_of(batch)))
    errors.check(results[1] ~= nil, "DataLoader: collate_fn returned nil, which would end the loop")
    return results
  elseif batch.samples then
    local whole, first = collate(batch.samples), batch.samples[1]
    return type(first) == "table" and first[1] ~= nil and as_values(whole) or { whole, n = 1 }
  end
  local results = { n = #batch.columns }
  for i, column in ipairs(batch.columns) do
    results[i] = core.is_tensor(column) and column or collate(column --[[@as table]], ("[%d]"):format(i))
  end
  return results
end

---Pins the tensors among `results`, at any depth, that the threads have not written to pinned memory.
---@param results table
local function pin(results)
  for key, value in pairs(results) do
    if core.is_tensor(value) and value.device == "cpu" and not value.is_sparse then
      results[key] = value:pin_memory()
    elseif is_plain(value) then
      pin(value)
    end
  end
end

---Makes the tensors among `results`, at any depth, global. Their keys are sorted, since ranks go in one order.
---@param results table
---@param own tide.data.RankShare
---@param is_empty boolean
local function join(results, own, is_empty)
  for _, key in ipairs(nested.keys(results)) do
    local value = results[key]
    errors.check(type(value) ~= "string", "DataLoader: with a placement, a batch can hold only tensors, not strings")
    if core.is_tensor(value) then
      results[key] = own:join(is_empty and value:narrow(1, 1, 0) or value)
    elseif type(value) == "table" then
      join(value, own, is_empty)
    end
  end
end

---After an error the same batch comes again.
---@return table? results nil if every sample was skipped
function Pass:take()
  local loader, args = self.loader, self.loader.options
  if self.is_interrupted or not self.feed then
    self:close_feed()
    self.feed = dataset.open_feed(loader.dataset, args.num_workers, true, args.pin_memory)
    self.requested = self.taken
  end
  self.is_interrupted = true
  while self.requested < math.min(self.taken + 1 + args.prefetch, self.batches) do
    self:request_next()
  end
  local skipped, count, is_empty = self:part_of_batch(self.taken)
  local _ <close> = reseed(derive(self.seed, self.taken + 1) + skipped)
  local batch = self.feed.take()
  local results = batch.count > 0 and collated(batch, args.collate_fn) or nil
  if results and args.pin_memory then
    pin(results)
  end
  if loader.share then
    errors.check(batch.count == count, "DataLoader: a sample is damaged, and with a placement none can be skipped")
    join(results --[[@as table]], loader.share, is_empty)
  end
  self.is_interrupted = false

  loader.skipped = loader.skipped + count - batch.count
  self.taken = self.taken + 1
  if loader.owner == self.mark then
    loader.taken = self.taken
  end
  return results
end

---@return any ...
function Pass:next()
  while not self.is_over and self.taken < self.batches do
    local results = self:take()
    if results then
      return table.unpack(results, 1, results.n)
    end
  end
  if not self.is_over and self.loader.owner == self.mark then
    self.loader:set_epoch(self.loader.epoch + 1)
  end
  self:__close()
end

function Pass:__close()
  self.is_over = true
  self:close_feed()
end

return Pass
