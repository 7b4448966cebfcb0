---`tide.autocast`. The ops' descriptors say what it converts.
local core = require("tide.core")
local errors = require("tide.errors")
local is_callable = require("tide.is_callable")
local signature = require("tide.signature")

local DEFAULT_DTYPES = { cpu = "bfloat16", cuda = "float16" }

---The dtype for each type of device where autocast is on.
---@alias tide.amp.State table<string, string>

local autocast = { OFF = {} }

---@param owner string
---@param device any
---@return string
local function type_of(owner, device)
  local name = type(device) == "string" and device:gsub(":%d+$", ""):gsub("%b[]$", "") -- "cuda:1", or a placement
  errors.check(DEFAULT_DTYPES[name], '%s: device_type must be "cpu" or "cuda", not %s', owner, errors.describe(device))
  return name --[[@as string]]
end

local autocast_args = signature("autocast", {
  { "device_type", "string" }, { "dtype", "string", optional = true }, { "enabled", "boolean", default = true },
  { "cache_enabled", "boolean", default = true },
})

---@param ... any
---@return tide.Scope
local function open(...)
  local args = autocast_args(...)
  local device_type = type_of("autocast", args.device_type)
  local dtype = args.dtype or autocast.get_dtype(device_type)
  local is_on = args.enabled and dtype ~= "float32"
  errors.check(not is_on or dtype == "bfloat16" or dtype == "float16",
    'autocast: dtype must be "bfloat16" or "float16", or "float32" for none, not "%s"', dtype)
  return core.open_autocast(device_type, is_on and dtype, args.cache_enabled)
end

---Runs products in 16 bits, and what needs range in float32. Returns a scope for a `<close>` variable; or, if a
---function or a module follows the settings, calls that with the remaining arguments.
---@param ... any device_type, dtype, enabled, cache_enabled
---@return any ...
function autocast.autocast(...)
  local given = table.pack(...)
  for i = 1, given.n do
    local f = given[i]
    if is_callable(f) then
      local _ <close> = open(table.unpack(given, 1, i - 1))
      return f(table.unpack(given, i + 1, given.n))
    end
  end
  return open(...)
end

---Whether autocast is on for a type of device.
---@param device_type? string "cuda" by default
---@return boolean
function autocast.is_enabled(device_type)
  return core.autocast_dtype(type_of("is_autocast_enabled", device_type or "cuda")) ~= nil
end

---The dtype that autocast uses for a type of device, or would use by default.
---@param device_type string
---@return string
function autocast.get_dtype(device_type)
  device_type = type_of("get_autocast_dtype", device_type)
  return core.autocast_dtype(device_type) or DEFAULT_DTYPES[device_type]
end

---Whether autocast is on for the tensor's device, and would convert its dtype.
---@param x tide.Tensor
---@return boolean
function autocast.converts(x)
  return x:is_floating_point() and x.dtype ~= "float64" and autocast.is_enabled(x.device)
end

---@return tide.amp.State
function autocast.state()
  return { cpu = core.autocast_dtype("cpu"), cuda = core.autocast_dtype("cuda") }
end

local SCOPES = {
  __close = function(scopes)
    local _ <close> = scopes.cpu
    local _ <close> = scopes.cuda
  end,
}

---Puts `state` in force, with no weights converted yet.
---@param state tide.amp.State
---@return table? scope for a `<close>` variable
function autocast.restore(state)
  if not (state.cpu or state.cuda or core.autocast_dtype("cpu") or core.autocast_dtype("cuda")) then
    return nil
  end
  -- Running out of memory must leave no scope open: the tables come first, and `pending` has them meanwhile.
  local scopes = setmetatable({ cpu = false, cuda = false }, SCOPES)
  local pending <close> = setmetatable({ cpu = false }, SCOPES)
  pending.cpu = core.open_autocast("cpu", state.cpu, true)
  scopes.cuda = core.open_autocast("cuda", state.cuda, true)
  scopes.cpu, pending.cpu = pending.cpu, false
  return scopes
end

return autocast
