---A U-Net for volumes (Çiçek et al., 2016): it scores every voxel for every class.
local core = require("tide.core")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local nn = require("tide.nn")
local signature = require("tide.signature")

local cat = core.functions.cat

---@param inputs integer
---@param outputs integer
---@return tide.nn.Module
local function double_convolution(inputs, outputs)
  local block = nn.Sequential()
  for _, channels in ipairs({ inputs, outputs }) do
    block:append(nn.Conv3d(channels, outputs, 3, { padding = 1, bias = false }))
    block:append(nn.BatchNorm3d(outputs))
    block:append(nn.ReLU({ inplace = true }))
  end
  return block
end

---A U-Net that labels each voxel of a volume.
---@class tide.models.UNet3d: tide.nn.Module
---@overload fun(in_channels: integer, num_classes: integer, options?: {widths?: integer[]}): tide.models.UNet3d
local UNet3d = nn.Module:extend("UNet3d")

local init_args = signature("UNet3d", {
  { "in_channels", "integer" }, { "num_classes", "integer" }, { "widths", "list", default = { 32, 64, 128, 256 } },
})

---@param ... any in_channels, num_classes and widths: the channels at each level, from the finest
function UNet3d:init(...)
  local args = init_args(...)
  local widths = args.widths
  for _, name in ipairs({ "in_channels", "num_classes" }) do
    errors.check(args[name] >= 1, "UNet3d: %s is %d, but must be at least 1", name, args[name])
  end
  errors.check(#widths > 0 and layer.sizes(#widths, 1).test(widths, args),
    "UNet3d: widths must be a list of one or more integers of at least 1")

  self.encoders = nn.ModuleList()
  self.pool = nn.MaxPool3d(2)
  self.upsamplers = nn.ModuleList()
  self.decoders = nn.ModuleList()
  for level, width in ipairs(widths) do
    self.encoders:append(double_convolution(widths[level - 1] or args.in_channels, width))
    if level < #widths then
      self.upsamplers:append(nn.ConvTranspose3d(widths[level + 1], width, 2, { stride = 2 }))
      self.decoders:append(double_convolution(2 * width, width))
    end
  end
  self.head = nn.Conv3d(widths[1], args.num_classes, 1)
end

---@param x any
---@param multiple integer a power of two
---@return boolean
local function has_sides_divisible_by(x, multiple)
  return core.is_tensor(x) and x.ndim == 5 and (x:size(3) | x:size(4) | x:size(5)) % multiple == 0
end

---@param volumes tide.Tensor shape (N, in_channels, D, H, W)
---@return tide.Tensor logits shape (N, num_classes, D, H, W)
function UNet3d:forward(volumes)
  local halvings = #self.decoders
  if not has_sides_divisible_by(volumes, 1 << halvings) then
    errors.raise("UNet3d: cannot segment %s\n  the input must be (N, C, D, H, W), with D, H and W multiples of %d",
      errors.describe(volumes), 1 << halvings)
  end

  local x, skipped = self.encoders[1](volumes), {}
  for level = 1, halvings do
    skipped[level] = x
    x = self.encoders[level + 1](self.pool(x))
  end
  for level = halvings, 1, -1 do
    x = self.decoders[level](cat({ skipped[level], self.upsamplers[level](x) }, 2))
  end
  return self.head(x)
end

return { UNet3d = UNet3d }
