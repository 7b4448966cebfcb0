---The settings that several of the image functions and modules take.
local layer = require("tide.nn.layer")

local options = {}

---@param value any
---@return boolean
local function is_numbers(value)
  for _, item in ipairs(type(value) == "table" and value or { value }) do
    if type(item) ~= "number" then
      return false
    end
  end
  return true
end

options.RANGE = { text = "{least, greatest}", test = function(value) return #value == 2 and is_numbers(value) end }

options.CHANNELS = { RGB = 3, BGR = 3, GRAY = 1 }

options.PER_CHANNEL = {
  text = "one number, or one for each channel of color_space",
  test = function(value, args)
    local count = type(value) == "table" and #value or 1
    return is_numbers(value) and (count == 1 or count == options.CHANNELS[args.color_space])
  end,
}

options.PIXEL_DTYPE = layer.one_of("uint8", "float32")
options.LAYOUT = { "output_layout", "string", default = "NCHW", rule = layer.one_of("NCHW", "NHWC") }
options.EXIF_ORIENTATION = { "exif_orientation", "boolean", default = true, show = "changed" }
options.NUM_ATTEMPTS = { "num_attempts", "integer", default = 10, show = "changed" }
options.RANDOM_AREA = { "random_area", "list", default = { 0.08, 1 }, rule = options.RANGE }
options.RANDOM_ASPECT_RATIO = { "random_aspect_ratio", "list", default = { 0.75, 1.333333 }, rule = options.RANGE }
options.RANDOM_SEED = { "random_seed", "integer", optional = true, show = "changed" }

---@param default string
---@return tide.nn.Setting
function options.color_space(default)
  return { "color_space", "string", default = default, rule = layer.one_of("RGB", "BGR", "GRAY") }
end

---@param default string
---@return tide.nn.Setting
function options.interpolation_type(default)
  local rule = layer.one_of("auto", "nearest_neighbor", "nn", "bilinear", "bicubic", "area")
  return { "interpolation_type", "string", default = default, rule = rule }
end

---@param value number|number[]
---@return number|number[] # a list of one as its number, which stands for all channels
local function spread(value)
  return type(value) == "table" and #value == 1 and value[1] or value
end

---What the runtime's recipes call the settings in `args` that it knows.
---@param args table<string, any>
---@return tide.image.Settings
function options.settings(args)
  return {
    color_space = args.color_space,
    ignores_orientation = args.exif_orientation == false,
    random_area = args.random_area,
    random_aspect_ratio = args.random_aspect_ratio,
    num_attempts = args.num_attempts,
    interpolation = args.interpolation_type == "nn" and "nearest_neighbor" or args.interpolation_type,
    antialias = args.antialias,
    dtype = args.dtype,
    mean = spread(args.mean),
    std = spread(args.std),
    channels_last = args.output_layout == "NHWC",
  }
end

return options
