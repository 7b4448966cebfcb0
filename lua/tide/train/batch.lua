---From a loader's values to the arguments of a model and its loss.
local errors = require("tide.errors")
local nested = require("tide.nested")
local tide = require("tide")

local batch = {}

---@param value any a tensor, or tables of them
---@param dtype string?
---@return any
local function in_precision(value, dtype)
  return dtype and nested.map(value, function(x) return x:is_floating_point() and x:to(dtype) or x end) or value
end

---@param value any a tensor, or tables of them
---@param device string?
---@return any
local function on_device(value, device)
  return device and nested.map(value, function(x) return x:to(device) end) or value
end

---Where a model wants its batches, unless it is told otherwise.
---@param model tide.nn.Module
---@return string? device that of its first parameter, if that is local
function batch.device_for(model)
  local first = model:parameters()[1]
  return first and first.is_local and first.device or nil
end

---@param options table<string, any> with any of device, dtype and transform
---@param inputs any
---@param targets any
---@param is_training boolean
---@return any inputs
---@return any targets
function batch.prepare(options, inputs, targets, is_training)
  inputs, targets = on_device(inputs, options.device), on_device(targets, options.device)
  if options.transform then
    local new_inputs, new_targets = options.transform(inputs, targets, is_training)
    errors.check(new_inputs ~= nil, "transform returned nothing, but must return the inputs")
    inputs, targets = new_inputs, new_targets or targets
  end
  return in_precision(inputs, options.dtype), in_precision(targets, options.dtype)
end

---@param options table<string, any> with any of device and autocast
---@return tide.Scope? scope for a `<close>` variable, in which to run the model and its loss
function batch.autocast(options)
  return options.autocast and tide.autocast(options.device or "cpu", options.autocast)
end

---@param inputs any
---@param targets any
---@return integer samples
function batch.size(inputs, targets)
  local rows = tide.is_tensor(inputs) and inputs or targets
  errors.check(tide.is_tensor(rows) and rows.ndim > 0,
    "a batch's inputs or targets must be a tensor with a row for each sample, but they are %s and %s",
    errors.describe(inputs), errors.describe(targets))
  return #rows
end

return batch
