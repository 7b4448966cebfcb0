---Storages: the blocks of memory that tensors look into.
---
---One is a private vector over the whole block, so it keeps the block alive, cannot reach outside it, and its writes
---count as any in-place op's do. A block of bools stays one whatever it is seen as, and so holds only 0 and 1.
local core = require("tide.core")
local errors = require("tide.errors")
local row_major_strides = require("tide.row_major_strides")
local signature = require("tide.signature")

---@class tide.Tensor
local Tensor = core.Tensor
local ops = core.functions

---@class tide.Storage
---@field device string
---@field dtype tide.DType "uint8" if it is untyped
---@field is_cuda boolean
---@field [integer] number|boolean
---@operator len: integer
local Storage = {}
local metatable = { __name = "tide.Storage", __metatable = "tide.Storage" }

---@type table<tide.Storage, {vector: tide.Tensor, is_typed: boolean}>
local insides = setmetatable({}, { __mode = "k" })

---@param x tide.Tensor
---@param is_typed boolean
---@return tide.Storage
local function storage_of(x, is_typed)
  local storage = setmetatable({}, metatable)
  local dtype = (is_typed or x.dtype == "bool") and x.dtype or "uint8"
  insides[storage] = { vector = core.whole_storage(x, dtype), is_typed = is_typed }
  return storage
end

---@param storage any
---@return tide.Tensor
local function vector_of(storage)
  errors.check(insides[storage], "a storage method's receiver (call it with a colon) must be a storage, not %s",
    errors.describe(storage))
  return insides[storage].vector
end

---Elements of the vector as the storage shows them.
---@param storage tide.Storage
---@param elements any a tensor
---@return any
local function read(storage, elements)
  return elements:to(storage.dtype):tolist()
end

-- Storages --------------------------------------------------------------------------------------------------------

---The number of elements, which for an untyped storage are bytes.
---@return integer
function Storage:size()
  return vector_of(self):numel()
end

---@return integer
function Storage:element_size()
  return vector_of(self):element_size()
end

---@return integer
function Storage:nbytes()
  return vector_of(self):numel() * self:element_size()
end

---@return integer
function Storage:data_ptr()
  return vector_of(self):data_ptr()
end

---@return (number|boolean)[]
function Storage:tolist()
  return read(self, vector_of(self))
end

---The same memory, as bytes.
---@return tide.Storage
function Storage:untyped()
  return storage_of(vector_of(self), false)
end

---@return tide.Storage
function Storage:clone()
  local copy <close> = vector_of(self):clone()
  return storage_of(copy, insides[self].is_typed)
end

---@param ... any value
---@return self
function Storage:fill_(...)
  vector_of(self):fill_(...)
  return self
end

