---nn.image.Resize
local batch = require("tide.image.batch")
local core = require("tide.core")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local options = require("tide.image.options")
local tensor = require("tide.tensor").tensor

local empty = core.functions.empty

---To the nearest integer, with ties to the even one, and at least 1.
---@param x number
---@return integer
local function whole_pixels(x)
  local nearest = math.floor(x + 0.5)
  return math.max(1, nearest - x == 0.5 and nearest - nearest % 2 or nearest)
end

---@param self any
---@param width integer
---@param height integer
---@return integer[] # the new width and height
local function size_keeping_ratio(self, width, height)
  local ratio = math.min(width, height) / math.max(width, height)
  local short, long = self.target_size, self.target_size
  if self.resize_side == "shorter" then
    long = whole_pixels(short / ratio)
    if self.max_size and self.max_size > 0 and long > self.max_size then
      short, long = whole_pixels(self.max_size * ratio), self.max_size
    end
  else
    short = whole_pixels(long * ratio)
    if self.min_size and short < self.min_size then
      short, long = self.min_size, whole_pixels(self.min_size / ratio)
    end
  end
  errors.check(1.0 * short * long <= core.max_image_pixels,
    "Resize: %d by %d would become %s by %s, which is over the limit of %d pixels", width, height,
    width < height and short or long, width < height and long or short, core.max_image_pixels)
  return width < height and { short, long } or { long, short }
end

local TARGET_SIZE = {
  text = "{width, height}, or with keep_aspect_ratio one size from min_size to max_size, and at least 1",
  test = function(size, args)
    if not args.keep_aspect_ratio then
      return type(size) == "table" and #size == 2 and layer.sizes(2, 1).test(size, args)
    end
    return type(size) == "number" and size >= math.max(1, args.min_size or 1)
      and ((args.max_size or 0) == 0 or size <= args.max_size)
  end,
}

local CHANNELS = { text = "1 or 3", test = function(channels) return channels == 1 or channels == 3 end }

return layer.define("Resize", {
  { "target_size", "integer|list", rule = TARGET_SIZE, show = "bare" },
  { "min_size", "integer", optional = true, rule = layer.at_least(0), show = "changed" },
  { "max_size", "integer", optional = true, rule = layer.at_least(0), show = "changed" },
  { "keep_aspect_ratio", "boolean", default = false, show = "changed" },
  { "resize_side", "string", default = "shorter", rule = layer.one_of("shorter", "longer"), show = "changed" },
  { "channels", "integer", default = 3, rule = CHANNELS, show = "changed" },
  { "dtype", "string", default = "uint8", rule = options.PIXEL_DTYPE, show = "changed" },
  options.interpolation_type("auto"),
  "*",
  { "antialias", "boolean", default = false, show = "changed" },

  setup = function(self, args)
    local settings = options.settings(args)
    settings.size = not args.keep_aspect_ratio and args.target_size or nil
    self._recipe = core.image_recipe("Resize", settings)
  end,

  ---@return tide.Tensor|userdata images (N, H, W, C), or a buffer if the aspect ratio is kept
  ---@return tide.Tensor scale float32 (N, 2): the new width and height over the old
  ---@return tide.Tensor? new_size int32 (N, 2): the width and height, if the aspect ratio is kept
  forward = function(self, input)
    local is_fixed = not self.keep_aspect_ratio
    local images = batch.images("Resize", input, is_fixed and self.channels or nil)
    local sizes, scales, targets = {}, {}, {}
    for i, image in ipairs(images) do
      local height, width, channels = table.unpack(image.shape)
      local size = is_fixed and self.target_size or size_keeping_ratio(self, width, height)
      sizes[i], scales[i] = size, { size[1] / width, size[2] / height }
      targets[i] = not is_fixed and empty(size[2], size[1], channels, { dtype = image.dtype }) or nil
    end
    local stacked = is_fixed and empty(#images, sizes[1][2], sizes[1][1], self.channels, { dtype = self.dtype })
    local resized = core.tensor_buffer(stacked and batch.items(stacked) or targets)
    core.resize_images("Resize", self._recipe, resized, core.tensor_buffer(images))
    if stacked then
      return stacked, tensor(scales)
    end
    return resized, tensor(scales), tensor(sizes, { dtype = "int32" })
  end,
})
