---Normalisation of each channel, by the statistics of the batch or of each instance in it.
local Parameter = require("tide.nn.parameter")
local core = require("tide.core")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")
local replay = require("tide.autograd.replay")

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
  layer.reset_affine(self)
end

---PyTorch shows `bias` out of its place among the settings.
---@param self tide.nn.Module
---@return string
local function extra_repr(self)
  local show = layer.show
  return ("%d, eps=%s, momentum=%s, affine=%s, bias=%s, track_running_stats=%s"):format(self.num_features, self.eps,
    show(self.momentum), show(self.affine), show(self.bias ~= nil), show(self.track_running_stats))
end

---@param self tide.nn.Module
---@param x tide.Tensor
---@return tide.Tensor
local function normalise_batch(self, x)
  self:_check_input_dim(x)
  local mean, var, counter = self.running_mean, self.running_var, self.num_batches_tracked
  local tracks = self.training and self.track_running_stats and replay.depth == 0
  if self.training and not tracks then
    mean, var = nil, nil
  end
  counter = tracks and counter
  local momentum = self.momentum or counter and 1 / (counter:item() + 1) or 0
  local y = F.batch_norm(x, mean, var, self.weight, self.bias, self.training or not mean, momentum, self.eps)
  if counter then
    counter:add_(1) -- only now, so that a batch that was refused is not counted
  end
  return y
end

---@param self tide.nn.Module
---@param x any
local function check_batch(self, x)
  if not (core.is_tensor(x) and self._input[dim_of(x)] and size_of(x, 2) == self.num_features) then
    errors.raise("%s: cannot normalise %s\n  the input must have %s, where C is %d", self.__name, errors.describe(x),
      self._input.text, self.num_features)
  end
end

---@param self tide.nn.Module
---@param x tide.Tensor
---@return tide.Tensor
local function normalise_instances(self, x)
  self:_check_input_dim(x)
  local is_batched = dim_of(x) == self._input.rank + 2
  local momentum = replay.depth == 0 and self.momentum or 0
  local y = F.instance_norm(is_batched and x or x:unsqueeze(1), self.running_mean, self.running_var, self.weight,
    self.bias, self.training or not self.track_running_stats, momentum, self.eps)
  return is_batched and y or y:squeeze(1)
end

---@param self tide.nn.Module
---@param x any
local function check_instances(self, x)
  local sizes, rank = self._input.text, self._input.rank
  if not (core.is_tensor(x) and (dim_of(x) == rank + 1 or dim_of(x) == rank + 2)) then
    errors.raise("%s: cannot normalise %s\n  the input must be (N, C, %s) or (C, %s)", self.__name, errors.describe(x),
      sizes, sizes)
  end
end

local BATCH = { forward = normalise_batch, check = check_batch, has_state = true }
local INSTANCE = { forward = normalise_instances, check = check_instances, has_state = false }

local layers = {}

for name, input in pairs({
  BatchNorm1d = { kind = BATCH, [2] = true, [3] = true, text = "2 or 3 dims: (N, C) or (N, C, L)" },
  BatchNorm2d = { kind = BATCH, [4] = true, text = "4 dims: (N, C, H, W)" },
  BatchNorm3d = { kind = BATCH, [5] = true, text = "5 dims: (N, C, D, H, W)" },
  InstanceNorm1d = { kind = INSTANCE, rank = 1, text = "L" },
  InstanceNorm2d = { kind = INSTANCE, rank = 2, text = "H, W" },
  InstanceNorm3d = { kind = INSTANCE, rank = 3, text = "D, H, W" },
}) do
  layers[name] = layer.define(name, {
    { "num_features", "integer", rule = layer.at_least(0), show = "bare" },
    { "eps", "number", default = 1e-5, rule = layer.at_least(0) },
    { "momentum", "number", default = 0.1, optional = true },
    { "affine", "boolean", default = input.kind.has_state },
    { "track_running_stats", "boolean", default = input.kind.has_state },
    layer.DEVICE, layer.DTYPE, "*",
    { "bias", "boolean", default = true, is_field = false },

    setup = setup,
    extra_repr = extra_repr,
    reset_running_stats = reset_running_stats,
    reset_parameters = reset_parameters,
    forward = input.kind.forward,
    _check_input_dim = input.kind.check,
    _input = input,
    _is_batch_norm = input.kind == BATCH,
    -- Older checkpoints have no counter.
    _optional_state = { num_batches_tracked = true },
  })
end

return layers
