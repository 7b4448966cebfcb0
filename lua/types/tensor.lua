---@meta _
-- Tensors, for lua-language-server. The build writes their ops, as tide.TensorOps, to build/types/ops.lua.

---@alias tide.DType "bool"|"uint8"|"int8"|"int16"|"int32"|"int64"|"float16"|"bfloat16"|"float32"|"float64"

---An array of sizes that prints, and compares by content.
---@class tide.Shape
---@field [integer] integer

---@alias tide.Operand tide.Tensor|number|boolean

---@class tide.Tensor: tide.TensorOps
---@field shape tide.Shape
---@field ndim integer
---@field dtype tide.DType
---@field device string
---@field requires_grad boolean
---@field grad_fn string? the name of the op that made it
---@field is_sparse boolean
---@field _version integer counts the writes to its memory
---@field is_leaf boolean
---@field is_cpu boolean
---@field is_cuda boolean
---@field is_hip boolean
---@field is_distributed boolean
---@field grad tide.Tensor?
---@field data tide.Tensor
---@field T tide.Tensor
---@field mT tide.Tensor
---@field [integer|table|tide.Tensor] any a tensor when read; a number or a boolean may be assigned too
---@field bool fun(self: tide.Tensor): tide.Tensor
---@field byte fun(self: tide.Tensor): tide.Tensor
---@field char fun(self: tide.Tensor): tide.Tensor
---@field short fun(self: tide.Tensor): tide.Tensor
---@field int fun(self: tide.Tensor): tide.Tensor
---@field long fun(self: tide.Tensor): tide.Tensor
---@field half fun(self: tide.Tensor): tide.Tensor
---@field bfloat16 fun(self: tide.Tensor): tide.Tensor
---@field float fun(self: tide.Tensor): tide.Tensor
---@field double fun(self: tide.Tensor): tide.Tensor
---@field cpu fun(self: tide.Tensor): tide.Tensor
---@operator add(tide.Operand): tide.Tensor
---@operator sub(tide.Operand): tide.Tensor
---@operator mul(tide.Operand): tide.Tensor
---@operator div(tide.Operand): tide.Tensor
---@operator idiv(tide.Operand): tide.Tensor
---@operator mod(tide.Operand): tide.Tensor
---@operator pow(tide.Operand): tide.Tensor
---@operator band(tide.Operand): tide.Tensor
---@operator bor(tide.Operand): tide.Tensor
---@operator bxor(tide.Operand): tide.Tensor
---@operator shl(tide.Operand): tide.Tensor
---@operator shr(tide.Operand): tide.Tensor
---@operator unm: tide.Tensor
---@operator bnot: tide.Tensor
---@operator len: integer
local Tensor = {}

---The size of one dim, or the shape.
---@param dim integer
---@return integer
---@overload fun(self: tide.Tensor): tide.Shape
function Tensor:size(dim) end

---In elements.
---@param dim integer
---@return integer
---@overload fun(self: tide.Tensor): tide.Shape
function Tensor:stride(dim) end

---The number of dims.
---@return integer
function Tensor:dim() end

---The number of elements.
---@return integer
function Tensor:numel() end

---In bytes.
---@return integer
function Tensor:element_size() end

---How many elements of the storage come before the first.
---@return integer
function Tensor:storage_offset() end

---The address of the first element.
---@return integer
function Tensor:data_ptr() end

---Whether the dtype is one of the floats.
---@return boolean
function Tensor:is_floating_point() end

---The only element: a number, or a boolean for a bool tensor.
---@return any
function Tensor:item() end

---Nested arrays, or the only element if there are no dims.
---@return any
function Tensor:tolist() end

---The elements in row-major order.
---@return string
function Tensor:tobytes() end

---Has `backward` fill `grad` although the tensor is not a leaf.
function Tensor:retain_grad() end

---Shows the memory of `data` from now on, unrecorded.
---@param data tide.Tensor
function Tensor:set_data(data) end
