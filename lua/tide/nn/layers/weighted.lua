---Linear and the convolutions: a weight, and a bias for each output feature.
local Parameter = require("tide.nn.parameter")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")

local F, empty = layer.functional, require("tide.core").functions.empty
local layers = {}

---@param self tide.nn.Module
---@param shape integer[] the weight's
---@param args {bias: boolean, dtype: string?, device: string?}
local function make_parameters(self, shape, args)
  local options = { dtype = args.dtype, device = args.device }
  self.weight = Parameter(empty(shape, options))
  self:register_parameter("bias", args.bias and Parameter(empty(shape[1], options)) or nil)
  self:reset_parameters()
end

---Draws both from ±1/sqrt(fan_in), which is what PyTorch's kaiming_uniform_ with a = sqrt(5) comes to.
---@param self tide.nn.Module
local function reset_parameters(self)
  local count = self.weight:numel()
  local bound = count > 0 and math.sqrt(self.weight:size(1) / count) or 0
  init.uniform_(self.weight, -bound, bound)
  if self.bias then
    init.uniform_(self.bias, -bound, bound)
  end
end

layers.Linear = layer.define("Linear", {
  { "in_features", "integer", rule = layer.at_least(0) },
  { "out_features", "integer", rule = layer.at_least(0) },
  { "bias", "boolean", default = true, is_field = false },
  layer.DEVICE, layer.DTYPE,
  setup = function(self, args) make_parameters(self, { args.out_features, args.in_features }, args) end,
  reset_parameters = reset_parameters,
  forward = function(self, x) return F.linear(x, self.weight, self.bias) end,
})

local GROUPS = {
  text = "at least 1, and divide in_channels and out_channels",
  test = function(groups, args)
    return groups >= 1 and args.in_channels % groups == 0 and args.out_channels % groups == 0
  end,
}

local PADDING_MODE = {
  text = '"zeros", the only mode that is supported',
  test = function(mode) return mode == "zeros" end,
}

---@param rank integer
---@return tide.nn.Rule
local function padding_rule(rank)
  local sizes = layer.sizes(rank, 0)
  return {
    text = sizes.text .. ', "valid" or "same"',
    test = function(value, args) return value == "valid" or value == "same" or sizes.test(value, args) end,
  }
end

for rank = 1, 3 do
  local name, convolve = ("Conv%dd"):format(rank), F[("conv%dd"):format(rank)]
  layers[name] = layer.define(name, {
    { "in_channels", "integer", rule = layer.at_least(0), show = "bare" },
    { "out_channels", "integer", rule = layer.at_least(0), show = "bare" },
    { "kernel_size", "integer|list", rule = layer.sizes(rank, 1) },
    { "stride", "integer|list", default = 1, rule = layer.sizes(rank, 1) },
    { "padding", "integer|list|string", default = 0, rule = padding_rule(rank), show = "changed" },
    { "dilation", "integer|list", default = 1, rule = layer.sizes(rank, 1), show = "changed" },
    { "groups", "integer", default = 1, rule = GROUPS, show = "changed" },
    { "bias", "boolean", default = true, is_field = false, show = "changed" },
    { "padding_mode", "string", default = "zeros", rule = PADDING_MODE, show = "changed" },
    layer.DEVICE, layer.DTYPE,

    setup = function(self, args)
      for _, setting in ipairs({ "kernel_size", "stride", "padding", "dilation" }) do
        self[setting] = type(args[setting]) == "string" and args[setting] or layer.expand(args[setting], rank)
      end
      errors.check(self.padding ~= "same" or math.max(table.unpack(self.stride)) == 1,
        '%s: padding "same" needs a stride of 1, not %s', name, layer.show(self.stride))
      local shape = { args.out_channels, args.in_channels // args.groups, table.unpack(self.kernel_size) }
      make_parameters(self, shape, args)
    end,

    reset_parameters = reset_parameters,

    forward = function(self, x)
      return convolve(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
    end,
  })
end

return layers
