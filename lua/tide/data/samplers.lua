---Samplers, which choose the samples of each epoch.
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local is_callable = require("tide.is_callable")
local signature = require("tide.signature")
local tensor = require("tide.tensor")

local samplers = {}

---One epoch's positions.
---@param sampler any a list or a tensor, or a value whose call gives one
---@param length integer of the data set
---@return tide.Tensor
function samplers.draw(sampler, length)
  local given = is_callable(sampler) and sampler() or sampler
  local positions = dataset.positions("DataLoader: sampler", given, length)
  errors.check(#positions == #sampler, "DataLoader: the sampler gave %d positions, but its length is %d", #positions,
    #sampler)
  return tensor.tensor(positions, { dtype = "int64" })
end

local Weighted = {
  __name = "tide.data.WeightedRandomSampler",
  __len = function(self) return self.num_samples end,
  __call = function(self) return self.weights:multinomial(self.num_samples, self.replacement) end,
}

local weighted_args = signature("WeightedRandomSampler", {
  { "weights", "list|tensor" }, { "num_samples", "integer" }, { "replacement", "boolean", default = true },
})

---Draws each sample with a chance in proportion to its weight.
---@param ... any weights, num_samples, replacement
---@return table sampler
function samplers.WeightedRandomSampler(...)
  local args = weighted_args(...)
  args.weights = tensor.tensor(args.weights, { dtype = "float64", device = "cpu" })
  errors.check(args.weights.ndim == 1, "WeightedRandomSampler: weights must be a vector, not %s",
    errors.describe(args.weights))
  errors.check(args.num_samples >= 1, "WeightedRandomSampler: num_samples must be at least 1, not %d", args.num_samples)
  return setmetatable(args, Weighted)
end

return samplers
