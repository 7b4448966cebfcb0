-- Says what is in a photo.
local argparse = require("argparse")
local tide = require("tide")
local imagenet = dofile((arg[0]:match("^.*/") or "") .. "imagenet.lua")

local parser = argparse("classify.lua", "Classify a photo with a pretrained ResNet-18.")
imagenet.add_arguments(parser)
local args = parser:parse()

local photo = imagenet.load_photo(args.photo):to(args.device)
local names = imagenet.class_names(args.class_names)
local model = tide.models.resnet18({ weights = args.weights }):to(args.device):eval()

local logits = tide.no_grad(model, imagenet.normalize(photo))[1]
local probabilities, classes = logits:softmax(1):topk(math.min(5, #logits))
for rank, class in ipairs(classes:tolist()) do
  print(("%5.1f%%  %s"):format(100 * probabilities[rank]:item(), names[class]))
end
