---How the functions of `tide.cuda` name a GPU.
local core = require("tide.core")
local errors = require("tide.errors")

local device = {}

device.PARAM = { "device", "string|integer", default = "cuda" }

---Fails unless this machine has the device.
---@param owner string
---@param given string|integer a name, or the number in "cuda:0"
---@return integer index
---@return string name
function device.check(owner, given)
  local name = type(given) == "string" and given or "cuda:" .. given
  errors.check(name:find("^cuda"), '%s: "%s" is not a CUDA device', owner, name)
  core.memory_stats(name) -- refuses a device that does not exist
  local own = name == "cuda" and select(3, core.world()) % core.cuda_device_count() -- by the local rank
  return own or math.tointeger(tonumber(name:match("%d+$"))) or 0, name
end

return device
