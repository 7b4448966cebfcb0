---Parameters that lie side by side in a few flat buffers, and their gradients in twins of those, so that one op can
---reach them all.
local autograd = require("tide.autograd")
local core = require("tide.core")
local errors = require("tide.errors")

local ops = core.functions

local SLOT_BYTES = 512

---@class tide.nn.ParamsBuffer
---@field parameters tide.Tensor[]
---@field offsets integer[] of each one's slot, in elements
---@field strides integer[][] of each one in its slot
---@field shapes tide.Shape[]
---@field size integer
---@field data tide.Tensor
---@field grad tide.Tensor

---`zero_grad` and assignments take a tensor out of its slot, so reading either field first puts them all back.
---@class tide.nn.ParamsGroup
---@field grouped_parameters tide.Tensor[] a vector for each dtype and device
---@field grouped_parameters_grad tide.Tensor[] the same for the gradients; a missing one counts as zeros
---@field package buffers tide.nn.ParamsBuffer[]
local Group = { __name = "tide.nn.ParamsGroup" }

---Makes the data or the gradient of each parameter a view of its slot, if it is not.
---@param buffer tide.nn.ParamsBuffer
---@param part "data"|"grad"
local function gather(buffer, part)
  local _ <close> = autograd.no_grad()
  local flat = buffer[part]
  for i, parameter in ipairs(buffer.parameters) do
    errors.check(parameter.shape == buffer.shapes[i] and parameter.dtype == flat.dtype
      and parameter.device == flat.device, "%s on %s no longer fits its place in the contiguous group\n"
      .. "  hint: call make_contiguous_params_group again", errors.describe(parameter), parameter.device)
    local slot <close> = flat:new_zeros(0):set_(flat, buffer.offsets[i], parameter.shape, buffer.strides[i])
    local current <close> = parameter[part]
    if not current then
      parameter[part] = slot:zero_()
    elseif current.is_sparse or not current:is_set_to(slot) then
      parameter[part] = slot:copy_(current.is_sparse and current:to_dense() or current)
    end
  end
end

local PARTS = { grouped_parameters = "data", grouped_parameters_grad = "grad" }

function Group:__index(key)
  errors.check(PARTS[key], 'a contiguous group has no field "%s"%s', key, errors.suggest(tostring(key), PARTS))
  local vectors = {}
  for i, buffer in ipairs(self.buffers) do
    gather(buffer, PARTS[key])
    vectors[i] = buffer[PARTS[key]]:detach()
  end
  return vectors
end

---@param buffer tide.nn.ParamsBuffer
---@param parameter tide.Tensor
local function add_slot(buffer, parameter)
  local gapless <close> = ops.empty_like(parameter)
  local i, unit = #buffer.parameters + 1, SLOT_BYTES // parameter:element_size()
  buffer.parameters[i], buffer.offsets[i] = parameter, buffer.size
  buffer.shapes[i], buffer.strides[i] = parameter.shape, gapless:stride()
  buffer.size = buffer.size + (parameter:numel() + unit - 1) // unit * unit
end

---Moves those of the parameters that require a gradient.
---@param parameters tide.Tensor[]
---@return tide.nn.ParamsGroup
local function new_group(parameters)
  local buffers, by_kind = {}, {}
  for _, parameter in ipairs(parameters) do
    local kind = parameter.dtype .. parameter.device
    if parameter.requires_grad then
      if not by_kind[kind] then
        by_kind[kind] = { parameters = {}, offsets = {}, shapes = {}, strides = {}, size = 0 }
        buffers[#buffers + 1] = by_kind[kind]
      end
      add_slot(by_kind[kind], parameter)
    end
  end
  for _, buffer in ipairs(buffers) do
    for _, part in ipairs({ "data", "grad" }) do
      buffer[part] = buffer.parameters[1]:new_zeros(buffer.size)
      gather(buffer, part)
    end
  end
  return setmetatable({ buffers = buffers }, Group)
end

return {
  new = new_group,
  is_group = function(value) return getmetatable(value) == Group end,
}
