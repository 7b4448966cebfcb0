---Making tensors from Lua data, and the methods that are written in Lua.
local autograd = require("tide.autograd")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

---@class tide.Tensor
local Tensor = core.Tensor
local ops = core.functions
local tensor = {}

local DEVICE = { "device", "string", optional = true }
local REQUIRES_GRAD = { "requires_grad", "boolean", default = false }
local FROM_DATA = {
  { "data", "number|boolean|table|tensor" }, "*", { "dtype", "string", optional = true }, DEVICE, REQUIRES_GRAD,
  { "placement", "table", optional = true }, { "sbp", "table", optional = true },
}

local tensor_args = signature("tensor", FROM_DATA)

---A new tensor holding `data`: a number, a boolean, nested lists of them, or another tensor's values.
---@param ... any data, and dtype, device, requires_grad, placement and sbp by name
---@return tide.Tensor
function tensor.tensor(...)
  local args = tensor_args(...)
  if args.placement or args.sbp then
    local data = args.data
    args.data = nil
    return core.make_global("tensor", tensor.tensor, data, args)
  end
  local is_tensor = core.is_tensor(args.data)
  local source, dtype
  if is_tensor then
    source, dtype = args.data:detach(), args.dtype
  else
    source, dtype = core.from_nest(args.data, args.dtype)
  end
  local result = source:to(args.device, dtype, false, is_tensor)
  core.close(source)
  return args.requires_grad and result:requires_grad_() or result
end

local new_tensor_args = signature("new_tensor", FROM_DATA)

---`tide.tensor`, by default with this tensor's dtype and device.
---@param ... any data, and dtype, device and requires_grad by name
---@return tide.Tensor
function Tensor:new_tensor(...)
  local args = new_tensor_args(...)
  args.dtype, args.device = args.dtype or self.dtype, args.device or not args.placement and self.device or nil
  local data = args.data
  args.data = nil
  return tensor.tensor(data, args)
end

local frombuffer_args = signature("frombuffer", { { "buffer", "string" }, "*", { "dtype", "string" }, REQUIRES_GRAD })

---A 1-d tensor with a copy of a string's bytes, which are in the machine's order.
---@param ... any buffer, and dtype and requires_grad by name
---@return tide.Tensor
function tensor.frombuffer(...)
  local args = frombuffer_args(...)
  local result = core.from_bytes(args.buffer, args.dtype)
  return args.requires_grad and result:requires_grad_() or result
end

local equal_args = signature("equal", { { "input", "tensor" }, { "other", "tensor" } })

---Whether two tensors have the same shape and values.
---@param ... any input, other
---@return boolean
function tensor.equal(...)
  local args = equal_args(...)
  return args.input.shape == args.other.shape and args.input:eq(args.other):all():item() == true
end

---Whether `isclose` holds for every element.
---@param ... any the arguments of `isclose`
---@return boolean
function tensor.allclose(...)
  return ops.isclose(...):all():item() == true
end

Tensor.equal, Tensor.allclose, Tensor.backward = tensor.equal, tensor.allclose, autograd.backward_method

Tensor.register_hook = require("tide.autograd.tensor_hooks")

---As a method, `where` takes the condition second.
---@param condition tide.Tensor
---@param ... any other
---@return tide.Tensor
function Tensor:where(condition, ...)
  return ops.where(condition, self, ...)
end

local requires_grad_args = signature("requires_grad_", { { "requires_grad", "boolean", default = true } })

---Sets `requires_grad`, and returns the tensor.
---@param ... any requires_grad, which defaults to true
---@return tide.Tensor self
function Tensor:requires_grad_(...)
  self.requires_grad = requires_grad_args(...).requires_grad
  return self
end

local CHANNELS_LAST_RANKS = { channels_last = 4, channels_last_3d = 5 }
local format_args = signature("is_contiguous", { { "memory_format", "string", default = "contiguous_format" } })

