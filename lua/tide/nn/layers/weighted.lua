---Linear, Bilinear, PReLU and the convolutions: a weight, and perhaps a bias for each output feature.
local core = require("tide.core")
local Parameter = require("tide.nn.parameter")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")

local F, empty = layer.functional, core.functions.empty
local dim_of, size_of = core.Tensor.dim, core.Tensor.size
local layers = {}

---@param self tide.nn.Module
---@param shape integer[] the weight's
---@param features integer the length of the bias
---@param args {bias: boolean, dtype: string?, device: string?}
local function make_parameters(self, shape, features, args)
  local options = { dtype = args.dtype, device = args.device }
  self.weight = Parameter(empty(shape, options))
  self:register_parameter("bias", args.bias and Parameter(empty(features, options)) or nil)
  self:reset_parameters()
end

---@param self tide.nn.Module
---@param bound number
local function draw_parameters(self, bound)
  init.uniform_(self.weight, -bound, bound)
  if self.bias then
    init.uniform_(self.bias, -bound, bound)
  end
end

---Draws both from ±1/sqrt(fan_in), which is what PyTorch's kaiming_uniform_ with a = sqrt(5) comes to.
---@param self tide.nn.Module
local function reset_parameters(self)
  local count = self.weight:numel()
  draw_parameters(self, count > 0 and math.sqrt(self.weight:size(1) / count) or 0)
end

layers.Linear = layer.define("Linear", {
  { "in_features", "integer", rule = layer.at_least(0) },
  { "out_features", "integer", rule = layer.at_least(0) },
  { "bias", "boolean", default = true, is_field = false },
  layer.DEVICE, layer.DTYPE,
  setup = function(self, args)
    make_parameters(self, { args.out_features, args.in_features }, args.out_features, args)
  end,
  reset_parameters = reset_parameters,
  forward = function(self, x) return F.linear(x, self.weight, self.bias) end,
})

layers.Bilinear = layer.define("Bilinear", {
  { "in1_features", "integer", rule = layer.at_least(1) },
  { "in2_features", "integer", rule = layer.at_least(0) },
  { "out_features", "integer", rule = layer.at_least(0) },
  { "bias", "boolean", default = true, is_field = false },
  layer.DEVICE, layer.DTYPE,
  setup = function(self, args)
    make_parameters(self, { args.out_features, args.in1_features, args.in2_features }, args.out_features, args)
  end,
  reset_parameters = function(self) draw_parameters(self, 1 / math.sqrt(self.in1_features)) end,
  forward = function(self, x1, x2) return F.bilinear(x1, x2, self.weight, self.bias) end,
})

layers.PReLU = layer.define("PReLU", {
  { "num_parameters", "integer", default = 1, rule = layer.at_least(1) },
  { "init", "number", default = 0.25, is_field = false, show = "never" },
  layer.DEVICE, layer.DTYPE,
  setup = function(self, args)
    self.initial_slope = args.init -- the field `init` is the constructor
    self.weight = Parameter(empty(args.num_parameters, { dtype = args.dtype, device = args.device }))
    self:reset_parameters()
  end,
  reset_parameters = function(self) init.constant_(self.weight, self.initial_slope) end,
  forward = function(self, x) return F.prelu(x, self.weight) end,
})

