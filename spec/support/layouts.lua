-- Ways to lay a tensor out in memory. Each makes a copy, and all but `expanded` keep the values.
local layouts = {}

layouts.NAMES = { "strided", "permuted", "channels_last", "offset", "expanded" }

-- NaN spreads, so a kernel that reads between the elements gives itself away.
local function poisoned(shape, model)
  local memory = model:new_zeros(shape)
  return memory:is_floating_point() and memory:fill_(0 / 0) or memory
end

-- `order` lists the dims from the slowest to the fastest.
local function in_order(x, order)
  local inverse = {}
  for place, dim in ipairs(order) do
    inverse[dim] = place
  end
  return layouts.contiguous(x:permute(order)):permute(inverse)
end

function layouts.contiguous(x)
  return x:new_empty(x.shape):copy_(x)
end

function layouts.strided(x)
  local shape = x.shape
  shape[#shape + 1] = 2
  return poisoned(shape, x):select(-1, 2):copy_(x)
end

function layouts.permuted(x)
  local order = {}
  for dim = 1, x.ndim do
    order[dim] = x.ndim + 1 - dim
  end
  return in_order(x, order)
end

function layouts.channels_last(x)
  local order = {}
  for dim = 1, x.ndim do
    order[dim] = dim
  end
  if x.ndim >= 3 then
    order[x.ndim] = table.remove(order, 2)
  end
  return in_order(x, order)
end

-- Gapless, but not aligned for vectors.
function layouts.offset(x)
  return poisoned({ x:numel() + 2 }, x):narrow(1, 2, x:numel()):view(x.shape):copy_(x)
end

-- The first slice repeated with a stride of 0, as the gradient of a sum has it.
function layouts.expanded(x)
  return x.ndim > 0 and #x > 0 and x:narrow(1, 1, 1):clone():expand(x.shape) or x:clone()
end

return layouts
