---What tide's data sets share, and how a loader reads from any data set.
local core = require("tide.core")
local defer = require("tide.defer")
local errors = require("tide.errors")

local dataset = {}

---The offset of a sample that is a file of its own, and not a record.
dataset.WHOLE_FILE = -1

---Anything with `#d` and `d[i]`.
---@alias tide.data.Dataset table|userdata

---One batch before it is collated: either by sample or by field.
---@class tide.data.Batch
---@field samples? any[]
---@field columns? (tide.Tensor|any[])[] each is stacked already, or has an item for each sample
---@field count integer of the samples that were not skipped
---@field indices? integer[] of those samples, from a feed that may skip

---Gives batches in the order in which they were requested, and may work on them meanwhile.
---@class tide.data.Feed
---@field request fun(indices: integer[], seed: integer, stream: integer) with the random key of the first sample
---@field take fun(): tide.data.Batch
---@field close fun()

---@alias tide.data.OpenFeed fun(source: any, threads: integer, may_skip: boolean, pins: boolean?): tide.data.Feed

---A feed that does its work only when a batch is taken.
---@param load fun(indices: integer[]): tide.data.Batch
---@return tide.data.Feed
function dataset.lazy_feed(load)
  local requests = {}
  return {
    request = function(indices) table.insert(requests, indices) end,
    take = function() return load(table.remove(requests, 1)) end,
    close = function() end,
  }
end

---By metatable, because a user's `__index` may take nothing but positions.
---@type table<table, tide.data.OpenFeed>
local OPENERS = {}

---@type tide.data.OpenFeed
function dataset.open_feed(source, threads, may_skip, pins)
  local open = OPENERS[getmetatable(source)]
  return open and open(source, threads, may_skip, pins) or dataset.lazy_feed(function(indices)
    local samples = {}
    for i, index in ipairs(indices) do
      samples[i] = source[index]
      errors.check(samples[i] ~= nil, "sample %d of the data set is nil, but its length is %d", index, #source)
    end
    return { samples = samples, count = #samples }
  end)
end

---@param batch tide.data.Batch
---@return any[]
function dataset.samples_of(batch)
  if batch.samples then
    return batch.samples
  end
  local samples = {}
  for i = 1, batch.count do
    samples[i] = {}
    for field, column in ipairs(batch.columns) do
      samples[i][field] = column[i]
    end
  end
  return samples
end

---@param owner string
---@param source any
---@return integer
function dataset.length(owner, source)
  local has_length, length = pcall(function() return type(source) ~= "string" and #source end)
  if not (has_length and length) and type(source) ~= "table" then
    errors.raise("%s: dataset must have `#d` and `d[i]`, but is %s", owner, errors.describe(source))
  elseif not has_length then
    error(length, 0)
  end
  local count = math.tointeger(length)
  errors.check(count and count >= 0, "%s: the data set's length is %s", owner, errors.describe(length))
  return count --[[@as integer]]
end

---A new array of the positions in a list or a tensor, counted from the start.
---@param what string starts the message
---@param given any
---@param length integer of the data set
---@return integer[]
function dataset.positions(what, given, length)
  local positions = {}
  for i, value in ipairs(core.is_tensor(given) and given:reshape(-1):tolist() or given) do
    local index = math.type(value) and math.tointeger(value)
    if not index or index == 0 or index > length or index < -length then
      errors.raise("%s: item %d is %s, but the data set's positions are 1..%d", what, i, errors.describe(value), length)
    end
    positions[i] = index < 0 and length + 1 + index or index
  end
  return positions
end

---A random key from tide's generator, or from another.
---@param generator? tide.Generator
---@return integer
function dataset.draw_seed(generator)
  return core.functions.randint(math.maxinteger, { 1 }, { generator = generator }):item() --[[@as integer]]
end

---Sample `index` by way of a feed.
---@param source any
---@param index integer
---@return any
function dataset.fetch(source, index)
  local feed = dataset.open_feed(source, 0, false)
  local _ <close> = defer(feed.close)
  feed.request({ index }, dataset.draw_seed(), 0)
  return dataset.samples_of(feed.take())[1]
end

---Makes `methods` the class of a data set. Its instances have a `length`, and `methods.sample` gives one sample.
---@param name string
---@param methods table
---@param open_feed tide.data.OpenFeed
---@return table metatable
function dataset.class(name, methods, open_feed)
  local metatable = { __name = "tide.data." .. name }
  OPENERS[metatable] = open_feed

  function metatable.__len(self)
    return self.length
  end

  function metatable.__tostring(self)
    return ("%s of %d samples"):format(name, self.length)
  end

  ---Past the end is nil, as in an array, so that `ipairs` works.
  function metatable.__index(self, key)
    if type(key) == "string" then
      return methods[key]
    end
    local index = math.type(key) and math.tointeger(key)
    if not index or index == 0 then
      errors.raise("%s: %s is not a position\n  positions count from 1, and -1 is the last", name, errors.describe(key))
    end
    index = index < 0 and self.length + 1 + index or index
    if index >= 1 and index <= self.length then
      return methods.sample(self, index)
    end
  end

  return metatable
end

return dataset
