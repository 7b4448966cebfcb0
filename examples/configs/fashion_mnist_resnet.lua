-- A residual network of eight layers on Fashion-MNIST, with mirrored images and smoothed labels.
--   tide train examples/configs/fashion_mnist_resnet.lua
local tide = require("tide")
local nn = tide.nn

local PIXEL_MEAN, PIXEL_STD = 72.9, 90.0 -- of the training images

local function convolution(in_channels, out_channels)
  return nn.Conv2d(in_channels, out_channels, 3, { padding = 1, bias = false })
end

local function activation(channels)
  return nn.Sequential({ nn.BatchNorm2d(channels), nn.ReLU({ inplace = true }) })
end

local Residual = nn.Module:extend("Residual")

function Residual:init(width)
  self.branch = nn.Sequential({
    convolution(width, width), activation(width), convolution(width, width), activation(width),
  })
end

function Residual:forward(x)
  return x + self.branch(x)
end

local function resnet(options, data)
  local width = options.width
  return nn.Sequential({
    convolution(1, width), nn.MaxPool2d(2), activation(width), Residual(width),
    convolution(width, 2 * width), activation(2 * width), nn.MaxPool2d(2), Residual(2 * width),
    convolution(2 * width, 4 * width), activation(4 * width), nn.MaxPool2d(3, { stride = 2 }),
    nn.Flatten(), nn.Dropout(options.dropout), nn.Linear(4 * width * 3 * 3, #data.classes),
  })
end

local function transform(images, _, is_training)
  if is_training then
    local is_mirrored = tide.rand(#images, 1, 1, 1, { device = images.device }):lt(0.5)
    images = tide.where(is_mirrored, images:flip({ 4 }), images)
  end
  return (images:float() - PIXEL_MEAN) / PIXEL_STD
end

return {
  extends = "fashion_mnist.lua",
  epochs = 12,
  checkpoint_every = 500,
  transform = transform,
  model = { type = resnet, width = 32, dropout = 0.3 },
  loss = { label_smoothing = 0.1 },
  optimizer = { lr = 4e-3, weight_decay = 0.1 },
  schedule = { pct_start = 0.2 },
}
