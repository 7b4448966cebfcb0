---Layers that pad, resize or rearrange the dims after the channels.
local layer = require("tide.nn.layer")

local F = layer.functional
local declarations = {}

---@param rank integer
---@return tide.nn.Rule
local function margins_rule(rank)
  local sizes = layer.sizes(2 * rank, math.mininteger)
  return { text = ("an integer, or a list of %d"):format(2 * rank), test = sizes.test }
end

local PAD_MODES = { Zero = "constant", Reflection = "reflect", Replication = "replicate", Circular = "circular" }

for rank = 1, 3 do
  local function expand_padding(self)
    self.padding = layer.expand(self.padding, 2 * rank)
  end
  for name, mode in pairs(PAD_MODES) do
    declarations[("%sPad%dd"):format(name, rank)] = {
      { "padding", "integer|list", rule = margins_rule(rank), show = "bare" },
      setup = expand_padding,
      forward = function(self, x) return F.pad(x, self.padding, mode) end,
    }
  end
  declarations[("ConstantPad%dd"):format(rank)] = {
    { "padding", "integer|list", rule = margins_rule(rank) }, { "value", "number" },
    setup = expand_padding,
    forward = function(self, x) return F.pad(x, self.padding, "constant", self.value) end,
  }
end

local SIZE = { "size", "integer|list", optional = true }
local SCALE_FACTOR = { "scale_factor", "number|list", optional = true }

---@param self tide.nn.Module
---@param x tide.Tensor
---@return tide.Tensor
local function upsample(self, x)
  return F.interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners, self.recompute_scale_factor)
end

---@param self tide.nn.Module
---@return string
local function describe_upsampling(self)
  local factor = self.scale_factor
  local target = factor and "scale_factor=" .. layer.show(type(factor) == "number" and factor + 0.0 or factor)
  return ("%s, mode='%s'"):format(target or ("size=" .. layer.show(self.size)), self.mode)
end

---Resizes the spatial dims with `interpolate`.
declarations.Upsample = {
  SIZE, SCALE_FACTOR,
  {
    "mode", "string", default = "nearest",
    rule = layer.one_of("nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic"),
  },
  { "align_corners", "boolean", optional = true },
  { "recompute_scale_factor", "boolean", optional = true },
  extra_repr = describe_upsampling,
  forward = upsample,
}

---Upsample in nearest mode.
declarations.UpsamplingNearest2d = {
  SIZE, SCALE_FACTOR,
  setup = function(self) self.mode = "nearest" end,
  extra_repr = describe_upsampling,
  forward = upsample,
}

---Upsample in bilinear mode, with the corners aligned.
declarations.UpsamplingBilinear2d = {
  SIZE, SCALE_FACTOR,
  setup = function(self) self.mode, self.align_corners = "bilinear", true end,
  extra_repr = describe_upsampling,
  forward = upsample,
}

declarations.PixelShuffle = {
  { "upscale_factor", "integer", rule = layer.at_least(1) },
  forward = function(self, x) return F.pixel_shuffle(x, self.upscale_factor) end,
}

declarations.PixelUnshuffle = {
  { "downscale_factor", "integer", rule = layer.at_least(1) },
  forward = function(self, x) return F.pixel_unshuffle(x, self.downscale_factor) end,
}

local KERNEL_SIZE = { "kernel_size", "integer|list", rule = layer.sizes(2, 1) }
local DILATION = { "dilation", "integer|list", default = 1, rule = layer.sizes(2, 1) }
local PADDING = { "padding", "integer|list", default = 0, rule = layer.sizes(2, 0) }
local STRIDE = { "stride", "integer|list", default = 1, rule = layer.sizes(2, 1) }

declarations.Unfold = {
  KERNEL_SIZE, DILATION, PADDING, STRIDE,
  forward = function(self, x) return F.unfold(x, self.kernel_size, self.dilation, self.padding, self.stride) end,
}

declarations.Fold = {
  { "output_size", "integer|list", rule = layer.sizes(2, 0) }, KERNEL_SIZE, DILATION, PADDING, STRIDE,
  forward = function(self, x)
    return F.fold(x, self.output_size, self.kernel_size, self.dilation, self.padding, self.stride)
  end,
}

return layer.define_all(declarations)
