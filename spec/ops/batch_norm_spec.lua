local checks = require("spec.support.checks")
local core = require("tide.core")
local layouts = require("spec.support.layouts")
local tide = require("tide")

local F = tide.nn.functional
local fails, near = checks.fails, checks.near

local LAYOUTS = { "contiguous", "channels_last" }

local function column(values)
  return tide.tensor(values):float():unsqueeze(2)
end

local function train(x, weight, bias)
  return F.batch_norm(x, nil, nil, weight, bias, true)
end

local function largest_error(expected, actual)
  return (expected - actual):abs():max():item()
end

-- The definition, in float64 and in plain ops, for an input of three dims.
local function by_definition(x)
  local centred = x:double() - x:double():mean({ 1, 3 }, true)
  return centred / (centred:square():mean({ 1, 3 }, true) + 1e-5):sqrt()
end

-- The result of a training step and its three gradients.
local function step(x, grad, weight, bias)
  local inputs = { x:detach():requires_grad_(), weight:detach():requires_grad_(), bias:detach():requires_grad_() }
  local y = train(table.unpack(inputs))
  return { y:detach(), table.unpack(tide.autograd.grad(y, inputs, grad)) }
end

describe("batch_norm", function()
  before_each(function() tide.manual_seed(1) end)

  it("normalises by the biased variance, and tracks the unbiased one", function()
    local mean, variance = tide.zeros({ 1 }), tide.ones({ 1 })
    local y = F.batch_norm(column({ 1, 2, 3, 4 }), mean, variance, { training = true })
    near({ -1.34164, -0.44721, 0.44721, 1.34164 }, y:flatten(), 1e-4)
    near({ 0.25 }, mean)
    near({ 1.06667 }, variance)
  end)

  it("uses the running statistics, and leaves them alone, when not training", function()
    local mean, variance = tide.tensor({ 1.0, -1 }), tide.tensor({ 4.0, 0.25 })
    local weight, bias = tide.tensor({ 2.0, 3 }), tide.tensor({ 10.0, 20 })
    near({ { 14, 26 } }, F.batch_norm(tide.tensor({ { 5.0, 0 } }), mean, variance, weight, bias, { eps = 0 }))
    assert.same({ { 1, -1 }, { 4, 0.25 } }, { mean:tolist(), variance:tolist() })
  end)

  it("has a gradient that later training and infinite inputs cannot spoil, when not training", function()
    local mean, variance = tide.zeros({ 1 }), tide.full({ 1 }, 4.0)
    local x = column({ 1, math.huge }):requires_grad_()
    local y = F.batch_norm(x, mean, variance, { eps = 0 })
    F.batch_norm(column({ 0, 100 }), mean, variance, { training = true })
    y:sum():backward()
    near({ { 0.5 }, { 0.5 } }, x.grad)
  end)

  it("keeps the statistics of a 16-bit input in float32", function()
    local mean, variance = tide.zeros({ 1 }), tide.ones({ 1 })
    local x = column({ 256, 258, 260, 264 }):to("bfloat16")
    assert.equal("bfloat16", F.batch_norm(x, mean, variance, { training = true, momentum = 1 }).dtype)
    near({ 259.5 }, mean)
    near({ 35 / 3 }, variance)
  end)

  it("passes an empty batch through, with zero gradients and the statistics unchanged", function()
    for _, shape in ipairs({ { 0, 2, 3 }, { 3, 2, 0 }, { 0, 2 } }) do
      local mean, variance = tide.zeros({ 2 }), tide.ones({ 2 })
      local weight = tide.ones({ 2 }, { requires_grad = true })
      local y = F.batch_norm(tide.zeros(shape), mean, variance, weight, nil, true)
      y:sum():backward()
      assert.equal(tide.zeros(shape).shape, y.shape)
      assert.same({ { 0, 0 }, { 1, 1 }, { 0, 0 } }, { mean:tolist(), variance:tolist(), weight.grad:tolist() })
    end
  end)

  it("gives a result too large for the caches the same values as a small one", function()
    local mean, variance = tide.tensor({ 1.0, -2.0 }), tide.tensor({ 4.0, 0.25 })
    for _, layout in ipairs({ "contiguous_format", "channels_last" }) do
      for _, width in ipairs({ 1024, 1025 }) do
        local x <close> = tide.rand(2, 2, 1027, width):contiguous({ memory_format = layout })
        local y <close> = F.batch_norm(x, mean, variance)
        for sample = 1, 2 do
          assert.is_true(tide.equal(F.batch_norm(x:narrow(1, sample, 1), mean, variance), y:narrow(1, sample, 1)))
        end
      end
    end
  end)

  it("keeps a NaN inside its channel", function()
    near({ { 0 / 0, -1 }, { 0 / 0, 1 } }, train(tide.tensor({ { 0 / 0, 0 }, { 1, 10 } })))
  end)

  describe("stays exact", function()
    it("for a few values far from zero", function()
      near({ -1.3416, -0.4472, 0.4472, 1.3416 }, train(column({ 10000, 10001, 10002, 10003 })):flatten(), 1e-4)
      near({ -1.06904, -0.26726, 1.33630 }, train(column({ 1e6, 1e6 + 1, 1e6 + 3 })):flatten(), 1e-4)
    end)

    for _, layout in ipairs(LAYOUTS) do
      it("for many values far from zero, when " .. layout, function()
        local x = layouts[layout](tide.randn({ 2, 3, 200000 }) + 30000)
        assert.near(0, largest_error(by_definition(x), train(x)), 1e-5)
      end)

      it("for a constant channel, when " .. layout, function()
        assert.equal(0, train(layouts[layout](tide.full({ 3, 2, 999 }, 12345.678))):abs():max():item())
      end)

      it("wherever an outlier is, when " .. layout, function()
        -- Channel c has its outlier c - 1 sixteenths of the way along.
        local x = tide.randn({ 1, 16, 32000 })
        for channel = 1, 16 do
          x[1][channel][(channel - 1) * 2000 + 1] = 1e6
        end
        local mean, variance = tide.zeros({ 16 }), tide.zeros({ 16 })
        F.batch_norm(layouts[layout](x), mean, variance, { training = true, momentum = 1 })
        assert.near(0, largest_error(1, variance / x:double():var({ 1, 3 })), 2e-5)
        assert.near(0, largest_error(x:double():mean({ 1, 3 }), mean), 1e-2)
      end)
    end
  end)

  -- Few long channels, many short ones, rows wider than a tile, and a last row that is cut short.
  for _, shape in ipairs({ { 2, 3, 40001 }, { 70, 33, 49 }, { 3, 1100, 50 }, { 301, 70, 9 }, { 33333, 3 } }) do
    for _, layout in ipairs(LAYOUTS) do
      describe(("on [%s], %s,"):format(table.concat(shape, ", "), layout), function()
        local arguments
        before_each(function()
          local x = layouts[layout](tide.randn(shape) * 2 + 5)
          arguments = { x, tide.randn(shape), tide.randn({ shape[2] }), tide.randn({ shape[2] }) }
        end)

        it("agrees with its composite, in the input's layout", function()
          local actual = step(table.unpack(arguments))
          assert.same({ arguments[1]:stride(2), arguments[1]:stride(2) }, { actual[1]:stride(2), actual[2]:stride(2) })
          local _ <close> = core.open_mode("use_reference", true)
          for i, expected in ipairs(step(table.unpack(arguments))) do
            assert.near(0, largest_error(expected, actual[i]) / expected:abs():max():item(), 1e-4)
          end
        end)

        it("gives the same bits with any number of threads", function()
          local threads = tide.get_num_threads()
          finally(function() tide.set_num_threads(threads) end)
          tide.set_num_threads(1)
          local alone = step(table.unpack(arguments))
          tide.set_num_threads(2)
          for i, shared in ipairs(step(table.unpack(arguments))) do
            assert.equal(0, largest_error(alone[i], shared))
          end
        end)
      end)
    end
  end

  describe("refuses", function()
    local x, two = tide.ones({ 3, 2 }), tide.ones({ 2 })

    it("to train on one value per channel", function()
      fails(function() F.batch_norm(tide.ones({ 1, 2, 1 }), { training = true }) end, "f32[1, 2, 1]", "one value")
    end)

    it("an input without channels, or of integers", function()
      fails(function() F.batch_norm(two, { training = true }) end, "f32[2] has no channels")
      fails(function() F.batch_norm(x:long(), { training = true }) end, "int64")
    end)

    it("values that do not fit the channels", function()
      fails(function() F.batch_norm(x, two, two, tide.ones({ 3 })) end, "weight f32[3]", "f32[3, 2]", "2 channels")
      fails(function() F.batch_norm(x, two, two:double()) end, "running_var f64[2]", "dtype")
    end)

    it("statistics that are missing or require a gradient", function()
      fails(function() F.batch_norm(x) end, "running_mean and running_var are missing")
      fails(function() F.batch_norm(x, two, { training = true }) end, "both or neither")
      fails(function() F.batch_norm(x, two, two:clone():requires_grad_()) end, "running_var requires a gradient")
    end)

    it("a negative eps", function()
      fails(function() F.batch_norm(x, two, two, { eps = -1 }) end, "eps cannot be -1")
    end)
  end)
end)
