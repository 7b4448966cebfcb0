---Data sets, the loader that batches them, and OFRecord files.
local core = require("tide.core")
local lazy = require("tide.lazy")
local samplers = require("tide.data.samplers")
local signature = require("tide.signature")
local subset = require("tide.data.subset")

---@class tide.data
---@field CSVDataset fun(...: any): tide.data.CSVDataset a table of numbers: see docs/data.md
local data = {
  DataLoader = require("tide.data.loader"),
  WeightedRandomSampler = samplers.WeightedRandomSampler,
  default_collate = require("tide.data.collate"),

  TensorDataset = require("tide.data.tensors"),
  ImageFolder = require("tide.data.image_folder"),
  RecordDataset = require("tide.data.record_dataset"),
  ConcatDataset = require("tide.data.concat"),
  Subset = subset.Subset,
  random_split = subset.random_split,

  RecordWriter = require("tide.data.writer"),
}

local records_args = signature("records", { { "path", "string" } })

---Iterates over the records of one part. Each maps a feature's name to a vector or to an array of strings.
---The file is closed when the loop ends, however it does.
---@param ... any path
---@return fun(): table<string, tide.Tensor|string[]>?
---@return nil
---@return nil
---@return any file which the loop closes
function data.records(...)
  local file = core.open_records(records_args(...).path)
  return function() return (file()) end, nil, nil, file
end

-- Only those who read a table need LPeg.
return lazy(data, { CSVDataset = function() return require("tide.data.csv") end })
