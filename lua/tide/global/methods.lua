---A tensor's methods and fields that concern placements. What is behind them loads on first use.
---@class tide.core
local core = require("tide.core")

---@class tide.Tensor
local Tensor = core.Tensor
local getters = core.tensor_getters

---@param ... any placement and sbp, and grad_sbp and copy by name
---@return tide.Tensor
function Tensor:to_global(...)
  return require("tide.global").to_global(self, ...)
end

---This rank's piece; a local tensor's is all of it.
---@param ... any copy, by name
---@return tide.Tensor
function Tensor:to_local(...)
  return require("tide.global").to_local(self, ...)
end

Tensor.to_consistent = Tensor.to_global

getters.is_global, getters.is_distributed = core.is_global, core.is_global

function getters.is_local(x)
  return not core.is_global(x)
end

function getters.placement(x)
  return require("tide.global").placement_of(x)
end

function getters.sbp(x)
  return require("tide.global").sbp_of(x)
end

---The binding calls this when a factory gets `placement` or `sbp`.
---@param ... any the factory's name, the factory, and its arguments
---@return tide.Tensor
function core.make_global(...)
  return require("tide.global").make(...)
end
