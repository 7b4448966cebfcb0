local checks = require("spec.support.checks")
local tide = require("tide")
local F = tide.nn.functional

-- Expected values that are not plain arithmetic are PyTorch's.
local logits = tide.tensor({ { 1, 2, 3 }, { 1, 0, -1 }, { 0.5, 0.5, 2 } })
local labels, weight = tide.tensor({ 3, 2, -100 }), tide.tensor({ 1.0, 2, 3 })

describe("cross_entropy", function()
  it("counts labels from 1, and leaves ignored ones out of the mean", function()
    checks.near({ 0.407606, 1.407606, 0 }, F.cross_entropy(logits, labels, { reduction = "none" }))
    checks.near(1.815212, F.cross_entropy(logits, labels, { reduction = "sum" }))
    checks.near(0.907606, F.cross_entropy(logits, labels))
    checks.near(0.407606, F.cross_entropy(logits, tide.tensor({ 3, 2, 2 }), { ignore_index = 2 }))
  end)

  it("weighs classes and smooths labels", function()
    checks.near(0.807606, F.cross_entropy(logits, labels, weight))
    checks.near(1.057606, F.cross_entropy(logits, labels, { label_smoothing = 0.3 }))
    checks.near(0.903149, F.cross_entropy(logits, labels, weight, { label_smoothing = 0.3 }))
  end)

  it("takes class probabilities as the target", function()
    checks.near(2.000809, F.cross_entropy(logits[1], tide.tensor({ 0.2, 0.3, 0.5 }), weight, { label_smoothing = 0.3 }))
  end)

  it("takes one sample, further dims after the classes, and labels of any integer dtype", function()
    checks.near(0.407606, F.cross_entropy(logits[1], tide.tensor(3, { dtype = "uint8" })))
    local losses = F.cross_entropy(logits:t():unsqueeze(1), labels:unsqueeze(1), { reduction = "none" })
    checks.near({ { 0.407606, 1.407606, 0 } }, losses)
  end)

  it("obeys the older flags size_average and reduce", function()
    checks.near(1.815212, F.cross_entropy(logits, labels, { size_average = false }))
    assert.same({ 3 }, F.cross_entropy(logits, labels, { reduce = false }).shape)
  end)

  it("is finite beside masked classes and huge logits", function()
    local x = tide.tensor({ { -math.huge, 1e6, 1e6 + 1 } }, { requires_grad = true })
    local loss = F.cross_entropy(x, tide.tensor({ 3 }))
    loss:backward()
    checks.near(0.3132617, loss)
    checks.near({ { 0, 0.2689414, -0.2689414 } }, x.grad)
  end)

  it("is NaN with no gradient when every label is ignored", function()
    local x = tide.ones(1, 2, { requires_grad = true })
    local loss = F.cross_entropy(x, tide.tensor({ -100 }))
    loss:backward()
    checks.near(0 / 0, loss)
    assert.same({ { 0, 0 } }, x.grad:tolist())
  end)

  it("agrees with its definition, gradient included, on batches that several threads share", function()
    for _, shape in ipairs({ { 3001, 10 }, { 9, 5003 } }) do
      local x, y = tide.randn(shape, { requires_grad = true }), tide.randint(1, shape[2] + 1, { shape[1] })
      y[1], y[2] = 1, 2
      local wide = x:double()
      local losses = wide:exp():sum(2):log() - wide:gather(2, y:unsqueeze(2)):squeeze(2)
      local expected, actual = (losses * y:ne(2)):sum(), F.cross_entropy(x, y, { ignore_index = 2, reduction = "sum" })
      assert.is_true(actual:double():allclose(expected))
      assert.is_true(tide.autograd.grad(actual, x)[1]:allclose(tide.autograd.grad(expected, x)[1], 1e-4, 1e-6))
    end
  end)

  it("names a label that is out of range, its place and the range", function()
    for _, options in ipairs({ {}, { weight = weight }, { label_smoothing = 0.1 } }) do
      for _, label in ipairs({ 0, 4, -1, math.mininteger }) do
        checks.fails(function() F.cross_entropy(logits, tide.tensor({ 1, label, 1 }), options) end,
          ("cross_entropy: the label %d, element 2"):format(label), "1..3")
      end
    end
  end)

  it("refuses arguments that do not fit the input", function()
    checks.fails(function() F.cross_entropy(logits, tide.tensor({ 1, 2 })) end, "i64[2]", "f32[3, 3]", "shape [3]")
    checks.fails(function() F.cross_entropy(logits, labels:float()) end, "f32[3]", "integer labels")
    checks.fails(function() F.cross_entropy(logits, labels, tide.ones(2)) end, "weight f32[2]", "3 classes")
    checks.fails(function() F.cross_entropy(logits, labels, { ignore_index = 0 }) end, "count from 1")
    checks.fails(function() F.cross_entropy(logits, labels, { label_smoothing = 1.5 }) end, "1.5", "from 0 to 1")
    checks.fails(function() F.cross_entropy(logits, logits, { ignore_index = 1 }) end, "probabilities")
  end)
end)

describe("nll_loss", function()
  it("picks each label's log-probability", function()
    checks.near({ -3, 0, 0 }, F.nll_loss(logits, labels, { reduction = "none" }))
    checks.near(-9 / 5, F.nll_loss(logits, labels, weight))
    checks.fails(function() F.nll_loss(logits, labels * 0) end, "nll_loss: the label 0, element 1", "add 1")
  end)
end)

describe("mse_loss", function()
  local x, y = tide.tensor({ 1.0, 2, 4 }), tide.tensor({ 1.0, 0, 1 })

  it("averages, sums or keeps the squared differences", function()
    checks.near(13 / 3, F.mse_loss(x, y))
    checks.near(13, F.mse_loss(x, y, { reduction = "sum" }))
    checks.near({ 0, 4, 9 }, F.mse_loss(x, y, { reduction = "none" }))
    checks.near(35 / 6, F.mse_loss(x, y, { weight = weight }))
  end)

  it("refuses to broadcast", function()
    checks.fails(function() F.mse_loss(x:unsqueeze(2), y) end, "f32[3, 1]", "f32[3]")
  end)
end)
