-- Trains a small convolutional network on Fashion-MNIST, as `make demo` packs it with `tide records pack`.
local argparse = require("argparse")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local BATCH_SIZE, PEAK_RATE = 128, 3e-3
local PIXEL_MEAN, PIXEL_STD = 72.9, 90.0 -- of the training images

local function positive_integer(text)
  local number = math.tointeger(tonumber(text))
  return number and number > 0 and number or nil
end

local parser = argparse("train.lua", "Train a convolutional network on Fashion-MNIST.")
parser:argument("folder", "The folder that holds the data sets train and test.")
parser:option("--epochs", "Passes over the training images.", "3", positive_integer)
parser:option("--max-steps", "Stop after this many batches, for a short run.", nil, positive_integer)
parser:option("--device", "Where to train: cpu or cuda.", "cpu")
parser:option("--seed", "The same seed gives the same run.", "1", math.tointeger)
parser:option("--out", "Where the weights go. (default: <folder>/cnn.safetensors)")
local args = parser:parse()

-- Data

local function loader_for(split, shuffle)
  local fields = { { "image", shape = { 1, 28, 28 } }, "label" }
  return tide.data.DataLoader(tide.data.RecordDataset(args.folder .. "/" .. split, fields), BATCH_SIZE, shuffle)
end

local function normalized(images)
  return (images:to(args.device):float() - PIXEL_MEAN) / PIXEL_STD
end

-- The network

local function stage(in_channels, out_channels)
  return nn.Sequential({
    nn.Conv2d(in_channels, out_channels, 3, { padding = 1, bias = false }),
    nn.BatchNorm2d(out_channels),
    nn.ReLU({ inplace = true }),
    nn.MaxPool2d(2),
  })
end

local function network()
  return nn.Sequential({
    stage(1, 32),
    stage(32, 64),
    nn.Flatten(),
    nn.Linear(64 * 7 * 7, 128),
    nn.ReLU(),
    nn.Linear(128, 10),
  })
end

-- Training and testing

local function train(model, loader)
  local steps = math.min(args.epochs * #loader, args.max_steps or math.maxinteger)
  local optimizer = tide.optim.AdamW(model:parameters(), { lr = PEAK_RATE })
  local schedule = tide.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, { total_steps = steps })
  local step = tide.compile(function(images, labels) -- it works uncompiled too, a little slower
    local loss = F.cross_entropy(model(normalized(images)), labels:to(args.device))
    optimizer:zero_grad()
    loss:backward()
    optimizer:step()
    return loss
  end)

  model:train()
  local bar <close> = tide.progress(steps, "training")
  for _ = 1, args.epochs do
    for images, labels in loader:batches() do
      local loss = step(images, labels)
      schedule:step()
      bar:advance({ loss = loss })
      if schedule.last_epoch == steps then
        return
      end
    end
  end
end

local function accuracy(model, loader)
  model:eval()
  local _ <close> = tide.no_grad()
  local correct = 0
  for images, labels in loader:batches() do
    correct = correct + model(normalized(images)):argmax(2):eq(labels:to(args.device)):sum():item()
  end
  return correct / #loader.dataset
end

tide.manual_seed(args.seed)
local training_set, test_set = loader_for("train", true), loader_for("test", false)
local model = network():to(args.device)
train(model, training_set)

local path = args.out or args.folder .. "/cnn.safetensors"
tide.save(model:state_dict(), path)
print("weights saved to " .. path)
print(("test accuracy %.4f"):format(accuracy(model, test_set)))