local GROUPS = {
  text = "at least 1, and divide in_channels and out_channels",
  test = function(groups, args)
    return groups >= 1 and args.in_channels % groups == 0 and args.out_channels % groups == 0
  end,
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

---Gives each of the sizes that a convolution has an item for every dim.
---@param self tide.nn.Module
---@param rank integer
local function expand_sizes(self, rank)
  for _, setting in ipairs({ "kernel_size", "stride", "padding", "output_padding", "dilation" }) do
    if self[setting] and type(self[setting]) ~= "string" then
      self[setting] = layer.expand(self[setting], rank)
    end
  end
end

---A convolution's padding as `pad` takes it: before and after, from the last dim.
---@param self tide.nn.Module
---@return integer[]
local function margins(self)
  local padding, list = self.padding, {}
  for dim = #self.kernel_size, 1, -1 do
    local total = padding == "valid" and 0
      or padding == "same" and self.dilation[dim] * (self.kernel_size[dim] - 1)
      or 2 * padding[dim]
    table.move({ total // 2, total - total // 2 }, 1, 2, #list + 1, list)
  end
  return list
end

---The output_padding with which a transposed convolution of `x` has `output_size`.
---@param self tide.nn.Module
---@param x tide.Tensor
---@param output_size integer[] the spatial sizes, or the whole shape
---@return integer[]
local function padding_to_reach(self, x, output_size)
  local rank, name = #self.kernel_size, ("ConvTranspose%dd"):format(#self.kernel_size)
  errors.check(type(output_size) == "table" and (#output_size == rank or #output_size == dim_of(x)),
    "%s: output_size must list %d or %d sizes", name, rank, dim_of(x))
  local padding = {}
  for dim = 1, rank do
    local stride, wanted = self.stride[dim], output_size[#output_size - rank + dim]
    local least = (size_of(x, dim - rank - 1) - 1) * stride - 2 * self.padding[dim]
      + self.dilation[dim] * (self.kernel_size[dim] - 1) + 1
    errors.check(type(wanted) == "number" and wanted >= least and wanted < least + stride,
      "%s: spatial dim %d of the result cannot have size %s\n  for the input %s it must be in %d..%d",
      name, dim, errors.describe(wanted), errors.describe(x), least, least + stride - 1)
    padding[dim] = wanted - least
  end
  return padding
end

for rank = 1, 3 do
  local in_channels = { "in_channels", "integer", rule = layer.at_least(0), show = "bare" }
  local out_channels = { "out_channels", "integer", rule = layer.at_least(0), show = "bare" }
  local kernel_size = { "kernel_size", "integer|list", rule = layer.sizes(rank, 1) }
  local stride = { "stride", "integer|list", default = 1, rule = layer.sizes(rank, 1) }
  local dilation = { "dilation", "integer|list", default = 1, rule = layer.sizes(rank, 1), show = "changed" }
  local groups = { "groups", "integer", default = 1, rule = GROUPS, show = "changed" }
  local bias = { "bias", "boolean", default = true, is_field = false, show = "changed" }

  local name, convolve = ("Conv%dd"):format(rank), F[("conv%dd"):format(rank)]
  layers[name] = layer.define(name, {
    in_channels, out_channels, kernel_size, stride,
    { "padding", "integer|list|string", default = 0, rule = padding_rule(rank), show = "changed" },
    dilation, groups, bias,
    {
      "padding_mode", "string", default = "zeros", show = "changed",
      rule = layer.one_of("zeros", "reflect", "replicate", "circular"),
    },
    layer.DEVICE, layer.DTYPE,

    setup = function(self, args)
      expand_sizes(self, rank)
      errors.check(self.padding ~= "same" or math.max(table.unpack(self.stride)) == 1,
        '%s: padding "same" needs a stride of 1, not %s', name, layer.show(self.stride))
      local shape = { args.out_channels, args.in_channels // args.groups, table.unpack(self.kernel_size) }
      make_parameters(self, shape, args.out_channels, args)
    end,

    reset_parameters = reset_parameters,

    forward = function(self, x)
      if self.padding_mode == "zeros" then
        return convolve(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)
      end
      local padded <close> = F.pad(x, margins(self), self.padding_mode)
      return convolve(padded, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)
    end,
  })

  local padding = { "padding", "integer|list", default = 0, rule = layer.sizes(rank, 0), show = "changed" }
  local output_padding = { "output_padding", "integer|list", default = 0, rule = padding.rule, show = "changed" }
  local printed = { in_channels, out_channels, kernel_size, stride, padding, dilation, output_padding, groups, bias }

  local transposed_name, spread = ("ConvTranspose%dd"):format(rank), F[("conv_transpose%dd"):format(rank)]
  layers[transposed_name] = layer.define(transposed_name, {
    in_channels, out_channels, kernel_size, stride, padding, output_padding, groups, bias, dilation,
    { "padding_mode", "string", default = "zeros", rule = layer.one_of("zeros"), show = "changed" },
    layer.DEVICE, layer.DTYPE,

    setup = function(self, args)
      expand_sizes(self, rank)
      local shape = { args.in_channels, args.out_channels // args.groups, table.unpack(self.kernel_size) }
      make_parameters(self, shape, args.out_channels, args)
    end,

    reset_parameters = reset_parameters,
    extra_repr = function(self) return layer.describe(self, printed) end,

    forward = function(self, x, output_size)
      output_size = type(output_size) == "table" and output_size.output_size or output_size
      local extra = output_size and padding_to_reach(self, x, output_size) or self.output_padding
      return spread(x, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation)
    end,
  })
end

return layers
