---Image files, contact sheets, and pictures in the terminal.
local autograd = require("tide.autograd")
local core = require("tide.core")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local options = require("tide.image.options")

local ops = core.functions

---@class tide.image
local image = {}

local load_args = layer.parser("image.load", {
  { "path", "string" }, options.color_space("RGB"), options.EXIF_ORIENTATION,
})

---Decodes a JPEG, PNG or WebP file, whatever its name says.
---@param ... any path, color_space, exif_orientation
---@return tide.Tensor pixels uint8 of shape (H, W, C)
function image.load(...)
  local args = load_args(...)
  return core.load_image("image.load", core.image_recipe("image.load", options.settings(args)), args.path)
end

---Whether the last three dims are (C, H, W), as models give them, rather than (H, W, C), as `load` does.
---If both ends could be the channels, only uint8 has them last.
---@param owner string
---@param x tide.Tensor
---@return boolean
local function has_channels_first(owner, x)
  local first, last = x:size(-3), x:size(-1)
  local may_be_first, may_be_last = first == 1 or first == 3, last == 1 or last == 3
  errors.check(may_be_first or may_be_last,
    "%s: the images in %s are neither (H, W, C) nor (C, H, W) with 1 or 3 channels", owner, errors.describe(x))
  return may_be_first and not (may_be_last and x.dtype == "uint8")
end

---@param owner string
---@param x tide.Tensor
local function check_pixels(owner, x)
  errors.check(x.dtype == "uint8" or x:is_floating_point(), "%s: an image must be uint8, or floats in [0, 1], not %s",
    owner, errors.describe(x))
  errors.check(x:numel() > 0, "%s: %s has no pixels", owner, errors.describe(x))
end

---@param owner string
---@param x tide.Tensor of 2 or 3 dims
---@return tide.Tensor # uint8 of shape (H, W, C) on the CPU
local function as_bytes(owner, x)
  x = x:detach():to("cpu")
  x = x.ndim == 2 and x:unsqueeze(3) or has_channels_first(owner, x) and x:permute(2, 3, 1) or x
  if x.dtype ~= "uint8" then
    x = ops.where(x:gt(0), x:float() * 255 + 0.5, 0):clamp(0, 255):to("uint8") -- a NaN is black
  end
  return x
end

local FORMATS = { jpg = "jpeg", jpeg = "jpeg", png = "png", webp = "webp" }

local save_args = layer.parser("image.save", {
  { "image", "tensor" }, { "path", "string" }, "*",
  {
    "quality", "integer", default = 90,
    rule = { text = "from 1 to 100", test = function(quality) return quality >= 1 and quality <= 100 end },
  },
})

---Writes the format that the path's ending names. The old file stays until the new one is complete.
---@param ... any image, path, quality
function image.save(...)
  local args = save_args(...)
  local x, format = args.image, FORMATS[args.path:lower():match("%.(%w+)$")]
  errors.check(format, 'image.save: "%s" must end in .png, .jpg, .jpeg or .webp', args.path)
  check_pixels("image.save", x)
  errors.check(x.ndim == 2 or x.ndim == 3, "image.save: an image has 2 or 3 dims, not %s%s", errors.describe(x),
    x.ndim == 4 and "\n  hint: tide.image.make_grid makes one image of a batch" or "")
  core.save_image("image.save", as_bytes("image.save", x), args.path, format, args.quality)
end

---@param images tide.Tensor|tide.Tensor[]
---@return tide.Tensor # of 4 dims
local function as_batch(images)
  if type(images) == "table" then
    images = ops.stack(images)
    images = images.ndim == 3 and images:unsqueeze(2) or images
  end
  check_pixels("make_grid", images)
  errors.check(images.ndim >= 2 and images.ndim <= 4, "make_grid: expected an image or a batch of them, not %s",
    errors.describe(images))
  while images.ndim < 4 do
    images = images:unsqueeze(1)
  end
  return images
end

