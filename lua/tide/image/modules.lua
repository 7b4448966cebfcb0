---OneFlow's modules for images: `nn` has those that are named in capitals, and `nn.image` the rest.
local batch = require("tide.image.batch")
local core = require("tide.core")
local env = require("tide.env")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local options = require("tide.image.options")
local share = require("tide.global.share")
local tensor = require("tide.tensor").tensor

local ops = core.functions

local BLOB_NAME = { "blob_name", "string", show = "bare" }
local COLOR_SPACE = options.color_space("BGR")

-- Random modules -----------------------------------------------------------------------------------------------------

---The seed, and the number of samples so far. As a buffer, it is in the state dict.
---@param self tide.nn.Module
---@param seed? integer nil or -1 takes one from tide's generator
local function register_random_state(self, seed)
  seed = seed ~= -1 and seed or ops.randint(0, math.maxinteger, {}):item()
  self:register_buffer("random_state", tensor({ seed, 0 }))
end

---Calls `draw` with the seed and the position, and moves on by as many samples as it gives. Ranks that were given one
---seed still draw differently.
---@generic T
---@param self any
---@param draw fun(seed: integer, position: integer): T
---@return T
local function draw_samples(self, draw)
  local seed, position = table.unpack(self.random_state:tolist())
  local samples = draw(seed + env.get_rank() * 0x9E3779B97F4A7C15, position)
  self.random_state[2] = position + #samples
  return samples
end

-- CropMirrorNormalize ------------------------------------------------------------------------------------------------

---@param self any
---@param images tide.Tensor[]
---@param is_dense boolean
---@return integer height
---@return integer width
local function crop_size(self, images, is_dense)
  local height, width = self.crop_h, self.crop_w
  if height == 0 or width == 0 then
    errors.check(is_dense, "CropMirrorNormalize: a tensor buffer needs both crop_h and crop_w")
    height, width = math.maxinteger, math.maxinteger
  end
  if is_dense then
    return math.min(height, images[1]:size(1)), math.min(width, images[1]:size(2))
  end
  return height, width
end

---In a Sequential, Resize's scales arrive where the flags would.
---@param mirror any
---@param count integer
---@return string? # a byte for each image
local function mirror_flags(mirror, count)
  local is_scales = core.is_tensor(mirror) and mirror.dtype == "float32" and mirror.ndim == 2 and mirror:size(2) == 2
  if mirror ~= nil and not is_scales then
    return batch.codes("CropMirrorNormalize", "mirror", mirror, count):to("bool"):tobytes()
  end
end

