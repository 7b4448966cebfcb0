---Turning samples into a batch.
local core = require("tide.core")
local errors = require("tide.errors")
local tensor = require("tide.tensor")

---@param value any
---@return string
local function kind_of(value)
  return core.is_tensor(value) and "tensor" or type(value)
end

---@param items any[]
---@param place string
---@param other integer
---@param hint? string
---@return any never
local function refuse(items, place, other, hint)
  errors.raise("collate: sample%s is %s in the first of the batch, but %s in number %d%s", place,
    errors.describe(items[1]), errors.describe(items[other]), other, hint and "\n  hint: " .. hint or "")
end

---@param items tide.Tensor[]
---@param place string
---@return tide.Tensor
local function stack(items, place)
  local is_stacked, result = pcall(core.functions.stack, items)
  if is_stacked then
    return result
  end
  for i, item in ipairs(items) do
    if item.shape ~= items[1].shape then
      refuse(items, place, i, "give every sample one size, or pad them in a collate_fn")
    end
  end
  error(result, 0)
end

---Data sets that are joined may give a label as a number or as a tensor without dims.
---@param items any[]
---@param count integer
---@return any[]? numbers nil unless all are one or the other
local function as_numbers(items, count)
  local numbers = {}
  for i = 1, count do
    numbers[i] = core.is_tensor(items[i]) and items[i].ndim == 0 and items[i]:item() or items[i]
    if type(numbers[i]) ~= "number" then
      return nil
    end
  end
  return numbers
end

---@param items any[] the value that each sample has at one place
---@param count integer
---@param place string `[2].mask`
---@param depth integer how many tables lie around it
---@return any
local function collate(items, count, place, depth)
  local kind = kind_of(items[1])
  for i = 2, count do
    if kind_of(items[i]) ~= kind then
      return tensor.tensor(as_numbers(items, count) or refuse(items, place, i))
    end
  end
  if kind == "tensor" then
    return stack(items, place)
  elseif kind == "number" or kind == "boolean" then
    return tensor.tensor(items)
  elseif kind == "string" then
    return table.move(items, 1, count, 1, {})
  end
  errors.check(kind == "table", "collate: sample%s is %s\n  hint: a collate_fn can batch any kind of sample", place,
    errors.describe(items[1]))
  errors.check(depth < core.max_nesting, "collate: a sample contains itself, or is nested more than %d tables deep",
    core.max_nesting)

  local columns, batch = {}, {}
  for i = 1, count do
    for key, value in pairs(items[i]) do
      columns[key] = columns[key] or {}
      columns[key][i] = value
    end
  end
  for key, column in pairs(columns) do
    batch[key] = collate(column, count, (type(key) == "string" and "%s.%s" or "%s[%s]"):format(place, key), depth + 1)
  end
  return batch
end

---Stacks tensors, makes tensors of numbers and booleans, leaves strings in an array, and does the same under each
---key of tables.
---@param samples any[]
---@param place? string where they are within whole samples, for messages
---@return any
return function(samples, place)
  errors.check(type(samples) == "table" and samples[1] ~= nil, "collate: takes a list of at least one sample, not %s",
    errors.describe(samples))
  return collate(samples, #samples, place or "", 0)
end
