---Mixed precision.
local GradScaler = require("tide.amp.grad_scaler")
local autocast = require("tide.amp.autocast")
local errors = require("tide.errors")
local nested = require("tide.nested")
local signature = require("tide.signature")

---@class tide.amp
local amp = { autocast = autocast.autocast, GradScaler = GradScaler }

---The state in which each context's `forward` ran.
---@type table<table, tide.amp.State>
local states = setmetatable({}, { __mode = "k" })

local forward_args = signature("custom_fwd", {
  { "fwd", "function" }, "*", { "device_type", "string", optional = true },
  { "cast_inputs", "string", optional = true },
})

---Wraps the `forward` of an `autograd.Function`, so that `custom_bwd` knows its mode. With `cast_inputs`, autocast
---gives it floats of that dtype and is off inside.
---@param ... any fwd, and by name device_type and cast_inputs
---@return function
function amp.custom_fwd(...)
  local args = forward_args(...)
  return function(ctx, ...)
    local state, inputs = autocast.state(), table.pack(...)
    if args.cast_inputs then
      inputs = nested.map(inputs, function(x) return autocast.converts(x) and x:to(args.cast_inputs) or x end)
      state = autocast.OFF
    end
    states[ctx] = state
    local _ <close> = autocast.restore(state)
    return args.fwd(ctx, table.unpack(inputs, 1, inputs.n))
  end
end

local backward_args = signature("custom_bwd", {
  { "bwd", "function" }, "*", { "device_type", "string", optional = true },
})

---Wraps the `backward` of an `autograd.Function`, so that it is autocast as its `forward` was.
---@param ... any bwd, and by name device_type
---@return function
function amp.custom_bwd(...)
  local backward = backward_args(...).bwd
  return function(ctx, ...)
    errors.check(states[ctx], "custom_bwd: forward must be wrapped in custom_fwd")
    local _ <close> = autocast.restore(states[ctx])
    return backward(ctx, ...)
  end
end

---PyTorch's older spellings, which are `tide.cuda.amp`.
amp.cuda = {
  GradScaler = function(...) return GradScaler("cuda", ...) end,
  autocast = function(...) return amp.autocast("cuda", ...) end,
  custom_fwd = amp.custom_fwd,
  custom_bwd = amp.custom_bwd,
}

return amp
