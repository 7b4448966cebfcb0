local checks = require("spec.support.checks")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

-- Expected values that are not plain arithmetic are PyTorch's.
local x, target = tide.tensor({ 0.2, 0.9, 0.5 }), tide.tensor({ 0, 1, 0.3 })

local function each(class, options)
  options = options or {}
  options.reduction = "none"
  return nn[class](options)
end

describe("losses of differences", function()
  it("turn from square to linear at their thresholds", function()
    local errors, zeros = tide.tensor({ -1.0, 5 }), tide.zeros(2)
    checks.near({ 1, 5 }, each("L1Loss")(errors, zeros))
    checks.near({ 0.5, 8 }, each("HuberLoss", { delta = 2 })(errors, zeros))
    checks.near({ 0.25, 4 }, each("SmoothL1Loss", { beta = 2 })(errors, zeros))
    checks.near(3, F.smooth_l1_loss(errors, zeros, { beta = 0 }))
  end)
end)

describe("binary cross-entropy", function()
  it("takes probabilities or logits", function()
    checks.near({ 0.223144, 0.105361, 0.693147 }, each("BCELoss")(x, target))
    local weighted = each("BCEWithLogitsLoss", { pos_weight = tide.tensor(3.0) })
    checks.near({ 0.798139, 1.023462, 1.108523 }, weighted(x, target))
    assert.is_true(tide.is_tensor(weighted:state_dict().pos_weight))
    checks.near(0.654457, nn.MultiLabelSoftMarginLoss()(x, target))
  end)

  it("stays finite for a confident mistake", function()
    local wrong = tide.tensor({ 1.0, 0 })
    checks.near({ 100, 100 }, each("BCELoss")(tide.tensor({ 0.0, 1 }), wrong))
    checks.near({ 1000, 1000 }, each("BCEWithLogitsLoss")(tide.tensor({ -1000.0, 1000 }), wrong))
  end)

  it("names a value that is no probability", function()
    checks.fails(function() F.binary_cross_entropy(x * 2, target) end, "input must be in [0, 1]", "element 2 is 1.79")
    checks.fails(function() F.binary_cross_entropy(x, target + 1) end, "target must be", "element 2 is 2")
    checks.fails(function() F.binary_cross_entropy(x, target, tide.ones(2, 3)) end, "does not broadcast")
  end)
end)

describe("losses of distributions", function()
  it("give their negative log-likelihoods", function()
    checks.near({ 1.221403, 2.016866, 1.077606 }, each("PoissonNLLLoss", { full = true })(x, target * 4))
    checks.near({ 1.275512, 1.268012, 1.275512 }, each("GaussianNLLLoss", { full = true })(x, target, 2))
    checks.fails(function() F.gaussian_nll_loss(x, target, -x) end, "var must not be negative", "element 1 is -0.2")
    checks.fails(function() F.gaussian_nll_loss(x, target, tide.ones(2)) end, "var f32[2] does not fit")
  end)

  it("count a target of 0 as no divergence, and divide by the batch on request", function()
    checks.near({ 0, -0.9, -0.511192 }, each("KLDivLoss")(x, target))
    checks.near(-1.411192, nn.KLDivLoss({ reduction = "batchmean" })(x:expand(2, 3), target:expand(2, 3)))
  end)
end)

describe("comparing vectors", function()
  local left, right = tide.tensor({ { 3.0, 4 }, { 0, 0 } }), tide.tensor({ { 4.0, 3 }, { 0, 2 } })

  it("works along dim 2, and gives 0 for a vector of no length", function()
    checks.near({ { 0.6, 0.8 }, { 0, 0 } }, F.normalize(left))
    checks.near({ 0.96, 0 }, nn.CosineSimilarity()(left, right))
    checks.near({ 2, 2 }, nn.PairwiseDistance(1)(left, right))
    checks.near({ { 0.96, 0.8 }, { 0, 0 } }, F.cosine_similarity(left:unsqueeze(2), right, 3))
  end)

  it("asks for margins", function()
    local signs = tide.tensor({ 1, -1, 1 })
    checks.near({ 0.598139, 1.241154, 0.474077 }, each("SoftMarginLoss")(x, signs))
    checks.near({ 0.2, 0.1, 0.5 }, each("HingeEmbeddingLoss")(x, signs))
    checks.near({ 0.3, 0.4, 0.3 }, each("MarginRankingLoss", { margin = 0.5 })(x, target, signs))
    checks.near({ 0.46, 1 }, each("CosineEmbeddingLoss", { margin = 0.5 })(left, right, tide.tensor({ -1, 1 })))
    checks.near({ 0, 3 }, each("TripletMarginLoss", { p = 1 })(left, right, tide.zeros(2, 2)), 1e-4)
  end)

  it("multiplies two vectors by each matrix in Bilinear", function()
    local bilinear = nn.Bilinear(2, 2, 1)
    bilinear:load_state_dict({ weight = tide.tensor({ { { 0.0, 1 }, { 10, 0 } } }), bias = tide.ones(1) })
    checks.near({ { 170 }, { 1 } }, bilinear(left, right))
  end)
end)

describe("every loss of pairs", function()
  local column = x:unsqueeze(2)
  for name, arguments in pairs({
    l1_loss = {}, smooth_l1_loss = {}, huber_loss = {}, binary_cross_entropy = {}, kl_div = {}, poisson_nll_loss = {},
    binary_cross_entropy_with_logits = {}, multilabel_soft_margin_loss = {}, soft_margin_loss = {},
    hinge_embedding_loss = {}, gaussian_nll_loss = { 1 }, margin_ranking_loss = { column },
    triplet_margin_loss = { column }, cosine_embedding_loss = { x },
  }) do
    it("refuses to broadcast: " .. name, function()
      checks.fails(function() F[name](column, target, table.unpack(arguments)) end, "f32[3]", "f32[3, 1]")
    end)
  end
end)