---@param source tide.Storage of the same size
---@param ... any non_blocking
---@return self
function Storage:copy_(source, ...)
  local vector = vector_of(self)
  errors.check(insides[source], "copy_: the source must be a storage, not %s", errors.describe(source))
  errors.check(#source == #vector, "copy_: a storage of size %d does not fit in one of size %d", #source, #vector)
  vector:copy_(vector_of(source), ...)
  return self
end

local FIELDS = { device = true, dtype = true, is_cuda = true }

function metatable:__index(key)
  local vector = vector_of(self)
  if type(key) == "number" then
    if key == #vector + 1 then
      return nil -- which is what stops ipairs
    end
    return read(self, vector[key])
  elseif key == "dtype" and not insides[self].is_typed then
    return "uint8"
  elseif FIELDS[key] then
    return vector[key]
  end
  errors.check(Storage[key], 'a storage has no field or method "%s"%s', key, errors.suggest(tostring(key), Storage))
  return Storage[key]
end

function metatable:__newindex(key, value)
  errors.check(type(key) == "number", 'cannot assign to a storage\'s "%s"\n  only its elements can be set', key)
  vector_of(self)[key] = value
end

metatable.__len = Storage.size

---Whether two storages are the same memory.
function metatable.__eq(a, b)
  return insides[a] and insides[b] and a.device == b.device and a:data_ptr() == b:data_ptr()
end

function metatable:__close()
  core.close(vector_of(self))
end

function metatable:__tostring()
  local kind = insides[self].is_typed and self.dtype or "untyped"
  return ("storage(%s, size %d, %s)"):format(kind, #self, self.device)
end

-- Tensors ---------------------------------------------------------------------------------------------------------

---The whole block that the tensor looks into, in elements of its dtype.
---@return tide.Storage
function Tensor:storage()
  return storage_of(self, true)
end

---The same block, in bytes.
---@return tide.Storage
function Tensor:untyped_storage()
  return storage_of(self, false)
end

---Whether both show the very same elements.
---@param other tide.Tensor
---@return boolean
function Tensor:is_set_to(other)
  errors.check(core.is_tensor(other), "is_set_to: expected a tensor, but got %s", errors.describe(other))
  return self:untyped_storage() == other:untyped_storage() and self:storage_offset() == other:storage_offset()
    and self.shape == other.shape and self:stride() == other:stride()
end

---The tensor whose block a source stands for, if `x` may look into it.
---@param x tide.Tensor
---@param source any
---@return tide.Tensor
local function check_source(x, source)
  local inside = insides[source]
  errors.check(inside or core.is_tensor(source), "set_: the source must be a storage or a tensor, not %s",
    errors.describe(source))
  local holder = inside and inside.vector or source
  local is_free = inside and not inside.is_typed and x.dtype ~= "bool" and holder.dtype ~= "bool"
  errors.check(is_free or holder.dtype == x.dtype, "set_: %s cannot look into memory that holds %s\n"
    .. "  the dtypes must be equal, unless the storage is untyped and neither is bool",
    errors.describe(x), holder.dtype)
  errors.check(not (core.is_grad_enabled() and (x.requires_grad or holder.requires_grad)),
    "set_: a gradient cannot flow through it, but %s requires one\n  hint: call it inside tide.no_grad",
    errors.describe(x.requires_grad and x or holder))
  return holder
end

local set_args = signature("set_", {
  { "source", "tensor|table", optional = true }, { "storage_offset", "integer", optional = true },
  { "size", "list", optional = true }, { "stride", "list", optional = true },
})

---Makes the tensor show a source's memory: as it is, or from an offset with a size and strides, all in elements.
---With no source it becomes empty.
---@param ... any source, storage_offset, size, stride
---@return tide.Tensor self
function Tensor:set_(...)
  local args = set_args(...)
  local source, offset, size = args.source or self:new_zeros(0), args.storage_offset, args.size
  local holder = check_source(self, source)
  errors.check(size or not (offset or args.stride), "set_: size is missing")
  errors.check((offset or 0) >= 0, "set_: the offset %s is negative", offset)
  local window <close> = size
    and core.storage_window(holder, self.dtype, holder:storage_offset() + (offset or 0), size,
      args.stride or row_major_strides(size))
    or insides[source] and core.whole_storage(holder, self.dtype) or holder:detach()
  self.data = window
  return self
end

local new_args = signature("UntypedStorage", {
  { "size", "integer|list", default = 0 }, "*", { "device", "string", optional = true },
})

---A new block: of so many zero bytes, or of the bytes in a list.
---@param ... any size, and device by name
---@return tide.Storage
local function UntypedStorage(...)
  local args = new_args(...)
  local is_count = type(args.size) == "number"
  local bytes <close> = is_count and ops.zeros(args.size, { dtype = "uint8", device = args.device })
    or require("tide.tensor").tensor(args.size, { dtype = "uint8", device = args.device })
  return storage_of(bytes, false)
end

return {
  UntypedStorage = UntypedStorage,
  is_storage = function(value) return insides[value] ~= nil end,
}
