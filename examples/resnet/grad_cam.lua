-- Shows where a network finds the evidence for a class, by Grad-CAM (Selvaraju et al., 2017). Hooks catch the last
-- feature maps and their gradient, so the network itself needs no change.
local argparse = require("argparse")
local tide = require("tide")
local imagenet = dofile((arg[0]:match("^.*/") or "") .. "imagenet.lua")
local F = tide.nn.functional

local parser = argparse("grad_cam.lua", "Colour the parts of a photo that speak for a class.")
imagenet.add_arguments(parser)
parser:option("--class", "Its number, from 1. (default: the likeliest)", nil, math.tointeger)
parser:option("--out", "Where the picture goes.", "grad_cam.png")
local args = parser:parse()

-- A coarse map of the evidence for `class`, or else for the likeliest one, and that class.
local function grad_cam(model, layer, input, class)
  local features, gradient
  local _ <close> = layer:register_forward_hook(function(_, _, output) features = output:detach() end)
  local _ <close> = layer:register_full_backward_hook(function(_, _, grad_output) gradient = grad_output[1] end)

  local logits = model(input)[1]
  class = class or logits:argmax():item()
  logits[class]:backward()

  local importance = gradient:mean({ 3, 4 }, { keepdim = true })
  return F.relu((importance * features):sum(2, { keepdim = true })), class
end

-- From blue at 0, through green, to red at 1.
local function rainbow(heat)
  local peaks = heat:new_tensor({ 0.75, 0.5, 0.25 }):view(3, 1, 1)
  return (1.5 - 4 * (heat - peaks):abs()):clamp(0, 1)
end

local photo = imagenet.load_photo(args.photo):to(args.device)
local names = imagenet.class_names(args.class_names)
local model = tide.models.resnet18({ weights = args.weights }):to(args.device):eval()

local evidence, class = grad_cam(model, model.layer4, imagenet.normalize(photo), args.class)
local heat = F.interpolate(evidence / evidence:max():clamp(1e-12), { size = imagenet.SIDE, mode = "bilinear" })
tide.image.save(tide.cat({ photo, (photo + rainbow(heat)) / 2 }, 4)[1], args.out)
print(("the evidence for class %d (%s) is in %s"):format(class, names[class], args.out))
