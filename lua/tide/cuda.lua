---What this build and this machine have of CUDA.
local core = require("tide.core")

local cuda = {}
cuda.amp = require("tide.amp").cuda

---The number of devices that the runtime can use: none, in a build without a CUDA back end.
---@return integer
function cuda.device_count()
  local count = 0
  while pcall(core.memory_stats, "cuda:" .. count) do
    count = count + 1
  end
  return count
end

---Whether tensors can be put on a CUDA device.
---@return boolean
function cuda.is_available()
  return cuda.device_count() > 0
end

---Waits for all of a device's work.
---@param index? integer
function cuda.synchronize(index)
  core.cuda_synchronize(index or 0)
end

return cuda
