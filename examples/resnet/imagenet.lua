-- What the scripts in this folder share: how a network that was trained on ImageNet wants its pictures, and what
-- its classes are called.
local tide = require("tide")

local imagenet = {
  WEIGHTS = "timm/resnet18.a1_in1k",
  CLASS_NAMES = "microsoft/resnet-50", -- timm's models have the same classes, but come without their names
  SIDE = 224,
  MEAN = { 0.485, 0.456, 0.406 },
  STD = { 0.229, 0.224, 0.225 },
}

-- The middle square of a photo, as floats from 0 to 1 of shape (1, 3, SIDE, SIDE).
function imagenet.load_photo(path)
  local pixels, side = tide.image.load(path), imagenet.SIDE
  local shorter = math.min(pixels:size(1), pixels:size(2))
  for dim = 1, 2 do
    pixels = pixels:narrow(dim, (pixels:size(dim) - shorter) // 2 + 1, shorter)
  end
  local resize = tide.nn.image.Resize({ side, side }, { interpolation_type = "bicubic", antialias = true })
  return resize(pixels:unsqueeze(1)):permute(1, 4, 2, 3) / 255
end

function imagenet.normalize(photos)
  return (photos - photos:new_tensor(imagenet.MEAN):view(3, 1, 1)) / photos:new_tensor(imagenet.STD):view(3, 1, 1)
end

-- An array of names, from the "id2label" of a config.json, which counts from 0.
function imagenet.class_names(source)
  local config, path = tide.models.hub.read_json(source, "config.json")
  local names = {}
  for _ in pairs(assert(config.id2label, path .. ' has no "id2label"')) do
    local id = tostring(#names)
    names[#names + 1] = assert(config.id2label[id], ('the "id2label" of %s has no "%s"'):format(path, id))
  end
  return names
end

-- Adds the arguments that say which photo to show to which network.
function imagenet.add_arguments(parser)
  parser:argument("photo", "A JPEG, PNG or WebP file.")
  parser:option("--weights", "A ResNet-18: a file, a folder or a name on huggingface.co.", imagenet.WEIGHTS)
  parser:option("--class-names", "A config.json, likewise.", imagenet.CLASS_NAMES)
  parser:option("--device", "Where to run: cpu or cuda.", "cpu")
end

return imagenet
