-- Trains a small convolutional network on the records that pack.lua makes.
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
parser:argument("folder", "The folder that pack.lua filled.")
parser:option("--epochs", "Passes over the training images.", "3", positive_integer)
parser:option("--max-steps", "Stop after this many batches, for a short run.", nil, positive_integer)
parser:option("--seed", "The same seed gives the same run.", "1", math.tointeger)
parser:option("--out", "Where the weights go. (default: <folder>/cnn.safetensors)")
local args = parser:parse()

-- Data

local decode_images = nn.OFRecordRawDecoder("image", { 1, 28, 28 }, "uint8")
local decode_labels = nn.OFRecordRawDecoder("label", {}, "int64")

local function next_batch(reader)
  local records = reader()
  return (decode_images(records):float() - PIXEL_MEAN) / PIXEL_STD, decode_labels(records)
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

local function train(model, reader)
  local steps = math.ceil(args.epochs * reader:count_records() / BATCH_SIZE)
  steps = math.min(steps, args.max_steps or steps)
  local optimizer = tide.optim.AdamW(model:parameters(), { lr = PEAK_RATE })
  local schedule = tide.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, { total_steps = steps })

  model:train()
  local bar <close> = tide.progress(steps, "training")
  for _ = 1, steps do
    local images, labels = next_batch(reader)
    local loss = F.cross_entropy(model(images), labels)
    optimizer:zero_grad()
    loss:backward()
    optimizer:step()
    schedule:step()
    bar:advance({ loss = loss })
  end
end

local function accuracy(model, reader)
  model:eval()
  local _ <close> = tide.no_grad()
  local total, correct = reader:count_records(), 0
  for seen = 0, total - 1, BATCH_SIZE do
    local images, labels = next_batch(reader)
    local is_right = model(images):argmax(2):eq(labels)
    local unseen = math.min(BATCH_SIZE, total - seen) -- the last batch wraps round to the first images
    correct = correct + is_right[{ { 1, unseen } }]:sum():item()
  end
  return correct / total
end

tide.manual_seed(args.seed)
local training_set = nn.OFRecordReader(args.folder .. "/train", {
  batch_size = BATCH_SIZE,
  random_shuffle = true,
  shuffle_after_epoch = true,
})
local test_set = nn.OFRecordReader(args.folder .. "/test", { batch_size = BATCH_SIZE })
local model = network()
train(model, training_set)

local path = args.out or args.folder .. "/cnn.safetensors"
tide.save(model:state_dict(), path)
print("weights saved to " .. path)
print(("test accuracy %.4f"):format(accuracy(model, test_set)))
