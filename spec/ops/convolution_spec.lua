local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")

local F = tide.nn.functional
local CHANNELS_LAST = { memory_format = "channels_last" }

-- Small whole numbers, whose products and sums are exact in any order.
local function whole(shape)
  return tide.randint(-2, 3, shape):to("float32"):requires_grad_()
end

-- conv2d from slices, products and sums: one shifted window of a padded copy for each tap.
local function by_definition(x, weight, bias, options)
  local stride, padding, dilation = options.stride or 1, options.padding or 0, options.dilation or 1
  local batch, channels, height, width = table.unpack(x.shape)
  local outputs, per_group, kernel_height, kernel_width = table.unpack(weight.shape)
  local padded = tide.zeros(batch, channels, height + 2 * padding, width + 2 * padding)
  padded[{ {}, {}, { padding + 1, padding + height }, { padding + 1, padding + width } }] = x

  local function window(tap, taps)
    return { 1 + (tap - 1) * dilation, -1 - (taps - tap) * dilation, stride }
  end

  local y = bias:view(-1, 1, 1)
  for i = 1, kernel_height do
    for j = 1, kernel_width do
      local pixels = padded[{ "...", window(i, kernel_height), window(j, kernel_width) }]
      local taps = weight[{ "...", i, j }]:reshape(channels // per_group, -1, per_group, 1, 1)
      y = y + (pixels:unflatten(2, { -1, 1, per_group }) * taps):sum(4):flatten(2, 3)
    end
  end
  assert.equal(outputs, y:size(2))
  return y
end

local function check(input_shape, weight_shape, options)
  local operands = { whole(input_shape), whole(weight_shape), whole({ weight_shape[1] }) }
  local expected = by_definition(operands[1], operands[2], operands[3], options)
  local upstream = { grad_outputs = { whole(expected.shape):detach() } }
  local gradients = tide.autograd.grad({ expected }, operands, upstream)
  local case = ("%s with %s"):format(operands[1].shape, operands[2].shape)

  for _, isa in ipairs({ "baseline", "avx2", "avx512" }) do
    if pcall(core.set_isa, isa) then
      local actual = F.conv2d(operands[1], operands[2], operands[3], options)
      assert.is_true(tide.equal(expected, actual), case)
      for i, gradient in ipairs(tide.autograd.grad({ actual }, operands, upstream)) do
        assert.is_true(tide.equal(gradients[i], gradient), ("gradient %d of %s"):format(i, case))
      end
    end
  end
end

describe("convolution", function()
  local signal, kernel = tide.tensor({ { 1.0, 2, 3, 4 } }), tide.tensor({ { { 1.0, 10 } } })

  before_each(function() tide.manual_seed(1) end)
  checks.with_settings_restored()

  it("slides the kernel without flipping it", function()
    assert.same({ { 21, 32, 43 } }, F.conv1d(signal, kernel):tolist())
    assert.same({ { 10, 32, 4 } }, F.conv1d(signal, kernel, { stride = 2, padding = 1 }):tolist())
    assert.same({ { 31, 42 } }, F.conv1d(signal, kernel, { dilation = 2, padding = "valid" }):tolist())
  end)

  it("puts the odd element of 'same' padding at the end", function()
    assert.same({ { 21, 32, 43, 4 } }, F.conv1d(signal, kernel, { padding = "same" }):tolist())
  end)

  it("counts the taps that reach each voxel", function()
    local y = F.conv3d(tide.ones(1, 3, 3, 3), tide.ones(1, 1, 3, 3, 3), { padding = 1 })
    local face = { { 8, 12, 8 }, { 12, 18, 12 }, { 8, 12, 8 } }
    local middle = { { 12, 18, 12 }, { 18, 27, 18 }, { 12, 18, 12 } }
    assert.same({ { face, middle, face } }, y:tolist())
  end)

  it("spreads each element over the kernel when transposed", function()
    assert.same({ { 1, 12, 23, 34, 40 } }, F.conv_transpose1d(signal, kernel):tolist())
    local y = F.conv_transpose1d(signal, kernel, tide.ones(1), { stride = 3, padding = 1, output_padding = 2 })
    assert.same({ { 11, 1, 3, 21, 1, 4, 31, 1, 5, 41, 1 } }, y:tolist())
  end)

  it("matches its definition, with its gradients, for every stride, padding and dilation", function()
    for stride = 1, 4 do
      for dilation = 1, 3 do
        for _, padding in ipairs({ 0, 1, 2, 8 }) do
          check({ 2, 2, 7, 10 }, { 3, 2, 3, 4 }, { stride = stride, dilation = dilation, padding = padding })
        end
      end
    end
    check({ 1, 2, 1, 2 }, { 3, 2, 5, 5 }, { padding = 3 })
  end)

  it("matches it for channel counts on either side of a vector, a panel and a block", function()
    for _, channels in ipairs({ { 1, 32 }, { 3, 17 }, { 70, 1 }, { 33, 65 }, { 64, 275 }, { 275, 64 } }) do
      check({ 2, channels[1], 4, 5 }, { channels[2], channels[1], 3, 3 }, { padding = 1 })
      check({ 2, channels[1], 4, 5 }, { channels[2], channels[1], 1, 1 }, { stride = 2 })
    end
  end)

  it("matches it for a wide 1x1 kernel, at any stride and padding", function()
    for _, options in ipairs({ {}, { stride = 2 }, { stride = 4 }, { padding = 1 } }) do
      check({ 2, 65, 4, 5 }, { 130, 65, 1, 1 }, options)
    end
    check({ 3, 275, 1, 1 }, { 64, 275, 1, 1 }, { stride = 2 })
  end)

  it("matches it where many channels make a few", function()
    for _, channels in ipairs({ { 16, 1 }, { 48, 3 }, { 3, 48 }, { 32, 7 }, { 480, 5 } }) do
      check({ 2, channels[1], 5, 9 }, { channels[2], channels[1], 3, 3 }, { padding = 1 })
      check({ 1, channels[1], 5, 9 }, { channels[2], channels[1], 1, 2 }, { stride = 2, padding = 2 })
    end
  end)

  it("reads a channels-last weight", function()
    local x, weight = whole({ 1, 20, 5, 5 }), whole({ 35, 20, 3, 2 })
    local y, upstream = F.conv2d(x, weight:contiguous(CHANNELS_LAST)), { grad_outputs = { whole({ 1, 35, 3, 4 }) } }
    local expected = by_definition(x, weight, tide.zeros(35), {})
    assert.is_true(tide.equal(expected, y))
    assert.is_true(tide.equal(tide.autograd.grad(expected, x, upstream)[1], tide.autograd.grad(y, x, upstream)[1]))
  end)

  it("matches it in groups, down to one channel each", function()
    for _, case in ipairs({ { 2, 9, 17 }, { 5, 1, 2 }, { 4, 3, 1 }, { 3, 1, 1 }, { 16, 1, 1 }, { 275, 1, 1 } }) do
      local groups, inputs, outputs = table.unpack(case)
      check({ 2, groups * inputs, 6, 5 }, { groups * outputs, inputs, 3, 3 }, { groups = groups, padding = 1 })
    end
  end)

  it("matches it with a depth multiplier, or its reverse", function()
    for _, times in ipairs({ 2, 3, 8 }) do
      check({ 2, 5, 7, 15 }, { 5 * times, 1, 3, 3 }, { padding = 1, groups = 5 })
      check({ 2, 5 * times, 7, 6 }, { 5, times, 3, 2 }, { stride = 2, groups = 5 })
    end
  end)

  it("matches it with far fewer outputs than inputs", function()
    check({ 2, 35, 9, 8 }, { 3, 35, 3, 2 }, { padding = 2, stride = 2 })
    check({ 3, 40, 11, 10 }, { 4, 20, 2, 3 }, { padding = 1, stride = 3, dilation = 2, groups = 2 })
  end)

  it("matches it in groups that share a vector", function()
    check({ 2, 6, 6, 5 }, { 6, 2, 3, 3 }, { padding = 1, groups = 3 })
    check({ 2, 84, 9, 7 }, { 84, 4, 3, 2 }, { padding = 2, stride = 2, groups = 21 })
    check({ 1, 40, 5, 19 }, { 40, 8, 1, 1 }, { groups = 5 })
    check({ 1, 8, 1, 1 }, { 8, 4, 1, 1 }, { groups = 2 })
    check({ 1, 16, 14, 13 }, { 16, 8, 7, 7 }, { padding = 1, dilation = 2, groups = 2 })
    check({ 4, 64, 24, 24 }, { 64, 4, 3, 3 }, { groups = 16 })
    local x = tide.ones(1, 16, 3, 3)
    x[{ 1, 6 }] = math.huge
    local sums = F.conv2d(x, tide.ones(16, 4, 3, 3), { groups = 4 }):view(4, 4):select(2, 1)
    assert.same({ 36, math.huge, 36, 36 }, sums:tolist())
  end)

  it("matches it for one channel to a group and long rows", function()
    for side = 3, 7 do
      check({ 2, 32, 8, 19 }, { 32, 1, side, side }, { padding = side // 2, groups = 32 })
      check({ 1, 21, 8, 19 }, { 21, 1, side, side }, { padding = side // 2, groups = 21 })
    end
    check({ 1, 80, 9, 20 }, { 80, 1, 2, 5 }, { padding = 1, dilation = 2, groups = 80 })
    check({ 1, 16, 9, 40 }, { 16, 1, 3, 3 }, { stride = 2, dilation = 2, groups = 16 })
    check({ 1, 16, 9, 40 }, { 16, 1, 5, 5 }, { stride = 2, groups = 16 })
  end)

  it("matches it however the work is shared", function()
    for _, count in ipairs({ 1, 2, 6 }) do
      tide.set_num_threads(count)
      check({ 3, 8, 33, 31 }, { 24, 8, 3, 3 }, { padding = 1 })
      check({ 2, 4, 67, 65 }, { 5, 4, 3, 3 }, { padding = 1 })
      check({ 1, 140, 4, 3 }, { 200, 140, 3, 3 }, { padding = 1 })
      check({ 2, 140, 7, 8 }, { 200, 140, 1, 1 }, {})
      check({ 3, 24, 20, 21 }, { 24, 8, 3, 3 }, { padding = 1, groups = 3 })
    end
  end)

  it("gives the bias where there are no channels, and zero gradients for an empty batch", function()
    assert.same({ { 1, 1 } }, F.conv1d(tide.ones(0, 3), tide.ones(1, 0, 2), tide.ones(1)):tolist())
    local weight = whole({ 1, 1, 2 })
    F.conv1d(tide.ones(0, 1, 3), weight):sum():backward()
    assert.same({ { { 0, 0 } } }, weight.grad:tolist())
  end)

  it("needs no memory for padding", function()
    assert.same({ { 0, 21, 0 } }, F.conv1d(signal, kernel, { stride = 1 << 30, padding = 1 << 30 }):tolist())
  end)

  it("looks row-major unless an argument is channels-last", function()
    local x, weight = whole({ 2, 3, 4, 4 }), whole({ 5, 3, 2, 2 })
    local expected = by_definition(x, weight, tide.zeros(5), {}):reshape(2, 45)
    assert.is_true(tide.equal(expected, F.conv2d(x, weight):view(2, -1)))
    assert.is_true(tide.equal(expected[1], F.conv2d(x[1], weight):view(-1)))
    assert.is_true(F.conv2d(F.conv2d(x, weight), whole({ 2, 5, 2, 2 })):is_contiguous())
    assert.is_true(F.conv2d(x:contiguous(CHANNELS_LAST), weight):is_contiguous(CHANNELS_LAST))
    assert.is_true(F.conv2d(x, weight:contiguous(CHANNELS_LAST)):is_contiguous(CHANNELS_LAST))
  end)

  it("gives each argument a gradient in its own layout", function()
    for _, format in ipairs({ CHANNELS_LAST, { memory_format = "contiguous_format" } }) do
      for _, which in ipairs({ 1, 2 }) do
        local operands = { tide.ones(2, 3, 4, 4), tide.ones(5, 3, 2, 2) }
        operands[which] = operands[which]:contiguous(format):requires_grad_()
        F.conv2d(operands[1], operands[2]):sum():backward()
        assert.is_true(operands[which].grad:is_contiguous(format))
      end
    end
  end)

  it("says what does not fit", function()
    local x, weight = tide.ones(1, 3, 4, 5), tide.ones(2, 3, 3, 3)
    checks.fails(function() F.conv2d(x:permute(1, 3, 4, 2), weight) end,
      "conv2d: cannot apply the weight f32[2, 3, 3, 3] to f32[1, 4, 5, 3]",
      "takes 3 channels but the input has 4", "hint")
    checks.fails(function() F.conv2d(x, weight, { dilation = 2 }) end, "spans 5 positions, but dim 3 has 4")
    checks.fails(function() F.conv2d(x, weight, tide.ones(3)) end, "the bias f32[3]", "must be f32[2]")
    checks.fails(function() F.conv2d(x, weight:to("float64")) end, "dtypes must be equal")
    checks.fails(function() F.conv3d(x, weight) end, "need 5 dims")
    checks.fails(function() F.conv2d(x, weight, { groups = 3 }) end, "multiple of groups, 3")
    checks.fails(function() F.conv2d(x, tide.ones(2, 3, 0, 1)) end, "must be positive, not 0")
    checks.fails(function() F.conv2d(x, weight, { padding = "same", stride = 2 }) end, "stride of 1, not 2")
    checks.fails(function() F.conv_transpose1d(signal, kernel, { output_padding = 1 }) end, "in 0..0")
    checks.fails(function() F.conv_transpose1d(signal, kernel, { padding = 3 }) end, "would have size -1")
  end)

  it("refuses settings that are out of range", function()
    for _, name in ipairs({ "stride", "padding", "dilation", "groups" }) do
      for _, value in ipairs({ name == "padding" and -1 or 0, math.mininteger, math.maxinteger }) do
        local options = { [name] = value }
        checks.fails(function() F.conv1d(signal, kernel, options) end, name .. " must be in", tostring(value))
      end
    end
    local endless = tide.ones(0, 1, 1 << 50)
    checks.fails(function() F.conv_transpose1d(endless, kernel, { stride = 1 << 30 }) end, "overflow")
  end)
end)
