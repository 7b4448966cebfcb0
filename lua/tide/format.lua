---Tensors as text.
local core = require("tide.core")

local format = {}

local PREFIX = "tensor("
local LINE_WIDTH = 80
local SUMMARY_THRESHOLD = 1000 -- elements
local EDGE_ITEMS = 3 -- at each end of a summarised dim
local MOST_SHOWN = 10000 -- a summary of very many dims has narrower edges

local take = core.op("take_at")

-- Choosing the elements ------------------------------------------------------------------------------------------------

---@param shape tide.Shape
---@return integer
local function edge_items(shape)
  for edge = EDGE_ITEMS, 2, -1 do
    local shown = 1
    for _, size in ipairs(shape) do
      shown = shown * math.min(size, 2 * edge)
    end
    if shown <= MOST_SHOWN then
      return edge
    end
  end
  return 1
end

---Only the first and last `edge` items of each dim. One gather reads them, since taking a view could make a
---tensor whose layout is still open copy itself.
---@param x tide.Tensor
---@param edge integer
---@return table
local function corners(x, edge)
  local indices = {}
  for dim, size in ipairs(x.shape) do
    local positions, shape = {}, {}
    for i = 1, math.min(size, 2 * edge) do
      positions[i] = (i <= edge or size <= 2 * edge) and i or size - 2 * edge + i
    end
    for i = dim, x.ndim do
      shape[#shape + 1] = i == dim and #positions or 1
    end
    indices[dim] = core.from_nest(positions):view(shape):to(x.device)
  end
  local _ <close> = core.open_mode("no_grad", true)
  return take(x, indices, false):tolist()
end

---@param nest any
---@param into any[]
---@return any[]
local function flatten(nest, into)
  if type(nest) ~= "table" then
    into[#into + 1] = nest
    return into
  end
  for _, item in ipairs(nest) do
    flatten(item, into)
  end
  return into
end

-- Writing one element --------------------------------------------------------------------------------------------------

---One notation for all, so that the decimal points line up.
---@param values number[]
---@return string
local function notation(values)
  local smallest, largest, is_whole = math.huge, 0, true
  for _, value in ipairs(values) do
    local size = math.abs(value)
    if size > 0 and size < math.huge then
      smallest, largest = math.min(smallest, size), math.max(largest, size)
      is_whole = is_whole and size % 1 == 0
    end
  end
  if largest > 1e8 or not is_whole and (smallest < 1e-4 or largest > 1000 * smallest) then
    return "%.4e"
  end
  return is_whole and "%.0f." or "%.4f"
end

---@param values any[]
---@return fun(value: any): string write pads to a common width
---@return integer width
local function element_writer(values)
  local pattern = math.type(values[1]) == "float" and notation(values)
  local function text(value)
    if value ~= value then
      return "nan" -- C would print its sign
    end
    return pattern and math.abs(value) < math.huge and pattern:format(value) or tostring(value)
  end
  local width = 0
  for _, value in ipairs(values) do
    width = math.max(width, #text(value))
  end
  return function(value) return ("%" .. width .. "s"):format(text(value)) end, width
end

-- Laying them out ------------------------------------------------------------------------------------------------------

---@param items string[]
---@param indent integer
---@param width integer of an item
---@return string
local function wrap_row(items, indent, width)
  local per_line, lines = math.max(1, (LINE_WIDTH - indent) // (width + 2)), {}
  for first = 1, #items, per_line do
    lines[#lines + 1] = table.concat(items, ", ", first, math.min(first + per_line - 1, #items))
  end
  return table.concat(lines, ",\n" .. (" "):rep(indent))
end

---@param x tide.Tensor with at least one element
---@return string
local function braces(x)
  local shape = x.shape
  local edge = x:numel() > SUMMARY_THRESHOLD and edge_items(shape)
  local values = edge and corners(x, edge) or x:tolist()
  local write, width = element_writer(flatten(values, {}))

  local function lay_out(nest, dim)
    if dim > #shape then
      return write(nest)
    end
    local items, indent = {}, #PREFIX + dim
    for i, item in ipairs(nest) do
      items[i] = lay_out(item, dim + 1)
    end
    if #items < shape[dim] then
      table.insert(items, #items // 2 + 1, "...")
    end
    local separator = "," .. ("\n"):rep(#shape - dim) .. (" "):rep(indent)
    return "{" .. (dim == #shape and wrap_row(items, indent, width) or table.concat(items, separator)) .. "}"
  end
  return lay_out(values, 1)
end

---@param x tide.Tensor
---@return string
local function suffix(x)
  local fields = { "dtype=" .. x.dtype }
  fields[#fields + 1] = x.ndim > 0 and "shape=" .. tostring(x.shape) or nil
  fields[#fields + 1] = x.is_global and ("%s, sbp=%s"):format(x.placement, x.sbp)
    or x.device ~= "cpu" and "device=" .. x.device or nil
  fields[#fields + 1] = x.requires_grad and "requires_grad=true" or nil
  return table.concat(fields, ", ") .. ")"
end

---What `tostring` gives for a tensor.
---@param x tide.Tensor
---@return string
function format.tensor(x)
  if not pcall(core.Tensor.numel, x) then
    return PREFIX .. "closed)"
  end
  if x.is_sparse then
    local function part(name, y)
      return name .. "=" .. format.tensor(y):gsub("\n", "\n" .. (" "):rep(#PREFIX + #name + 1))
    end
    local parts = { part("indices", x:_indices()), part("values", x:_values()), "layout=sparse_coo, " .. suffix(x) }
    return PREFIX .. table.concat(parts, ",\n" .. (" "):rep(#PREFIX))
  end
  local text, ending = PREFIX .. (x:numel() > 0 and braces(x) or "{}") .. ",", suffix(x)
  local last_line = text:reverse():match("^[^\n]*")
  local fits = #last_line + 1 + #ending <= LINE_WIDTH
  return text .. (fits and " " or "\n" .. (" "):rep(#PREFIX)) .. ending
end

return format
