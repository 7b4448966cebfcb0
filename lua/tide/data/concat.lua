---Data sets end to end.
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local signature = require("tide.signature")

---@class tide.data.ConcatDataset
---@field datasets tide.data.Dataset[]
---@field cumulative_sizes integer[]
---@field package length integer
local ConcatDataset = {}

---@param ends integer[] each data set's last position in the whole
---@param index integer
---@return integer part
---@return integer index within that part
local function locate(ends, index)
  local low, high = 1, #ends
  while low < high do
    local middle = (low + high) // 2
    if index <= ends[middle] then
      high = middle
    else
      low = middle + 1
    end
  end
  return low, index - (ends[low - 1] or 0)
end

---@package
---@param index integer
---@return any
function ConcatDataset:sample(index)
  local part, inner = locate(self.cumulative_sizes, index)
  return self.datasets[part][inner]
end

---What one data set gives to a batch: its own positions, and their places in the batch.
---@alias tide.data.Portion {part: integer, indices: integer[], places: integer[]}

---@param source tide.data.ConcatDataset
---@param indices integer[]
---@return tide.data.Portion[]
local function portions_of(source, indices)
  local portions, by_part = {}, {}
  for place, index in ipairs(indices) do
    local part, inner = locate(source.cumulative_sizes, index)
    if not by_part[part] then
      by_part[part] = { part = part, indices = {}, places = {} }
      table.insert(portions, by_part[part])
    end
    table.insert(by_part[part].indices, inner)
    table.insert(by_part[part].places, place)
  end
  return portions
end

---Each data set is read by its own feed, so those with threads keep them.
---@param source tide.data.ConcatDataset
---@param threads integer
---@param may_skip boolean
---@return tide.data.Feed
local function open_feed(source, threads, may_skip)
  local feed, feeds, requests = {}, {}, {}

  function feed.request(indices, seed, stream)
    local portions = portions_of(source, indices)
    for _, portion in ipairs(portions) do
      feeds[portion.part] = feeds[portion.part] or dataset.open_feed(source.datasets[portion.part], threads, may_skip)
      feeds[portion.part].request(portion.indices, seed, stream)
      stream = stream + #portion.indices
    end
    table.insert(requests, { portions = portions, count = #indices })
  end

  function feed.take()
    local request, placed, samples = table.remove(requests, 1), {}, {}
    for _, portion in ipairs(request.portions) do
      for i, sample in ipairs(dataset.samples_of(feeds[portion.part].take())) do
        placed[portion.places[i]] = sample
      end
    end
    for place = 1, request.count do
      samples[#samples + 1] = placed[place]
    end
    return { samples = samples, count = #samples }
  end

  function feed.close()
    for _, inner in pairs(feeds) do
      inner.close()
    end
  end

  return feed
end

local metatable = dataset.class("ConcatDataset", ConcatDataset, open_feed)
local concat_args = signature("ConcatDataset", { { "datasets", "list" } })

---The samples of each data set in turn.
---@param ... any datasets
---@return tide.data.ConcatDataset
return function(...)
  local datasets, ends = {}, {}
  for i, part in ipairs(concat_args(...).datasets) do
    datasets[i], ends[i] = part, (ends[i - 1] or 0) + dataset.length("ConcatDataset", part)
  end
  errors.check(#datasets > 0, "ConcatDataset: the list of data sets is empty")
  return setmetatable({ datasets = datasets, cumulative_sizes = ends, length = ends[#ends] }, metatable)
end
