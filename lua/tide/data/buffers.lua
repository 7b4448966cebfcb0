---OneFlow's conversions between ragged batches and tensors.
local batch = require("tide.image.batch")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local buffers = {}

local stack_args = signature("tensor_buffer_to_tensor", {
  { "x", "any" }, { "dtype", "string" }, { "instance_shape", "list" },
})

---Stacks a buffer's items, which must all have that dtype and shape.
---@param ... any x, dtype, instance_shape
---@return tide.Tensor
function buffers.tensor_buffer_to_tensor(...)
  local args = stack_args(...)
  errors.check(batch.is_buffer(args.x), "tensor_buffer_to_tensor: x must be a tensor buffer, not %s",
    errors.describe(args.x))
  local model, items = core.functions.empty(args.instance_shape, { dtype = args.dtype }), {}
  for i = 1, #args.x do
    items[i] = args.x[i]
    errors.check(items[i].dtype == model.dtype and items[i].shape == model.shape,
      "tensor_buffer_to_tensor: item %d is %s, but must be %s", i, errors.describe(items[i]), errors.describe(model))
  end
  return items[1] and core.functions.stack(items) or model:unsqueeze(1):narrow(1, 1, 0)
end

local fold_args = signature("tensor_to_tensor_buffer", { { "x", "tensor" }, { "instance_dims", "integer" } })

---A buffer whose items are the last `instance_dims` dims. A buffer has one dim, so the others are merged.
---@param ... any x, instance_dims
---@return userdata
function buffers.tensor_to_tensor_buffer(...)
  local args = fold_args(...)
  errors.check(args.instance_dims >= 0 and args.instance_dims < args.x.ndim,
    "tensor_to_tensor_buffer: instance_dims is %d, but must be less than the rank of %s, and not negative",
    args.instance_dims, errors.describe(args.x))
  return core.tensor_buffer(args.x:detach():clone():flatten(1, -args.instance_dims - 1):unbind())
end

return buffers
