---tensordot, whose pair of lists no op's signature can spell.
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local tensordot_args = signature("tensordot", {
  { "a", "tensor" }, { "b", "tensor" }, { "dims", "integer|list|tensor", default = 2 },
})

---@param a tide.Tensor
---@param b tide.Tensor
---@param dims integer|table
---@return any[] in_a, any[] in_b
local function paired_dims(a, b, dims)
  if type(dims) == "table" then
    local in_a, in_b = dims[1], dims[2]
    in_a, in_b = type(in_a) == "table" and in_a or { in_a }, type(in_b) == "table" and in_b or { in_b }
    errors.check(#dims == 2 and #in_a == #in_b, "tensordot: dims must be a count, or two equally long lists of dims")
    return in_a, in_b
  end
  errors.check(dims >= 0 and dims <= math.min(a.ndim, b.ndim), "tensordot: cannot sum over %d dims of %s and %s",
    dims, errors.describe(a), errors.describe(b))
  local in_a, in_b = {}, {}
  for i = 1, dims do
    in_a[i], in_b[i] = a.ndim - dims + i, i
  end
  return in_a, in_b
end

---The labels of `x` for einsum: "A", "B", ... for the `summed` dims, and from `first` on for the others.
---@param x tide.Tensor
---@param summed any[]
---@param first string
---@return string
local function labels_for(x, summed, first)
  local labels = {}
  for dim = 1, x.ndim do
    labels[dim] = string.char(first:byte() + dim - 1)
  end
  for i, given in ipairs(summed) do
    local dim = math.type(given) and (given < 0 and given + x.ndim + 1 or given)
    errors.check(labels[dim] and labels[dim]:find("%l"), "tensordot: %s is not a dim of %s, or is listed twice\n"
      .. "  dims count from 1, and -1 is the last", errors.describe(given), errors.describe(x))
    labels[dim] = string.char(("A"):byte() + i - 1)
  end
  return table.concat(labels)
end

---Sums the products of `a` and `b` over pairs of dims: the last `dims` of `a` with the first of `b`, or those in
---two lists. The result has the other dims of `a`, then those of `b`.
---@param ... any a, b, dims
---@return tide.Tensor
return function(...)
  local args = tensordot_args(...)
  local a, b = args.a, args.b
  local in_a, in_b = paired_dims(a, b, core.is_tensor(args.dims) and args.dims:tolist() or args.dims)
  local equation = labels_for(a, in_a, "a") .. "," .. labels_for(b, in_b, "n")
  for i, dim in ipairs(in_a) do
    local size, other = a:size(dim), b:size(in_b[i])
    errors.check(size == other or size == 1 or other == 1, "tensordot: dim %d of %s does not match dim %d of %s",
      dim, errors.describe(a), in_b[i], errors.describe(b))
  end
  return core.functions.einsum(equation, a, b)
end
