-- Turns an op's samples, in the notation of runtime/dispatch/op.h, into calls with random arguments.
local core = require("tide.core")
local tide = require("tide")

local samples = {}

-- Enough elements for two threads (TIDE_GRAIN in runtime/core/parallel.h is 32768), and not a round number.
local LARGE_ROWS, LARGE_COLUMNS = "(256+n)", "(256+N)"

-- Samples from a schema ----------------------------------------------------------------------------------------------

local function is_tensor_param(param)
  return param.type == "Tensor" or param.type == "Operand" or param.type == "Mask"
end

-- One sample. Tensor i gets shapes[i], going round, and the operand at `number_at` is a plain number.
local function pointwise_sample(op, shapes, number_at, with_options)
  local parts, is_real = {}, op.dtypes.float64
  for i, param in ipairs(op.params) do
    local takes_number = param.type == "float" or param.type == "Scalar"
    if i == number_at then
      parts[#parts + 1] = is_real and tostring(op.low + 0.625 * (op.high - op.low)) or "3"
    elseif is_tensor_param(param) then
      local kind = param.type == "Mask" and "b" or is_real and "f" or "i(7)"
      parts[#parts + 1] = ("%s[%s]"):format(kind, shapes[(i - 1) % #shapes + 1])
    elseif takes_number and (with_options or not param.has_default) then
      parts[#parts + 1] = ("%s=%s"):format(param.name, i / 4)
    end
  end
  return table.concat(parts, ", ")
end

local function pointwise_samples(op)
  local list = {
    { text = pointwise_sample(op, { "N" }) },
    { text = pointwise_sample(op, { "n,k,M", "k,1", "" }, nil, true) },
    { text = pointwise_sample(op, { "n,1,m", "K,m" }) },
    { text = pointwise_sample(op, { "" }) },
    { text = pointwise_sample(op, { LARGE_ROWS .. "," .. LARGE_COLUMNS, LARGE_COLUMNS }), is_large = true },
  }
  for i, param in ipairs(op.params) do
    if param.type == "Operand" and #op.params > 1 then
      list[#list + 1] = { text = pointwise_sample(op, { "n,K" }, i) }
    end
  end
  return list
end

local function reduction_samples()
  local large = ("f[%s,%s]"):format(LARGE_ROWS, LARGE_COLUMNS)
  return {
    { text = "f[]" },
    { text = "f[n,K,m]" },
    { text = "f[n,K,M], 2" },
    { text = "f[n,K,m,J], {1,-1}, keepdim=true" },
    { text = large, is_large = true },
    { text = large .. ", 1", is_large = true },
    { text = large .. ", 2", is_large = true },
  }
end

-- A list of { text, is_large }, which is empty if the op cannot be sampled.
function samples.of(op)
  local list = {}
  for text in (op.samples or ""):gmatch("[^; ][^;]*") do
    list[#list + 1] = { text = text }
  end
  if #list == 0 and op.family == "pointwise" then
    return pointwise_samples(op)
  end
  return #list == 0 and op.family == "reduction" and reduction_samples() or list
end

-- Cases --------------------------------------------------------------------------------------------------------------

-- A sample with its sizes chosen. Its `slots` describe the tensors among the arguments, in order.
local Case = {}
Case.__index = Case

local Slot = {}

-- With its tensors spelled as calls, a sample is the inside of a Lua table constructor.
local function evaluate(text, sizes)
  local source = text
    :gsub("%f[%w_]i(%b())%[(.-)%]", "slot('i', {%2}, %1)")
    :gsub("%f[%w_]([fpbws])%[(.-)%]", "slot('%1', {%2})")
  local scope = {
    slot = function(kind, shape, count)
      return setmetatable({ kind = kind, shape = shape, count = count }, Slot)
    end,
  }
  setmetatable(scope, {
    __index = function(_, name)
      assert(#name == 1, ("%q in the sample %q is not a size, which is one letter"):format(name, text))
      sizes[name] = sizes[name] or math.random(name:find("%u") and 70 or 5)
      return sizes[name]
    end,
  })
  return assert(load("return {" .. source .. "}", "=" .. text, "t", scope))()
end

-- `sizes` fixes some letters; the others are drawn.
function samples.case(op, text, sizes)
  local case = setmetatable({ op = op, text = text, sizes = sizes or {}, slots = {} }, Case)
  case.arguments = evaluate(text, case.sizes)
  for i, param in ipairs(op.params) do
    local value = case.arguments[i] or case.arguments[param.name]
    for _, item in ipairs(type(value) == "table" and not getmetatable(value) and value or { value }) do
      if getmetatable(item) == Slot then
        case.slots[#case.slots + 1] = item
        item.index, item.written = #case.slots, param.written
      end
    end
  end
  return case
end

function Case:letters()
  local letters = {}
  for letter in pairs(self.sizes) do
    letters[#letters + 1] = letter
  end
  table.sort(letters)
  return letters
end

function Case:__tostring()
  local sizes = {}
  for i, letter in ipairs(self:letters()) do
    sizes[i] = ("%s=%d"):format(letter, self.sizes[letter])
  end
  return ("%s(%s) with {%s}"):format(self.op.id, self.text, table.concat(sizes, ", "))
end

-- New values for the slots, with floats in float64.
function Case:draw()
  tide.manual_seed(math.random(0))
  local tensors = {}
  for i, slot in ipairs(self.slots) do
    local blank = tide.empty(slot.shape, { dtype = "float64" })
    if slot.kind == "f" then
      tensors[i] = blank:uniform_(self.op.low, self.op.high)
    elseif slot.kind == "p" then
      tensors[i] = blank:uniform_(0.5, 2)
    elseif slot.kind == "w" or slot.kind == "s" then
      local diagonal = blank:uniform_(-0.3, 0.3):diagonal(0, -2, -1)
      diagonal:add_(tide.arange(1, diagonal:size(-1) + 1) * 1.25)
      tensors[i] = blank
    elseif slot.kind == "b" then
      tensors[i] = blank:uniform_():lt(0.5)
    else
      tensors[i] = tide.randint(1, math.max(slot.count, 1) + 1, slot.shape)
    end
  end
  return tensors
end

-- A gradient that assumes symmetry matches differences only if they keep it.
local function symmetrised(x)
  local is_possible = x:is_floating_point() and x.ndim >= 2 and x:size(-1) == x:size(-2)
  return is_possible and (x + x:transpose(-2, -1)) / 2 or x
end

local function fill(value, tensors)
  if getmetatable(value) == Slot then
    return value.kind == "s" and symmetrised(tensors[value.index]) or tensors[value.index]
  elseif type(value) ~= "table" or getmetatable(value) then
    return value
  end
  local filled = {}
  for key, item in pairs(value) do
    filled[key] = fill(item, tensors)
  end
  return filled
end

-- Applies the op, always from the same seed, and returns an array of its results with `n`.
function Case:call(tensors, in_place)
  local op, options, positional, count = self.op, fill(self.arguments, tensors), {}, 0
  for key, value in pairs(options) do
    if math.type(key) then
      positional[key], options[key], count = value, nil, math.max(count, key)
    end
  end
  options.inplace = in_place and not op.has_in_place or nil
  positional[count + 1] = next(options) and options or nil

  tide.manual_seed(1)
  local results = table.pack(core.op(op.id, in_place and op.has_in_place)(table.unpack(positional, 1, count + 1)))
  return op.returns_list and table.pack(table.unpack(results[1])) or results
end

return samples
