---What a data set does to each image: decode, crop, resize, mirror and normalise, as torchvision's usual
---transforms would. docs/images.md lists the options.
local core = require("tide.core")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local options = require("tide.image.options")

---@param value number|number[]
---@param convert fun(item: number): any
---@return any
local function map(value, convert)
  if type(value) ~= "table" then
    return convert(value)
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = convert(item)
  end
  return items
end

---Catches OneFlow's means and deviations, which are 255 times as large.
local FRACTIONS = {
  text = options.PER_CHANNEL.text .. ", of at most 1: pixels are first divided by 255",
  test = function(value, args)
    return options.PER_CHANNEL.test(value, args) and math.max(table.unpack(layer.expand(value, 3))) <= 1
  end,
}

local PARAMS = {
  "*",
  { "size", "integer|list", optional = true, rule = layer.sizes(2, 1) },
  { "crop", "string", optional = true, rule = layer.one_of("center", "random") },
  { "crop_fraction", "number", optional = true },
  options.RANDOM_AREA,
  options.RANDOM_ASPECT_RATIO,
  options.NUM_ATTEMPTS,
  options.interpolation_type("bilinear"),
  { "antialias", "boolean", default = true },
  { "mirror", "boolean|number", default = false },
  options.color_space("RGB"),
  options.EXIF_ORIENTATION,
  { "dtype", "string", default = "float32", rule = options.PIXEL_DTYPE },
  { "mean", "number|list", default = 0, rule = FRACTIONS },
  { "std", "number|list", default = 1, rule = FRACTIONS },
  options.LAYOUT,
}

---The options that would silently do nothing without another.
local NEEDS = {
  { "crop_fraction", "crop", "center" },
  { "random_area", "crop", "random" },
  { "random_aspect_ratio", "crop", "random" },
  { "num_attempts", "crop", "random" },
  { "mean", "dtype", "float32" },
  { "std", "dtype", "float32" },
}

---@param fraction number
---@return number
local function in_levels(fraction)
  return 255 * fraction
end

---@param owner string what messages call the user of the recipe
---@param given? table<string, any>
---@return userdata recipe
return function(owner, given)
  local args = layer.parser(owner, PARAMS)(given)
  for _, need in ipairs(NEEDS) do
    local name, other, value = table.unpack(need)
    errors.check(not given or given[name] == nil or args[other] == value, '%s: %s needs %s = "%s"', owner, name, other,
      value)
  end
  args.mean, args.std = map(args.mean, in_levels), map(args.std, in_levels)
  local settings = options.settings(args)
  settings.size = args.size and layer.expand(args.size, 2)
  settings.crop, settings.crop_fraction = args.crop, args.crop_fraction
  settings.mirror = args.mirror == true and 0.5 or args.mirror or 0
  return core.image_recipe(owner, settings)
end
