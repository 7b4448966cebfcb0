---Parts of data sets.
local core = require("tide.core")
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local signature = require("tide.signature")

local subset = {}

---@class tide.data.Subset
---@field dataset tide.data.Dataset
---@field indices integer[]
---@field package length integer
local Subset = {}

---@package
---@param index integer
---@return any
function Subset:sample(index)
  return self.dataset[self.indices[index]]
end

---@param source tide.data.Subset
---@param ... any threads, may_skip, pins
---@return tide.data.Feed
local function open_feed(source, ...)
  local feed = dataset.open_feed(source.dataset, ...)
  local function request(indices, seed, stream)
    local outer = {}
    for i, index in ipairs(indices) do
      outer[i] = source.indices[index]
    end
    feed.request(outer, seed, stream)
  end
  return { request = request, take = feed.take, close = feed.close }
end

local metatable = dataset.class("Subset", Subset, open_feed)

local subset_args = signature("Subset", { { "dataset", "any" }, { "indices", "list|tensor" } })

---The samples of a data set at some positions, which may repeat.
---@param ... any dataset, indices
---@return tide.data.Subset
function subset.Subset(...)
  local args = subset_args(...)
  local indices = dataset.positions("Subset: indices", args.indices, dataset.length("Subset", args.dataset))
  return setmetatable({ dataset = args.dataset, indices = indices, length = #indices }, metatable)
end

---Fractions are rounded down, and what that leaves over goes to the first splits.
---@param lengths any[]
---@param total integer
---@return integer[]
local function counts_of(lengths, total)
  local sum = 0
  for i, length in ipairs(lengths) do
    errors.check(type(length) == "number" and length >= 0,
      "random_split: item %d of lengths must be a count or a fraction, not %s", i, errors.describe(length))
    sum = sum + length
  end
  local are_fractions = math.abs(sum - 1) <= 1e-9
  local counts, left = {}, total
  for i, length in ipairs(lengths) do
    counts[i] = math.floor(are_fractions and length * total or length)
    left = left - counts[i]
  end
  errors.check(are_fractions or sum == total and left == 0,
    "random_split: lengths must be counts that add up to %d, or fractions that add up to 1, but their sum is %s",
    total, sum)
  for i = 0, left - 1 do
    counts[i % #counts + 1] = counts[i % #counts + 1] + 1
  end
  return counts
end

local split_args = signature("random_split", {
  { "dataset", "any" }, { "lengths", "list" }, { "generator", "any", optional = true },
})

---Deals a data set's samples at random into subsets that share none.
---@param ... any dataset, lengths (counts or fractions) and generator
---@return tide.data.Subset[]
function subset.random_split(...)
  local args = split_args(...)
  local total = dataset.length("random_split", args.dataset)
  local counts = counts_of(args.lengths, total)
  local order, splits, dealt = core.functions.randperm(total, { generator = args.generator }):tolist(), {}, 0
  for i, count in ipairs(counts) do
    splits[i] = subset.Subset(args.dataset, table.move(order, dealt + 1, dealt + count, 1, {}))
    dealt = dealt + count
  end
  return splits
end

return subset
