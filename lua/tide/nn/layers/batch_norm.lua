---Batch normalisation over dim 2.
local Parameter = require("tide.nn.parameter")
local core = require("tide.core")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")

local F, ops = layer.functional, core.functions
local dim_of, size_of = core.Tensor.dim, core.Tensor.size

---@param self tide.nn.Module
---@param args table<string, any>
local function setup(self, args)
  local function vector()
    return ops.empty(args.num_features, { dtype = args.dtype, device = args.device })
  end
  local tracks = args.track_running_stats or nil
  self:register_parameter("weight", args.affine and Parameter(vector()) or nil)
  self:register_parameter("bias", args.affine and args.bias and Parameter(vector()) or nil)
  self:register_buffer("running_mean", tracks and vector())
  self:register_buffer("running_var", tracks and vector())
  self:register_buffer("num_batches_tracked", tracks and ops.empty({}, { dtype = "int64", device = args.device }))
  self:reset_parameters()
end

---@param self tide.nn.Module
local function reset_running_stats(self)
  if self.track_running_stats then
    init.zeros_(self.running_mean)
    init.ones_(self.running_var)
    init.zeros_(self.num_batches_tracked)
  end
end

---@param self tide.nn.Module
local function reset_parameters(self)
  self:reset_running_stats()
  if self.weight then
    init.ones_(self.weight)
  end
  if self.bias then
    init.zeros_(self.bias)
  end
end

---@param self tide.nn.Module
---@param x tide.Tensor
---@return tide.Tensor
local function forward(self, x)
  self:_check_input_dim(x)
  local mean, var, counter = self.running_mean, self.running_var, self.num_batches_tracked
  if self.training and not self.track_running_stats then
    mean, var = nil, nil
  end
  counter = self.training and self.track_running_stats and counter
  local momentum = self.momentum or counter and 1 / (counter:item() + 1) or 0
  local y = F.batch_norm(x, mean, var, self.weight, self.bias, self.training or not mean, momentum, self.eps)
  if counter then
    counter:add_(1) -- only now, so that a batch that was refused is not counted
  end
  return y
end

---@param self tide.nn.Module
---@param x any
local function check_input_dim(self, x)
  if not (core.is_tensor(x) and self._input[dim_of(x)] and size_of(x, 2) == self.num_features) then
    errors.raise("%s: cannot normalise %s\n  the input must have %s, where C is %d", self.__name, errors.describe(x),
      self._input.text, self.num_features)
  end
end

local layers = {}

for name, input in pairs({
  BatchNorm1d = { [2] = true, [3] = true, text = "2 or 3 dims: (N, C) or (N, C, L)" },
  BatchNorm2d = { [4] = true, text = "4 dims: (N, C, H, W)" },
  BatchNorm3d = { [5] = true, text = "5 dims: (N, C, D, H, W)" },
}) do
  layers[name] = layer.define(name, {
    { "num_features", "integer", rule = layer.at_least(0), show = "bare" },
    { "eps", "number", default = 1e-5, rule = layer.at_least(0) },
    { "momentum", "number", default = 0.1, optional = true },
    { "affine", "boolean", default = true },
    { "track_running_stats", "boolean", default = true },
    layer.DEVICE, layer.DTYPE, "*",
    { "bias", "boolean", default = true, is_field = false, show = "never" },

    setup = setup,
    reset_running_stats = reset_running_stats,
    reset_parameters = reset_parameters,
    forward = forward,
    _check_input_dim = check_input_dim,
    _input = input,
    -- Older checkpoints have no counter.
    _optional_state = { num_batches_tracked = true },
  })
end

return layers
