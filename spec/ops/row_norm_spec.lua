local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")
local wave = require("spec.support.waves").tensor

local F = tide.nn.functional

local STANDARD = { -1.3416, -0.4472, 0.4472, 1.3416 } -- of four evenly spaced values

describe("layer_norm", function()
  it("keeps its accuracy far from zero", function()
    checks.near(STANDARD, F.layer_norm(tide.arange(10000.0, 10004), { 4 }), 1e-4)
  end)

  it("has its composite's gradients on enough rows for two threads", function()
    local inputs = { wave({ 700, 100 }, 0), wave({ 100 }, 1), wave({ 100 }, 2) }
    local function gradients(use_reference)
      local _ <close> = core.open_mode("use_reference", use_reference)
      for _, x in ipairs(inputs) do
        x.requires_grad = true
      end
      return tide.autograd.grad(F.layer_norm(inputs[1], { 100 }, inputs[2], inputs[3]), inputs, wave({ 700, 100 }, 3))
    end
    local expected = gradients(true)
    for i, actual in ipairs(gradients(false)) do
      checks.near(0, (actual - expected[i]):abs():max(), 1e-3)
    end
  end)

  it("names the shape that does not fit", function()
    checks.fails(function() F.layer_norm(tide.ones(2, 3), { 2 }) end, "normalized_shape [2]", "f32[2, 3]")
    checks.fails(function() F.layer_norm(tide.ones(2, 3), { 3 }, tide.ones(1)) end, "weight f32[1]", "[3]")
  end)
end)

describe("rms_norm", function()
  it("scales without centring", function()
    checks.near({ 0.2, 2.8 }, F.rms_norm(tide.tensor({ 1.0, 7.0 }), { 2 }, tide.tensor({ 1.0, 2.0 })))
  end)
end)

describe("group_norm", function()
  it("scales and shifts each channel of a large map", function()
    local x = tide.tensor({ 0.0, 2, 10, 6 }):view(1, 4, 1):expand(1, 4, 40)
    local y = F.group_norm(x, 2, tide.tensor({ 1.0, 2, 3, 4 }), tide.tensor({ 0.0, 0, 0, 10 }), 0)
    checks.near({ -1, 2, 3, 6 }, y:select(3, 40):view(4):tolist())
  end)

  it("standardises each group, then shifts each channel", function()
    local x = tide.tensor({ 1.0, 2, 3, 4, 10, 20, 30, 40 }):view(1, 4, 2)
    local y = F.group_norm(x, 2, nil, tide.tensor({ 0.0, 0, 0, 10 }))
    checks.near({ STANDARD, { -1.3416, -0.4472, 10.4472, 11.3416 } }, y:view(2, 4), 1e-4)
    checks.fails(function() F.group_norm(x, 3) end, "4 channels", "3 equal groups")
  end)

  it("gives the same after a convolution, whose channels come last", function()
    local x = F.conv2d(wave({ 2, 3, 4, 4 }, 0), wave({ 4, 3, 1, 1 }, 1))
    local by_group, by_instance = F.group_norm(x, 4), F.instance_norm(x)
    checks.near(F.layer_norm(x, { 4, 4 }), by_group)
    checks.near(by_group, by_instance)
  end)
end)

describe("instance_norm", function()
  it("moves the running statistics towards the mean of the samples' own", function()
    local mean, variance = tide.zeros(1), tide.ones(1)
    local y = F.instance_norm(tide.tensor({ { { 1.0, 2, 3, 4 } }, { { 2, 4, 6, 8 } } }), mean, variance)
    checks.near({ STANDARD, STANDARD }, y:squeeze(2), 1e-4)
    checks.near({ 0.375 }, mean)
    checks.near({ 0.9 + 0.1 * 25 / 6 }, variance)
  end)

  it("refuses one value per channel", function()
    checks.fails(function() F.instance_norm(tide.ones(4, 2, 1)) end, "f32[4, 2, 1]", "more than one")
  end)
end)
