---Residual networks for images (He et al., 2015). Their members have torchvision's and timm's names.
local errors = require("tide.errors")
local files = require("tide.files")
local hub = require("tide.models.hub")
local nn = require("tide.nn")
local signature = require("tide.signature")

local STEM_WIDTH = 64

---A convolution that keeps the size, but for its stride. The normalisation after it supplies the bias.
---@param inputs integer
---@param outputs integer
---@param size integer
---@param stride? integer
---@return tide.nn.Module
local function convolution(inputs, outputs, size, stride)
  local conv = nn.Conv2d(inputs, outputs, size, { stride = stride, padding = size // 2, bias = false })
  nn.init.kaiming_normal_(conv.weight, { mode = "fan_out", nonlinearity = "relu" })
  return conv
end

---What fits a block's input to its output, if they differ in shape.
---@param inputs integer
---@param outputs integer
---@param stride integer
---@return tide.nn.Module?
local function projection(inputs, outputs, stride)
  if stride ~= 1 or inputs ~= outputs then
    return nn.Sequential({ convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs) })
  end
end

---@class tide.models.BasicBlock: tide.nn.Module
---@field expansion integer its output channels over its width
local BasicBlock = nn.Module:extend("BasicBlock")
BasicBlock.expansion = 1

---@param inputs integer
---@param width integer
---@param stride integer
function BasicBlock:init(inputs, width, stride)
  self.conv1 = convolution(inputs, width, 3, stride)
  self.bn1 = nn.BatchNorm2d(width)
  self.relu = nn.ReLU({ inplace = true })
  self.conv2 = convolution(width, width, 3)
  self.bn2 = nn.BatchNorm2d(width)
  self.downsample = projection(inputs, width, stride)
end

---@param x tide.Tensor
---@return tide.Tensor
function BasicBlock:forward(x)
  local y = self.relu(self.bn1(self.conv1(x)))
  y = self.bn2(self.conv2(y))
  return self.relu(y:add_(self.downsample and self.downsample(x) or x))
end

---@class tide.models.Bottleneck: tide.nn.Module
local Bottleneck = nn.Module:extend("Bottleneck")
Bottleneck.expansion = 4

---@param inputs integer
---@param width integer
---@param stride integer
function Bottleneck:init(inputs, width, stride)
  local outputs = width * self.expansion
  self.conv1 = convolution(inputs, width, 1)
  self.bn1 = nn.BatchNorm2d(width)
  self.conv2 = convolution(width, width, 3, stride)
  self.bn2 = nn.BatchNorm2d(width)
  self.conv3 = convolution(width, outputs, 1)
  self.bn3 = nn.BatchNorm2d(outputs)
  self.relu = nn.ReLU({ inplace = true })
  self.downsample = projection(inputs, outputs, stride)
end

---@param x tide.Tensor
---@return tide.Tensor
function Bottleneck:forward(x)
  local y = self.relu(self.bn1(self.conv1(x)))
  y = self.relu(self.bn2(self.conv2(y)))
  y = self.bn3(self.conv3(y))
  return self.relu(y:add_(self.downsample and self.downsample(x) or x))
end

---@class tide.models.ResNet: tide.nn.Module
---@overload fun(Block: any, depths: integer[], in_channels: integer, num_classes: integer): tide.models.ResNet
local ResNet = nn.Module:extend("ResNet")

---@param Block any the class of the residual blocks
---@param depths integer[] the number of blocks in each of the four stages
---@param in_channels integer
---@param num_classes integer
function ResNet:init(Block, depths, in_channels, num_classes)
  self.conv1 = convolution(in_channels, STEM_WIDTH, 7, 2)
  self.bn1 = nn.BatchNorm2d(STEM_WIDTH)
  self.relu = nn.ReLU({ inplace = true })
  self.maxpool = nn.MaxPool2d(3, { stride = 2, padding = 1 })
  local channels = STEM_WIDTH
  for stage, depth in ipairs(depths) do
    local blocks, width = {}, STEM_WIDTH << (stage - 1)
    for i = 1, depth do
      blocks[i] = Block(channels, width, stage > 1 and i == 1 and 2 or 1)
      channels = width * Block.expansion
    end
    self["layer" .. stage] = nn.Sequential(blocks)
  end
  self.avgpool = nn.AdaptiveAvgPool2d({ 1, 1 })
  self.fc = nn.Linear(channels, num_classes)
end

---@param images tide.Tensor shape (N, in_channels, H, W)
---@return tide.Tensor logits shape (N, num_classes)
function ResNet:forward(images)
  local x = self.maxpool(self.relu(self.bn1(self.conv1(images))))
  x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
  return self.fc(self.avgpool(x):flatten(2))
end

---@param name string
---@param source string
---@return table<string, tide.Tensor>
local function read_weights(name, source)
  local state = files.load(hub.resolve(source, "model.safetensors"))
  errors.check(type(state) == "table" and state["conv1.weight"] and state["fc.weight"],
    "%s: %s does not hold the state dict of a ResNet\n  it has no conv1.weight or no fc.weight", name, source)
  return state
end

---@param name string
---@param Block any the class of the residual blocks
---@param depths integer[]
---@return fun(options?: {weights?: string, num_classes?: integer, in_channels?: integer}): tide.models.ResNet
local function variant(name, Block, depths)
  local parse = signature(name, {
    "*", { "weights", "string", optional = true },
    { "num_classes", "integer", optional = true }, { "in_channels", "integer", optional = true },
  })
  return function(...)
    local args = parse(...)
    local state = args.weights and read_weights(name, args.weights)
    local saved_classes = state and state["fc.weight"]:size(1)
    local num_classes = args.num_classes or saved_classes or 1000
    local in_channels = args.in_channels or state and state["conv1.weight"]:size(2) or 3
    errors.check(num_classes >= 1, "%s: num_classes is %d, but must be at least 1", name, num_classes)
    errors.check(in_channels >= 1, "%s: in_channels is %d, but must be at least 1", name, in_channels)

    local model = ResNet(Block, depths, in_channels, num_classes)
    if state then
      if num_classes ~= saved_classes then
        state["fc.weight"], state["fc.bias"] = model.fc.weight, model.fc.bias
      end
      model:load_state_dict(state)
    end
    return model
  end
end

return {
  ---A ResNet of 18 layers, with torchvision's parameter names.
  resnet18 = variant("resnet18", BasicBlock, { 2, 2, 2, 2 }),
  ---A ResNet of 34 layers, with torchvision's parameter names.
  resnet34 = variant("resnet34", BasicBlock, { 3, 4, 6, 3 }),
  ---A ResNet of 50 layers, with torchvision's parameter names.
  resnet50 = variant("resnet50", Bottleneck, { 3, 4, 6, 3 }),
}