---@param self any
---@param input tide.Tensor|userdata
---@param mirror? tide.Tensor
---@return tide.Tensor
local function crop_mirror_normalize(self, input, mirror)
  local channels = options.CHANNELS[self.color_space]
  local images = batch.images("CropMirrorNormalize", input, channels)
  local height, width = crop_size(self, images, core.is_tensor(input))
  for i, image in ipairs(images) do
    local spare_rows, spare_columns = image:size(1) - height, image:size(2) - width
    if spare_rows < 0 or spare_columns < 0 then
      errors.raise("CropMirrorNormalize: image %d is %s, which is smaller than crop_h = %d by crop_w = %d", i,
        errors.describe(image), height, width)
    end
    local top, left = math.floor(spare_rows * self.crop_pos_y), math.floor(spare_columns * self.crop_pos_x)
    images[i] = image[{ { top + 1, top + height }, { left + 1, left + width } }]
  end
  local out = ops.empty(self.output_layout == "NHWC" and { #images, height, width, channels }
    or { #images, channels, height, width })
  core.normalize_images("CropMirrorNormalize", self._recipe, core.tensor_buffer(batch.items(out)),
    core.tensor_buffer(images), mirror_flags(mirror, #images))
  return out
end

local modules = layer.define_all({
  ---Decodes the image in one feature of each record.
  OFRecordImageDecoder = {
    BLOB_NAME, COLOR_SPACE, "*", options.EXIF_ORIENTATION,
    setup = function(self, args) self._recipe = core.image_recipe("OFRecordImageDecoder", options.settings(args)) end,
    forward = function(self, records)
      return core.decode_record_images("OFRecordImageDecoder", self._recipe, records, self.blob_name)
    end,
  },

  ---Decodes a random part of the image in one feature of each record.
  OFRecordImageDecoderRandomCrop = {
    BLOB_NAME, COLOR_SPACE, options.NUM_ATTEMPTS, options.RANDOM_SEED, options.RANDOM_AREA, options.RANDOM_ASPECT_RATIO,
    "*", options.EXIF_ORIENTATION,
    setup = function(self, args)
      local settings = options.settings(args)
      settings.crop, settings.size = "random", 1 -- a recipe's crop needs a size, which decoders ignore
      self._recipe = core.image_recipe("OFRecordImageDecoderRandomCrop", settings)
      register_random_state(self, args.random_seed)
    end,
    forward = function(self, records)
      return draw_samples(self, function(...)
        return core.decode_record_images("OFRecordImageDecoderRandomCrop", self._recipe, records, self.blob_name, ...)
      end)
    end,
  },

  ---A batch of random flags, such as for mirroring images.
  CoinFlip = {
    {
      "batch_size", "integer", default = 1,
      rule = { text = "from 1 to 16777216", test = function(size) return size >= 1 and size <= 1 << 24 end },
    },
    options.RANDOM_SEED,
    { "probability", "number", default = 0.5, rule = layer.PROBABILITY },
    "*",
    { "placement", "table", optional = true, is_field = false, show = "never" },
    { "sbp", "table", optional = true, is_field = false, show = "never" },
    setup = function(self, args)
      self._share = share.new("CoinFlip", args)
      register_random_state(self, args.random_seed)
    end,
    forward = function(self)
      local own = self._share
      local piece = draw_samples(self, function(seed, position)
        local flips = {}
        for i = 1, own and select(2, own:of(self.batch_size)) or self.batch_size do
          flips[i] = core.draw_mirror(self.probability, seed, position + i - 1) and 1 or 0
        end
        return tensor(flips, { dtype = "int8" })
      end)
      return own and own:give(piece) or piece
    end,
  },

  ---Crops, mirrors and normalises a batch of images in one pass.
  CropMirrorNormalize = {
    COLOR_SPACE,
    options.LAYOUT,
    { "crop_h", "integer", default = 0, rule = layer.at_least(0), show = "changed" },
    { "crop_w", "integer", default = 0, rule = layer.at_least(0), show = "changed" },
    { "crop_pos_y", "number", default = 0.5, rule = layer.PROBABILITY, show = "changed" },
    { "crop_pos_x", "number", default = 0.5, rule = layer.PROBABILITY, show = "changed" },
    { "mean", "number|list", default = 0, rule = options.PER_CHANNEL },
    { "std", "number|list", default = 1, rule = options.PER_CHANNEL },
    { "output_dtype", "string", default = "float32", rule = layer.one_of("float32"), show = "never" },
    setup = function(self, args) self._recipe = core.image_recipe("CropMirrorNormalize", options.settings(args)) end,
    forward = crop_mirror_normalize,
  },
})

-- nn.image -----------------------------------------------------------------------------------------------------------

local FLIPPED_DIMS = { [0] = {}, { 2 }, { 1 }, { 1, 2 } }

local NUMBERS = {
  text = "one number, or one for each of 3 channels",
  test = function(values) return options.PER_CHANNEL.test(values, { color_space = "RGB" }) end,
}

local IMAGE_SHAPE = {
  text = "{H, W, C}",
  test = function(shape, args) return #shape == 3 and layer.sizes(3, 1).test(shape, args) end,
}

modules.image = layer.define_all({
  ---Decodes a buffer of encoded images.
  decode = {
    { "dtype", "string", default = "uint8", rule = options.PIXEL_DTYPE }, COLOR_SPACE, "*", options.EXIF_ORIENTATION,
    setup = function(self, args) self._recipe = core.image_recipe("decode", options.settings(args)) end,
    forward = function(self, files)
      errors.check(batch.is_buffer(files), "decode: the input must be a tensor buffer of files' bytes, not %s",
        errors.describe(files))
      return core.decode_images("decode", self._recipe, files)
    end,
  },

  flip = {
    forward = function(_, input, flip_code)
      local images = batch.images("flip", input)
      for i, code in ipairs(batch.codes("flip", "flip_code", flip_code, #images):long():tolist()) do
        errors.check(FLIPPED_DIMS[code], "flip: the code of image %d is %d, but must be %s", i, code,
          "0 (none), 1 (left-right), 2 (up-down) or 3 (both)")
        images[i] = code == 0 and images[i]:clone() or images[i]:flip(FLIPPED_DIMS[code])
      end
      return core.tensor_buffer(images)
    end,
  },

  normalize = {
    { "std", "list", rule = NUMBERS }, { "mean", "list", rule = NUMBERS },
    setup = function(self, args)
      errors.check(#args.std == #args.mean, "normalize: std has %d values, but mean has %d", #args.std, #args.mean)
      self._recipe = core.image_recipe("normalize", { mean = args.mean, std = args.std, channels_last = true })
    end,
    forward = function(self, input)
      local images, targets = batch.images("normalize", input, #self.mean), {}
      for i, image in ipairs(images) do
        targets[i] = ops.empty(image.shape)
      end
      local normalized = core.tensor_buffer(targets)
      core.normalize_images("normalize", self._recipe, normalized, core.tensor_buffer(images))
      return normalized
    end,
  },

  ---Pads images to one shape and stacks them.
  batch_align = {
    { "shape", "list", rule = IMAGE_SHAPE },
    { "dtype", "string", rule = options.PIXEL_DTYPE },
    {
      "alignment", "integer",
      rule = { text = "a power of two", test = function(n) return n > 0 and n & (n - 1) == 0 end },
    },
    forward = function(self, input)
      local height, width, channels = table.unpack(self.shape)
      local images = batch.images("batch_align", input, channels)
      local out = ops.zeros(#images, height, width, channels, { dtype = self.dtype })
      for i, image in ipairs(images) do
        local rows, columns = image:size(1), image:size(2)
        if rows + -rows % self.alignment > height or columns + -columns % self.alignment > width then
          errors.raise("batch_align: image %d is %s, which rounded up to a multiple of %d does not fit the shape %s", i,
            errors.describe(image), self.alignment, layer.show(self.shape))
        end
        out[{ i, { 1, rows }, { 1, columns } }] = self.dtype == "uint8" and image:clamp(0, 255) or image
      end
      return out
    end,
  },
})
modules.image.Resize = require("tide.image.resize")

for _, name in ipairs({ "OFRecordImageDecoder", "OFRecordImageDecoderRandomCrop", "CropMirrorNormalize" }) do
  share.pass_through(modules[name])
end
for _, class in pairs(modules.image) do
  share.pass_through(class)
end

return modules
