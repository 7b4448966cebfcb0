---@meta _
-- What bindings/cuda.c gives lua/tide/cuda. Devices and streams are numbers.

---@class tide.core
---@field CUDA_STREAMS integer
---@field cuda_device_count fun(): integer
---@field cuda_properties fun(device: integer): string, integer, integer, integer, integer, integer
---@field cuda_synchronize fun(device: integer)
---@field cuda_tf32 fun(matmul: boolean?, convolution: boolean?): boolean, boolean
---@field cuda_get_stream fun(device: integer): integer
---@field cuda_set_stream fun(device: integer, stream: integer)
---@field cuda_record fun(device: integer, stream: integer): userdata
---@field cuda_has_passed fun(mark: userdata): boolean
---@field cuda_wait fun(mark: userdata)
---@field cuda_wait_in_stream fun(device: integer, stream: integer, mark: userdata)
---@field cuda_seconds_between fun(start: userdata, finish: userdata): number
---@field pinned_like fun(x: tide.Tensor): tide.Tensor

---@class tide.Tensor
local Tensor = {}

---Whether its memory is page-locked, so that a GPU can copy it while the host goes on.
---@return boolean
function Tensor:is_pinned() end
