---What `tide.plot` is given, as lists of numbers.
local core = require("tide.core")
local Axis = require("tide.plot.axis")
local errors = require("tide.errors")

---@class tide.plot.Series
---@field name? string
---@field x number[]
---@field y number[]

local series = {}

---@param value any a vector, or a list of numbers or of tensors with one element
---@param what string
---@return number[]
local function numbers(value, what)
  if core.is_tensor(value) then
    errors.check(value.ndim == 1 or value.ndim == 2 and value:size(2) == 1, "plot: %s must have one dim, but is %s",
      what, errors.describe(value))
    return value:detach():double():flatten():tolist()
  end
  errors.check(type(value) == "table", "plot: %s must be a tensor or a list, not %s", what, errors.describe(value))
  local list = {}
  for i = 1, #value do
    local item = value[i]
    item = core.is_tensor(item) and item:numel() == 1 and item:item() or item
    if type(item) ~= "number" then
      errors.raise("plot: item %d of %s is %s, but must be a number", i, what, errors.describe(item))
    end
    list[i] = item + 0.0
  end
  return list
end

---@param data any
---@return table[] # each has a name and a y that is as it was given
local function split(data)
  local parts = {}
  if core.is_tensor(data) then
    data = data.ndim == 2 and data:size(2) > 1 and data:unbind(2) or { data:numel() == 1 and data:view(1) or data }
  elseif type(data[1]) == "number" or core.is_tensor(data[1]) and data[1]:numel() == 1 then
    data = { data }
  end
  for key, y in pairs(data) do
    parts[#parts + 1] = { name = (key ~= 1 or #data > 1) and tostring(key) or nil, y = y }
  end
  if #data < #parts then
    table.sort(parts, function(a, b) return (a.name or "") < (b.name or "") end)
  end
  return parts
end

---@param data any one series, a matrix with one in each column, or a table of them
---@param x any the same for all; 1, 2, 3... if nil
---@return tide.plot.Series[]
function series.read(data, x)
  local all, shared = split(data), x and numbers(x, "x")
  for _, one in ipairs(all) do
    local what = one.name and ('the series "%s"'):format(one.name) or "y"
    one.y, one.x = numbers(one.y, what), shared or {}
    for i = 1, shared and 0 or #one.y do
      one.x[i] = i + 0.0
    end
    errors.check(#one.x == #one.y, "plot: x has %d values, but %s has %d", #one.x, what, #one.y)
  end
  return all
end

---Turns each series into the outline of its histogram.
---@param all tide.plot.Series[]
---@param bins integer
function series.count(all, bins)
  local axis = Axis.spanning(all, "y")
  for _, one in ipairs(all) do
    local counts = {}
    for _, value in ipairs(one.y) do
      if Axis.is_finite(value) then
        local bin = math.min(math.floor(axis:fraction(value) * bins), bins - 1)
        counts[bin] = (counts[bin] or 0) + 1
      end
    end
    one.x, one.y = { axis.low }, { 0 }
    for corner = 0, 2 * bins do
      local fraction = (corner + 1) // 2 / bins
      table.insert(one.x, axis.low * (1 - fraction) + axis.high * fraction)
      table.insert(one.y, counts[corner // 2] or 0)
    end
  end
end

return series
