---Data sets that are the rows of tensors.
local core = require("tide.core")
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local tensor = require("tide.tensor")

---@class tide.data.TensorDataset
---@field tensors tide.Tensor[]
---@field package length integer
local TensorDataset = {}

---@package
---@param index integer
---@return tide.Tensor[]
function TensorDataset:sample(index)
  local fields = {}
  for i, rows in ipairs(self.tensors) do
    fields[i] = rows[index]
  end
  return fields
end

---@param source tide.data.TensorDataset
---@return tide.data.Feed
local function open_feed(source)
  return dataset.lazy_feed(function(indices)
    local positions, columns = tensor.tensor(indices), {}
    for i, rows in ipairs(source.tensors) do
      columns[i] = rows:index_select(1, positions:to(rows.device))
    end
    return { columns = columns, count = #indices }
  end)
end

local metatable = dataset.class("TensorDataset", TensorDataset, open_feed)

---Sample i is row i of each tensor.
---@param ... tide.Tensor
---@return tide.data.TensorDataset
return function(...)
  local tensors = { ... }
  for i = 1, math.max(select("#", ...), 1) do
    local rows = tensors[i]
    errors.check(core.is_tensor(rows) and rows.ndim > 0,
      "TensorDataset: argument %d must be a tensor with a row for each sample, not %s", i, errors.describe(rows))
    errors.check(#rows == #tensors[1], "TensorDataset: %s has %d rows, but %s has %d", errors.describe(tensors[1]),
      #tensors[1], errors.describe(rows), #rows)
  end
  return setmetatable({ tensors = tensors, length = #tensors[1] }, metatable)
end
