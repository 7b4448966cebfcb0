-- Teaches a pretrained ResNet-18 new classes, from pictures in FOLDER/train/CLASS and FOLDER/val/CLASS.
local argparse = require("argparse")
local json = require("dkjson")
local tide = require("tide")
local imagenet = dofile((arg[0]:match("^.*/") or "") .. "imagenet.lua")
local F = tide.nn.functional

local BATCH_SIZE, BODY_RATE, HEAD_RATE = 16, 3e-4, 1e-2

local parser = argparse("fine_tune.lua", "Fine-tune a ResNet-18 on folders of pictures.")
parser:argument("folder", "It holds train and val, each with a folder for each class. The result goes here too.")
parser:option("--weights", "A ResNet-18: a file, a folder or a name on huggingface.co.", imagenet.WEIGHTS)
parser:option("--epochs", "Passes over the training pictures.", "5", math.tointeger)
parser:option("--device", "Where to run: cpu or cuda.", "cpu")
parser:option("--seed", "The same seed gives the same run.", "1", math.tointeger)
local args = parser:parse()

local function pictures(split, image)
  image.size, image.mean, image.std = imagenet.SIDE, imagenet.MEAN, imagenet.STD
  return tide.data.ImageFolder(args.folder .. "/" .. split, { image = image })
end

-- The new classifier starts from nothing, so it learns faster than the layers that already see.
local function parameter_groups(model)
  local body, head = { params = {}, lr = BODY_RATE }, { params = {}, lr = HEAD_RATE }
  for name, parameter in model:named_parameters() do
    table.insert(name:find("^fc%.") and head.params or body.params, parameter)
  end
  return { body, head }
end

local function train(model, dataset)
  local loader = tide.data.DataLoader(dataset, { batch_size = BATCH_SIZE, shuffle = true })
  local optimizer = tide.optim.AdamW(parameter_groups(model))
  local schedule = tide.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * #loader)

  model:train()
  local bar <close> = tide.progress(args.epochs * #loader, "training")
  for _ = 1, args.epochs do
    for images, labels in loader:batches() do
      local loss = F.cross_entropy(model(images:to(args.device)), labels:to(args.device))
      optimizer:zero_grad()
      loss:backward()
      optimizer:step()
      schedule:step()
      bar:advance({ loss = loss })
    end
  end
end

local function accuracy(model, dataset)
  model:eval()
  local _ <close> = tide.no_grad()
  local correct = 0
  for images, labels in tide.data.DataLoader(dataset, { batch_size = BATCH_SIZE }):batches() do
    correct = correct + model(images:to(args.device)):argmax(2):cpu():eq(labels):sum():item()
  end
  return correct / #dataset
end

-- Under the hub's file names, so that the other scripts can take the folder as --weights and --class-names.
local function save(model, classes)
  tide.save(model:state_dict(), args.folder .. "/model.safetensors")
  local id2label = {}
  for class, name in ipairs(classes) do
    id2label[tostring(class - 1)] = name
  end
  local file <close> = assert(io.open(args.folder .. "/config.json", "w"))
  assert(file:write(json.encode({ id2label = id2label })))
end

tide.manual_seed(args.seed)
local training_set = pictures("train", { crop = "random", random_area = { 0.5, 1 }, mirror = true })
local validation_set = pictures("val", { crop = "center" })
local classes = training_set.classes
if table.concat(classes, "/") ~= table.concat(validation_set.classes, "/") then
  parser:error("train and val must have the same classes")
end

local model = tide.models.resnet18({ weights = args.weights, num_classes = #classes }):to(args.device)
train(model, training_set)
save(model, classes)
print("weights saved in " .. args.folder)
print(("validation accuracy %.4f"):format(accuracy(model, validation_set)))
