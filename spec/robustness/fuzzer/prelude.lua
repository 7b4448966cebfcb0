-- The names that random programs can use.
local core = require("tide.core")
local tide = require("tide")

local prelude = {
  tide = tide, nn = tide.nn, op = core.op, layouts = require("spec.support.layouts"),
  coroutine = coroutine, error = error, getmetatable = getmetatable, ipairs = ipairs, math = math, pairs = pairs,
  select = select, setmetatable = setmetatable, tostring = tostring,
}

-- Values from [low, high), repeated along the dims of `shape` that no memory could hold.
function prelude.uniform(shape, low, high, dtype)
  local stored = {}
  for dim, size in ipairs(shape) do
    stored[dim] = size > 1 << 20 and 1 or size
  end
  local x = tide.empty(stored, { dtype = "float64" }):uniform_(low, high)
  x = dtype == "bool" and x:ge(1) or x:to(dtype)
  return x:numel() == 0 and tide.empty(shape, { dtype = dtype }) or x.shape == shape and x or x:expand(shape)
end

function prelude.sprinkled(x, element)
  local source = tide.tensor(element, { dtype = math.type(element) == "float" and "float64" or "int64" })
  return tide.where(tide.rand(x.shape):lt(0.5), source:to(x.dtype), x)
end

-- Symmetric and far from singular, if `x` is small.
function prelude.regular(x)
  x = x:size(-1) == x:size(-2) and x + x:transpose(-2, -1) or x:clone()
  x:diagonal(0, -2, -1):add_(20)
  return x
end

-- With every stride 1, so that each row overlaps the next.
function prelude.overlapping(x)
  local strides = {}
  for dim = 1, x.ndim do
    strides[dim] = 1
  end
  return x:contiguous():as_strided(x.shape, strides)
end

function prelude.global(x, sbp)
  return x:to_global(tide.placement("cpu", { 0 }), tide.sbp.broadcast):to_global(nil, sbp)
end

function prelude.closed(value)
  local _ <close> = value
  return value
end

-- Userdata that is not tide's.
function prelude.foreign()
  return prelude.closed(assert(io.tmpfile()))
end

function prelude.cycle()
  local list = {}
  list[1], list.input = list, list
  return list
end

local overwritten = {}

function prelude.assign(object, key, value)
  local is_table = type(object) == "table"
  local earlier = is_table and rawget(object, key)
  object[key] = value
  overwritten[#overwritten + 1] = is_table and key ~= nil and key == key and { object, key, earlier } or nil
end

-- Some results are tables that tide keeps, such as a node's schema, and the next program must find them as they were.
function prelude.undo_assignments()
  while overwritten[1] do
    rawset(table.unpack(table.remove(overwritten), 1, 3))
  end
end

-- The first few things that a loop gives.
function prelude.loop(...)
  local items = {}
  for key, value in ... do
    items[#items + 1] = value or key
    if #items == 3 then
      break
    end
  end
  return table.unpack(items)
end

-- The gradients of `y`, and then theirs.
function prelude.derive(y, ...)
  local weights = { tide.ones({}, { dtype = y.dtype }):expand(y.shape) }
  local grads = tide.autograd.grad({ y }, { ... }, { grad_outputs = weights, create_graph = true, allow_unused = true })
  for i = 1, grads.n do
    if grads[i] and grads[i].requires_grad then
      grads[i]:sum():backward({ retain_graph = true })
    end
  end
end

return prelude
