-- The expected values are PyTorch's, with labels counted from 1.
local checks = require("spec.support.checks")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local function ripple(...)
  return (tide.arange(1, tide.empty(...):numel() + 1, { dtype = "float64" }) * 0.7):sin():view(...)
end

describe("ctc_loss", function()
  local padded, steps, lengths = tide.tensor({ { 2, 2, 3 }, { 4, 3, -9 }, { 3, 3, 3 } }), { 5, 3, 4 }, { 3, 2, 3 }

  it("sums over alignments, for padded and for joined targets", function()
    local log_probs, expected = ripple(5, 3, 4):log_softmax(3), { 4.998186, 2.284808, math.huge }
    checks.near(expected, F.ctc_loss(log_probs, padded, steps, lengths, { reduction = "none" }))
    local joined = tide.tensor({ 2, 2, 3, 4, 3, 3, 3, 3 })
    local loss = nn.CTCLoss({ reduction = "none" })
    checks.near(expected, loss(log_probs, joined, tide.tensor(steps), tide.tensor(lengths)))
    checks.near(8.321814, F.ctc_loss(log_probs[{ {}, 1 }], joined[{ { 1, 0 } }], { 5 }, { 0 }, 4))
  end)

  it("has gradients that padding and impossible targets do not spoil", function()
    local logits = ripple(5, 3, 4):requires_grad_()
    local log_probs = logits:log_softmax(3):clone()
    log_probs[{ 5, 2 }] = 0 / 0
    local loss = F.ctc_loss(log_probs, padded, steps, lengths, { zero_infinity = true })
    loss:backward()
    checks.near(0.936155, loss)
    checks.near({ { -0.047607, 0.016891, 0.016122, 0.014595 }, { 0.007373, 0.027714, -0.025169, -0.009918 },
      { 0, 0, 0, 0 } }, logits.grad[2])
  end)

  it("refuses labels and lengths that are out of range", function()
    local x = ripple(5, 3, 4)
    checks.fails(function() F.ctc_loss(x, padded - 2, steps, lengths) end, "labels must be in 1..4", "is 0")
    checks.fails(function() F.ctc_loss(x, padded, { 5, 6, 4 }, lengths) end, "input_lengths must be in 0..5", "is 6")
    checks.fails(function() F.ctc_loss(x, padded, steps, lengths, 0) end, "blank is 0")
    checks.fails(function() F.ctc_loss(x, padded:abs():flatten(), steps, lengths) end, "add up to 8")
  end)
end)

describe("margins between classes", function()
  local x = ripple(2, 4)

  it("are measured from one label", function()
    local labels, weight = tide.tensor({ 4, 1 }), tide.arange(1, 5):double()
    checks.near(0.756871, F.multi_margin_loss(x, labels))
    checks.near({ 3.035653, 0.012047 }, nn.MultiMarginLoss(2, 0.5, weight, { reduction = "none" })(x, labels))
    checks.fails(function() F.multi_margin_loss(x, labels - 1) end, "1..4")
  end)

  it("are measured from each label before the first -1", function()
    local labels = tide.tensor({ { 4, 1, -1, 2 }, { -1, 0, 0, 0 } })
    checks.near({ 1.434727, 0 }, nn.MultiLabelMarginLoss({ reduction = "none" })(x, labels))
    checks.near(0.943033, F.multilabel_margin_loss(x[1], tide.tensor({ 2, 2, -1, 1 })))
    checks.fails(function() F.multilabel_margin_loss(x, labels:abs()) end, "1..4")
  end)
end)
