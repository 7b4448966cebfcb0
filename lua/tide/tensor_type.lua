---The type of a tensor: its back end and its dtype, as one value. There is one object for each pair.
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

---@class tide.Tensor
local Tensor = core.Tensor
local getters, ops = core.tensor_getters, core.functions

local BACKENDS = {
  CPU = { is_cuda = false, is_sparse = false, prefix = "" },
  CUDA = { is_cuda = true, is_sparse = false, prefix = "cuda." },
  SparseCPU = { is_cuda = false, is_sparse = true, prefix = "sparse." },
  SparseCUDA = { is_cuda = true, is_sparse = true, prefix = "cuda.sparse." },
}

local SPELLINGS = { cpu = "CPU", cuda = "CUDA", sparsecpu = "SparseCPU", sparsecuda = "SparseCUDA" }

local CLASS_NAMES = {
  bool = "Bool", uint8 = "Byte", int8 = "Char", int16 = "Short", int32 = "Int", int64 = "Long",
  float16 = "Half", bfloat16 = "BFloat16", float32 = "Float", float64 = "Double",
}

---@class tide.TensorType
---@field backend "CPU"|"CUDA"|"SparseCPU"|"SparseCUDA"
---@field dtype tide.DType
---@field is_cuda boolean
---@field is_hip boolean
---@field is_sparse boolean
---@field is_distributed boolean
local Type = {}
local metatable = { __name = "tide.TensorType", __metatable = "tide.TensorType" }

---@type table<string, tide.TensorType>, table<tide.TensorType, table<string, any>>
local by_name, fields_of = {}, {}

---@param backend string
---@param dtype string
---@param is_distributed boolean
---@return tide.TensorType
local function type_for(backend, dtype, is_distributed)
  local traits = BACKENDS[backend]
  local name = ("tide.%s%s%sTensor"):format(is_distributed and "global." or "", traits.prefix, CLASS_NAMES[dtype])
  if not by_name[name] then
    by_name[name] = setmetatable({}, metatable)
    fields_of[by_name[name]] = {
      name = name, backend = backend, dtype = dtype,
      is_cuda = traits.is_cuda, is_sparse = traits.is_sparse, is_hip = false, is_distributed = is_distributed,
    }
  end
  return by_name[name]
end

function metatable:__index(key)
  local value = Type[key] or fields_of[self][key]
  if value == nil then
    errors.raise('a tensor type has no field or method "%s"%s', key, errors.suggest(tostring(key), Type))
  end
  return value
end

function metatable.__newindex(_, key)
  errors.raise('cannot assign to a tensor type\'s "%s"', key)
end

function metatable:__tostring()
  return fields_of[self].name
end

---Makes the function that checks a method's receiver and reads its arguments.
---@param name string
---@param params (tide.Param|"*")[]
---@return fun(receiver: any, ...: any): table<string, any>
local function method_signature(name, params)
  local parse = signature(name, params)
  return function(receiver, ...)
    errors.check(fields_of[receiver], "%s: the receiver (call it with a colon) must be a tensor type, not %s", name,
      errors.describe(receiver))
    return parse(...)
  end
end

local to_backend_args = method_signature("to_backend", { { "name", "string" } })

---The type with the same dtype on another back end, whether or not this machine has it.
---@param ... any name: CPU, CUDA, SparseCPU or SparseCUDA, in any case and with or without an underscore
---@return tide.TensorType
function Type:to_backend(...)
  local name = to_backend_args(self, ...).name
  local backend = SPELLINGS[name:lower():gsub("_", "")]
  errors.check(backend, 'to_backend: there is no back end "%s"\n  they are CPU, CUDA, SparseCPU and SparseCUDA', name)
  return type_for(backend, self.dtype, self.is_distributed)
end

local to_scalar_type_args = method_signature("to_scalar_type", { { "dtype", "string" } })

---The type with another dtype on the same back end.
---@param ... any dtype
---@return tide.TensorType
function Type:to_scalar_type(...)
  local dtype = to_scalar_type_args(self, ...).dtype
  errors.check(CLASS_NAMES[dtype], 'to_scalar_type: unknown dtype "%s"%s', dtype, errors.suggest(dtype, CLASS_NAMES))
  return type_for(self.backend, dtype, self.is_distributed)
end

---@param x tide.Tensor
---@param target tide.TensorType
---@param args {non_blocking: boolean, to_device: string?}
---@param must_copy boolean
---@return tide.Tensor
local function convert(x, target, args, must_copy)
  local device = args.to_device or x.is_cuda == target.is_cuda and x.device or target.is_cuda and "cuda" or "cpu"
  errors.check((device:find("^cpu") == nil) == target.is_cuda, "copy: a %s cannot be on %s", target, device)
  if x.is_sparse == target.is_sparse then
    return ops.to(x, device, target.dtype, args.non_blocking, must_copy)
  end
  local relaid <close> = target.is_sparse and x:to_sparse() or x:to_dense()
  return ops.to(relaid, device, target.dtype, args.non_blocking)
end

local NON_BLOCKING = { "non_blocking", "boolean", default = false }
local copy_args = method_signature("copy", {
  { "src", "tensor" }, NON_BLOCKING, { "to_device", "string", optional = true },
})

---A new tensor of this type, with the shape and the values of `src`.
---@param ... any src, non_blocking, to_device
---@return tide.Tensor
function Type:copy(...)
  local args = copy_args(self, ...)
  return convert(args.src, self, args, true)
end

local type_args = signature("type", { { "dtype", "string|table", optional = true }, NON_BLOCKING })

---With no argument, the tensor's type. Given a type or a dtype, the tensor converted to it.
---@param ... any dtype, non_blocking
---@return any
function Tensor:type(...)
  local args = type_args(...)
  if args.dtype == nil then
    local backend = (self.is_sparse and "Sparse" or "") .. (self.is_cuda and "CUDA" or "CPU")
    return type_for(backend, self.dtype, self.is_global)
  elseif fields_of[args.dtype] then
    return convert(self, args.dtype, args, false)
  end
  return ops.to(self, nil, args.dtype, args.non_blocking)
end

function getters.is_cpu(x)
  return x.device:find("^cpu") ~= nil
end

function getters.is_cuda(x)
  return x.device:find("^cuda") ~= nil
end

function getters.is_hip(x)
  return x:type().is_hip
end
