---`tide.cuda`: the GPUs of this machine, their memory and their streams.
local core = require("tide.core")
local device = require("tide.cuda.device")
local signature = require("tide.signature")
local streams = require("tide.cuda.streams")

local cuda = {
  amp = require("tide.amp").cuda,
  Event = streams.Event,
  Stream = streams.Stream,
  current_stream = streams.current,
  default_stream = streams.default,
  set_stream = streams.set,
  stream = streams.scope,
}

---The number of GPUs that can be used.
---@return integer
function cuda.device_count()
  return core.cuda_device_count()
end

---Whether tensors can be put on a GPU. If not, `x:cuda()` says why.
---@return boolean
function cuda.is_available()
  return core.cuda_device_count() > 0
end

---@type table<string, fun(index: integer, name: string): any, any>
local OF_A_DEVICE = {
  synchronize = function(index) core.cuda_synchronize(index) end,
  get_device_name = function(index) return (core.cuda_properties(index)) end,
  get_device_capability = function(index)
    local _, major, minor = core.cuda_properties(index)
    return major, minor
  end,
  get_device_properties = function(index)
    local name, major, minor, multiprocessors, total = core.cuda_properties(index)
    return { name = name, major = major, minor = minor, multi_processor_count = multiprocessors, total_memory = total }
  end,
  mem_get_info = function(index)
    local total, free = select(5, core.cuda_properties(index))
    return free, total
  end,
  is_bf16_supported = function(index) return select(2, core.cuda_properties(index)) >= 8 end,
  memory_stats = function(_, name) return core.memory_stats(name) end,
  memory_allocated = function(_, name) return core.memory_stats(name).allocated end,
  max_memory_allocated = function(_, name) return core.memory_stats(name).peak end,
  memory_reserved = function(_, name) return core.memory_stats(name).reserved end,
  reset_peak_memory_stats = function(_, name) core.reset_peak_memory_stats(name) end,
}

for name, of_device in pairs(OF_A_DEVICE) do
  local read_args = signature(name, { device.PARAM })
  ---@param ... any device: a name, or the number in "cuda:0"
  cuda[name] = function(...)
    return of_device(device.check(name, read_args(...).device))
  end
end

---Collects garbage, and gives the driver back the memory that no tensor uses, on every GPU.
function cuda.empty_cache()
  collectgarbage()
  for index = 0, core.cuda_device_count() - 1 do
    core.empty_cache("cuda:" .. index)
  end
end

local tf32_args = signature("allow_tf32", {
  { "everywhere", "boolean", optional = true }, "*",
  { "matmul", "boolean", optional = true }, { "convolution", "boolean", optional = true },
})

---Lets a GPU round the operands of float32 products or convolutions to 10 bits of mantissa, which its tensor cores
---multiply. It holds for the whole process. What is not given stays as it is.
---@param ... any true or false for both, or matmul and convolution by name
---@return {matmul: boolean, convolution: boolean} allowed now
function cuda.allow_tf32(...)
  local args = tf32_args(...)
  if args.everywhere ~= nil then
    core.cuda_tf32(args.everywhere, args.everywhere)
  end
  local matmul, convolution = core.cuda_tf32(args.matmul, args.convolution)
  return { matmul = matmul, convolution = convolution }
end

return cuda
