local checks = require("spec.support.checks")
local tide = require("tide")
local nn = tide.nn

local row = tide.tensor({ { { 1.0, 2, 3 } } })

local function with_ones(layer)
  nn.init.ones_(layer.weight)
  return layer
end

describe("a convolution's padding_mode", function()
  it("decides what lies beyond the edge", function()
    for mode, sums in pairs({ reflect = { 5, 6, 7 }, replicate = { 4, 6, 8 }, circular = { 6, 6, 6 } }) do
      checks.near({ { sums } }, with_ones(nn.Conv1d(1, 1, 3, { padding = 1, padding_mode = mode, bias = false }))(row))
    end
  end)

  it('puts the odd element of "same" at the end', function()
    local conv = nn.Conv1d(1, 1, 2, { padding = "same", padding_mode = "circular", bias = false })
    checks.near({ { { 3, 5, 4 } } }, with_ones(conv)(row))
  end)
end)

describe("ConvTranspose", function()
  it("has its input channels first, and a bias for each output", function()
    local layer = nn.ConvTranspose2d(4, 6, 3, { groups = 2, stride = 2, dilation = 2 })
    assert.same({ { 4, 3, 3, 3 }, { 6 } }, { layer.weight.shape, layer.bias.shape })
    assert.equal("ConvTranspose2d(4, 6, kernel_size=(3, 3), stride=(2, 2), dilation=(2, 2), groups=2)", tostring(layer))
  end)

  it("reaches an output_size that the stride leaves open", function()
    local layer = with_ones(nn.ConvTranspose1d(1, 1, 3, 2, 1, { bias = false }))
    checks.near({ { { 1, 3, 2, 5, 3 } } }, layer(row))
    for _, size in ipairs({ { 6 }, { 1, 1, 6 }, { output_size = { 6 } } }) do
      checks.near({ { { 1, 3, 2, 5, 3, 3 } } }, layer(row, size))
    end
    checks.fails(function() layer(row, { 7 }) end, "cannot have size 7", "5..6")
    checks.fails(function() layer(row, { 1, 6 }) end, "must list 1 or 3 sizes")
  end)
end)

describe("the spatial layers", function()
  it("pad every side by one number", function()
    checks.near({ { { 2, 1, 2, 3, 2 } } }, nn.ReflectionPad1d(1)(row))
    checks.near({ { { 1, 2, 3, 9 } } }, nn.ConstantPad1d({ 0, 1 }, 9)(row))
    assert.same({ 1, 3, 5 }, nn.ZeroPad2d(1)(row).shape)
    checks.fails(function() nn.ZeroPad2d({ 1, 2 }) end, "a list of 4")
  end)

  it("upsample to a size or by a factor", function()
    checks.near({ { { 1, 1, 2, 2, 3, 3 } } }, nn.Upsample({ scale_factor = 2 })(row))
    checks.near({ { { { 1, 1.5, 2, 2.5, 3 } } } }, nn.UpsamplingBilinear2d({ 1, 5 })(row:unsqueeze(1)))
    assert.equal("Upsample(scale_factor=2.0, mode='nearest')", tostring(nn.Upsample({ scale_factor = 2 })))
  end)

  it("undo each other in a Sequential", function()
    local image = tide.rand(2, 3, 4, 6)
    checks.near(image, nn.Sequential({ nn.PixelUnshuffle(2), nn.PixelShuffle(2) })(image))
    checks.near(image, nn.Sequential({ nn.Unfold(2, { stride = 2 }), nn.Fold({ 4, 6 }, 2, { stride = 2 }) })(image))
    local pools = nn.Sequential({ nn.MaxPool1d(3, { return_indices = true }), nn.MaxUnpool1d(3) })
    checks.near({ { { 0, 0, 3 } } }, pools(row))
  end)
end)