---Whether the elements fill their memory without gaps, in the order of a memory format.
---@param ... any memory_format
---@return boolean
function Tensor:is_contiguous(...)
  local format = format_args(...).memory_format
  local rank = CHANNELS_LAST_RANKS[format]
  errors.check(rank or format == "contiguous_format",
    'is_contiguous: memory_format must be one of contiguous_format|channels_last|channels_last_3d, not "%s"', format)
  local is_row_major, is_channels_last = core.gapless_orders(self)
  if rank then
    return is_channels_last and self.ndim == rank
  end
  return is_row_major
end

for method, target in pairs({
  bool = "bool", byte = "uint8", char = "int8", short = "int16", int = "int32", long = "int64",
  half = "float16", bfloat16 = "bfloat16", float = "float32", double = "float64", cpu = "cpu",
}) do
  ---The same as `to`, with the dtype or device that the name says.
  Tensor[method] = function(self, ...)
    return ops.to(self, target, ...)
  end
end

local cuda_args = signature("cuda", {
  { "device", "string|integer", default = "cuda" }, { "non_blocking", "boolean", default = false },
  { "memory_format", "string", default = "preserve_format" },
})

---@param ... any device (a name, or the number in "cuda:0"), non_blocking, memory_format
---@return tide.Tensor
function Tensor:cuda(...)
  local args = cuda_args(...)
  local device = type(args.device) == "number" and "cuda:" .. args.device or args.device
  errors.check(device:find("^cuda"), 'cuda: "%s" is not a CUDA device', device)
  return ops.to(self, device, nil, args.non_blocking, { memory_format = args.memory_format })
end

---This tensor if it is pinned, and otherwise a copy that is.
---@return tide.Tensor
function Tensor:pin_memory()
  errors.check(self.device == "cpu" and not self.is_sparse, "pin_memory: only a dense tensor on the CPU can be pinned")
  return self:is_pinned() and self or core.pinned_like(self):copy_(self)
end

for synonym, name in pairs(require("tide.synonyms")) do
  for _, suffix in ipairs({ "", "_" }) do
    ops[synonym .. suffix], Tensor[synonym .. suffix] = ops[name .. suffix], Tensor[name .. suffix]
  end
end

core.tensor_getters.data = Tensor.detach

function core.tensor_getters.T(x)
  return x:t()
end

function core.tensor_getters.mT(x)
  errors.check(x.ndim >= 2, "mT: %s needs at least 2 dims", errors.describe(x))
  return x:transpose(-2, -1)
end

---Lua turns the result of `<` into one boolean, so it cannot be elementwise.
---@param operator string
---@param op string
---@return fun(a: any, b: any): boolean
local function comparison(operator, op)
  return function(a, b)
    local result = ops[op](a, b)
    errors.check(result:numel() == 1, "%s and its mirror image need one element on each side, but got %s and %s\n"
      .. "  hint: lt, le, gt and ge compare elementwise", operator, errors.describe(a), errors.describe(b))
    return result:item() == true
  end
end

core.tensor_metatable.__lt = comparison("<", "lt")
core.tensor_metatable.__le = comparison("<=", "le")

function core.tensor_metatable.__tostring(x)
  return require("tide.format").tensor(x)
end

function core.Shape.__tostring(shape)
  return "[" .. table.concat(shape, ", ") .. "]"
end

---Past the end there is nil, as `ipairs` needs.
function core.Shape.__index(shape, dim)
  if math.type(dim) == "integer" and dim <= 0 then
    errors.check(dim < 0 and -dim <= #shape,
      "dim %d is out of range for the shape %s\n  dims count from 1, and -1 is the last", dim, shape)
    return shape[#shape + 1 + dim]
  end
end

function core.Shape.__eq(a, b)
  for dim = 1, math.max(#a, #b) do
    if a[dim] ~= b[dim] then
      return false
    end
  end
  return true
end

return tensor
