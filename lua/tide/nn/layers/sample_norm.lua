---Normalisations that treat each sample on its own and keep no statistics.
local Parameter = require("tide.nn.parameter")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")

local F, empty = layer.functional, require("tide.core").functions.empty
local layers = {}

local EPS = { "eps", "number", default = 1e-5, rule = layer.at_least(0) }
local BIAS = { "bias", "boolean", default = true, is_field = false }
local ELEMENTWISE_AFFINE = { "elementwise_affine", "boolean", default = true }
local NORMALIZED_SHAPE = {
  "normalized_shape", "integer|list",
  show = "bare",
  rule = {
    text = "a size, or a list of sizes",
    test = function(shape, args)
      local rank = type(shape) == "table" and #shape or 1
      return rank > 0 and layer.sizes(rank, 0).test(shape, args)
    end,
  },
}

---@param self tide.nn.Module
---@param shape integer|integer[]
---@param is_affine boolean
---@param args {bias: boolean?, dtype: string?, device: string?}
local function make_parameters(self, shape, is_affine, args)
  local options = { dtype = args.dtype, device = args.device }
  self:register_parameter("weight", is_affine and Parameter(empty(shape, options)) or nil)
  if args.bias ~= nil then
    self:register_parameter("bias", is_affine and args.bias and Parameter(empty(shape, options)) or nil)
  end
  self:reset_parameters()
end

---@param self tide.nn.Module
---@param args table<string, any>
local function setup_for_last_dims(self, args)
  local shape = args.normalized_shape
  self.normalized_shape = layer.expand(shape, type(shape) == "table" and #shape or 1)
  make_parameters(self, self.normalized_shape, args.elementwise_affine, args)
end

layers.LayerNorm = layer.define("LayerNorm", {
  NORMALIZED_SHAPE, EPS, ELEMENTWISE_AFFINE, BIAS, layer.DEVICE, layer.DTYPE,
  setup = setup_for_last_dims,
  reset_parameters = layer.reset_affine,
  forward = function(self, x) return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps) end,
})

layers.RMSNorm = layer.define("RMSNorm", {
  NORMALIZED_SHAPE,
  { "eps", "number", optional = true, rule = layer.at_least(0) },
  ELEMENTWISE_AFFINE, layer.DEVICE, layer.DTYPE,
  setup = setup_for_last_dims,
  reset_parameters = layer.reset_affine,
  forward = function(self, x) return F.rms_norm(x, self.normalized_shape, self.weight, self.eps) end,
})

layers.GroupNorm = layer.define("GroupNorm", {
  { "num_groups", "integer", rule = layer.at_least(1), show = "bare" },
  { "num_channels", "integer", rule = layer.at_least(0), show = "bare" },
  EPS,
  { "affine", "boolean", default = true },
  layer.DEVICE, layer.DTYPE, "*", BIAS,

  setup = function(self, args)
    errors.check(args.num_channels % args.num_groups == 0, "GroupNorm: cannot split %d channels into %d equal groups",
      args.num_channels, args.num_groups)
    make_parameters(self, args.num_channels, args.affine, args)
  end,

  reset_parameters = layer.reset_affine,
  forward = function(self, x) return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps) end,
})

return layers
