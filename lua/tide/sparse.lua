---Sparse tensors in coordinate form. Their arithmetic is in runtime/ops/sparse_forms.c.
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")
local tensor = require("tide.tensor").tensor

---@class tide.Tensor
local Tensor = core.Tensor
local make_sparse, indices_of, values_of = core.op("make_sparse"), core.op("sparse_indices"), core.op("sparse_values")
local sparse = {}

local coo_args = signature("sparse_coo_tensor", {
  { "indices", "tensor|list" }, { "values", "tensor|list" }, { "size", "list", optional = true }, "*",
  { "dtype", "string", optional = true }, { "device", "string", optional = true },
  { "requires_grad", "boolean", default = false },
})

---A tensor that is zero except at the columns of `indices`, where it holds `values`.
---@param ... any indices, values, size, and dtype, device and requires_grad by name
---@return tide.Tensor
function sparse.sparse_coo_tensor(...)
  local args = coo_args(...)
  local values = core.is_tensor(args.values) and args.values:to(args.device, args.dtype)
    or tensor(args.values, { dtype = args.dtype, device = args.device })
  local indices = core.is_tensor(args.indices) and args.indices or tensor(args.indices)
  errors.check(indices.ndim == 2 and values.ndim >= 1 and (indices:numel() == 0 or not indices:is_floating_point()),
    "sparse_coo_tensor: cannot put %s at %s\n  indices must be integers, a row for each sparse dim and a column "
    .. "for each value", errors.describe(values), errors.describe(indices))
  indices = indices:to(values.device, "int64")

  local size, is_empty = {}, indices:numel() == 0
  for dim = 1, #indices do
    local least, most = is_empty and 1 or indices[dim]:min():item(), is_empty and 0 or indices[dim]:max():item()
    size[dim] = args.size and math.tointeger(args.size[dim]) or most
    errors.check(least >= 1 and most <= size[dim], "sparse_coo_tensor: position %d is out of range for dim %d\n"
      .. "  positions count from 1, so it must be in 1..%d", least < 1 and least or most, dim, size[dim])
  end
  table.move(values.shape, 2, values.ndim, #size + 1, size)
  local x = make_sparse(indices, values, args.size or size, false)
  return args.requires_grad and x:requires_grad_() or x
end

---The product of a sparse matrix and a dense one.
sparse.mm = core.functions.mm

Tensor._indices, Tensor.is_coalesced = indices_of, core.is_coalesced

---The values as they are stored, without a gradient.
---@return tide.Tensor
function Tensor:_values()
  return values_of(self:detach())
end

for name, part_of in pairs({ indices = indices_of, values = values_of }) do
  Tensor[name] = function(x)
    errors.check(not x.is_sparse or x:is_coalesced(), "%s: %s may list a position twice\n  hint: call coalesce() first",
      name, errors.describe(x))
    return part_of(x)
  end
end

---How many positions are listed.
---@return integer
function Tensor:_nnz()
  return indices_of(self):size(2)
end

---@return integer
function Tensor:sparse_dim()
  return self.is_sparse and #indices_of(self) or 0
end

---@return integer
function Tensor:dense_dim()
  return self.ndim - self:sparse_dim()
end

return sparse