---Maps `range`, or else the least and the greatest value, to [0, 1].
---@param batch tide.Tensor
---@param range? number[]
---@param is_for_each boolean
---@return tide.Tensor
local function stretched(batch, range, is_for_each)
  local x, dims = batch:float(), is_for_each and { 2, 3, 4 } or { 1, 2, 3, 4 }
  local low = range and ops.full({}, range[1], { dtype = x.dtype, device = x.device }) or x:amin(dims, true)
  local high = range and range[2] or x:amax(dims, true)
  return ((x - low) / (high - low):clamp(1e-5)):clamp(0, 1)
end

local grid_args = layer.parser("make_grid", {
  { "tensor", "tensor|list" },
  { "nrow", "integer", default = 8, rule = layer.at_least(1) },
  { "padding", "integer", default = 2, rule = layer.at_least(0) },
  { "normalize", "boolean", default = false },
  { "value_range", "list", optional = true, rule = options.RANGE },
  { "scale_each", "boolean", default = false },
  { "pad_value", "number", default = 0 },
})

---Lays images of one size out in rows of `nrow`. The result has three channels, where the images have theirs.
---@param ... any tensor, nrow, padding, normalize, value_range, scale_each, pad_value
---@return tide.Tensor
function image.make_grid(...)
  local args = grid_args(...)
  local _ <close> = autograd.no_grad()
  local batch = as_batch(args.tensor)
  local is_channels_first = has_channels_first("make_grid", batch)
  batch = is_channels_first and batch or batch:permute(1, 4, 2, 3)
  batch = args.normalize and stretched(batch, args.value_range, args.scale_each) or batch

  local count, _, height, width = table.unpack(batch.shape)
  local padding, columns = count > 1 and args.padding or 0, math.min(args.nrow, count)
  local rows = (count - 1) // columns + 1
  local grid = ops.full({ 3, rows * (height + padding) + padding, columns * (width + padding) + padding },
    args.pad_value, { dtype = batch.dtype, device = batch.device })
  for i = 0, count - 1 do
    local top, left = i // columns * (height + padding) + padding, i % columns * (width + padding) + padding
    grid[{ {}, { top + 1, top + height }, { left + 1, left + width } }] = batch[i + 1]
  end
  return is_channels_first and grid or grid:permute(2, 3, 1):contiguous()
end

local show_args = layer.parser("image.show", {
  { "image", "tensor|list|string" }, "*",
  { "width", "integer", optional = true, rule = layer.at_least(1) },
  { "normalize", "boolean", optional = true },
  { "stream", "any", optional = true },
})

---Draws an image, a batch of them or an image file in the terminal. Floats outside [0, 1] are stretched to that range,
---unless `normalize` says otherwise.
---@param ... any image, and width (in columns), normalize and stream by name
function image.show(...)
  local args = show_args(...)
  local x = args.image
  x = type(x) == "string" and image.load(x) or x
  x = core.is_tensor(x) and x or as_batch(x)
  x = (x:is_floating_point() or x.dtype == "uint8") and x:detach() or x:float()
  check_pixels("image.show", x)
  errors.check(x.ndim >= 2 and x.ndim <= 4, "image.show: expected an image or a batch of them, not %s",
    errors.describe(x))
  local is_channels_first = x.ndim == 2 or has_channels_first("image.show", x)
  local batch = is_channels_first and as_batch(x) or as_batch(x):permute(1, 4, 2, 3)
  if args.normalize or args.normalize == nil and x.dtype ~= "uint8" and (x:lt(0) | x:gt(1)):any():item() then
    local finite = batch:float():masked_select(batch:isfinite())
    batch = stretched(batch, #finite > 0 and { finite:min():item(), finite:max():item() } or nil, false)
  end
  batch = batch.dtype == "uint8" and batch / 255 or batch
  require("tide.image.draw")(as_bytes("image.show", image.make_grid(batch)), args.width, args.stream)
end

return image
