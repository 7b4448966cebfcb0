local checks = require("spec.support.checks")
local tide = require("tide")

local models = tide.models

local function count_parameters(model)
  local count = 0
  for _, parameter in ipairs(model:parameters()) do
    count = count + parameter:numel()
  end
  return count
end

describe("ResNet", function()
  local folder, small
  setup(function()
    folder, small = checks.temporary_folder(), models.resnet18({ num_classes = 5, in_channels = 1 })
    tide.save(small:state_dict(), folder.path .. "/model.safetensors")
  end)
  teardown(function() local _ <close> = folder end)

  it("has torchvision's parameters, under its names", function()
    for name, expected in pairs({
      resnet34 = { 21797672, "layer3.5.conv2.weight", "[256, 256, 3, 3]" },
      resnet50 = { 25557032, "layer1.0.downsample.0.weight", "[256, 64, 1, 1]" },
    }) do
      local model = models[name]()
      assert.equal(expected[1], count_parameters(model))
      assert.equal(expected[3], tostring(model:get_parameter(expected[2]).shape))
    end
  end)

  it("scores images of any size, and has a gradient for every parameter", function()
    local logits = small(tide.randn(2, 1, 33, 40))
    assert.equal("[2, 5]", tostring(logits.shape))
    logits[1][1]:backward()
    for name, parameter in small:named_parameters() do
      assert.is_true(parameter.grad:abs():max():item() > 0, name)
    end
  end)

  it("takes its sizes from the weights", function()
    local model = models.resnet18({ weights = folder.path })
    assert.is_true(tide.equal(small.conv1.weight, model.conv1.weight))
    assert.is_true(tide.equal(small.fc.weight, model.fc.weight))
  end)

  it("gets a new classifier for another number of classes", function()
    local model = models.resnet18({ weights = folder.path, num_classes = 2 })
    assert.is_true(tide.equal(small.layer4[2].conv2.weight, model.layer4[2].conv2.weight))
    assert.equal("[2, 512]", tostring(model.fc.weight.shape))
  end)

  it("says what does not fit", function()
    checks.fails(function() models.resnet18({ num_classes = 0 }) end, "resnet18: num_classes is 0")
    checks.fails(function() models.resnet18({ weight = "x" }) end, 'unknown option "weight"', "weights")
    checks.fails(function() models.resnet18({ weights = folder.path, in_channels = 3 }) end, "conv1.weight")
    checks.fails(function() small(tide.ones(2, 3, 8, 8)) end, "takes 1 channel", "in conv1")
    local other = folder.path .. "/other"
    tide.save(tide.ones(2), other)
    checks.fails(function() models.resnet18({ weights = other }) end, "does not hold the state dict of a ResNet")
  end)
end)
