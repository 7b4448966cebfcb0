-- A small convolutional network on Fashion-MNIST, from the files of Debian's dataset-fashion-mnist.
--   tide train examples/configs/fashion_mnist.lua epochs=5 optimizer.lr=1e-3
local nn = require("tide").nn

local FILES = os.getenv("FASHION_MNIST") or "/usr/share/datasets/fashion-mnist"
local PIXEL_MEAN, PIXEL_STD = 72.9, 90.0 -- of the training images

local function stage(in_channels, out_channels)
  return nn.Sequential({
    nn.Conv2d(in_channels, out_channels, 3, { padding = 1, bias = false }),
    nn.BatchNorm2d(out_channels),
    nn.ReLU({ inplace = true }),
    nn.MaxPool2d(2),
  })
end

local function network(options, data)
  return nn.Sequential({
    stage(1, options.width),
    stage(options.width, 2 * options.width),
    nn.Flatten(),
    nn.Linear(2 * options.width * 7 * 7, options.hidden),
    nn.ReLU(),
    nn.Linear(options.hidden, #data.classes),
  })
end

return {
  seed = 1,
  epochs = 3,
  max_steps = false, -- a number cuts the run short
  batch_size = 128,
  checkpoint_every = 100,

  data = {
    type = "IDX",
    train = FILES .. "/train-images-idx3-ubyte.gz",
    validation = FILES .. "/t10k-images-idx3-ubyte.gz",
    classes = { "T-shirt", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot" },
    image = { size = 28, color_space = "GRAY", dtype = "uint8" }, -- how `tide predict` reads a picture
  },
  transform = function(images) return (images:float() - PIXEL_MEAN) / PIXEL_STD end,

  model = { type = network, width = 32, hidden = 128 },
  loss = "cross_entropy",
  optimizer = { type = "AdamW", lr = 3e-3, weight_decay = 0.01 },
  schedule = "OneCycleLR",
  monitor = "val_accuracy",
}
