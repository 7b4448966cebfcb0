---Losses as modules. Each passes its settings to a function by name.
local layer = require("tide.nn.layer")

local F = layer.functional

---@param name string
---@param default boolean|number
---@param rule? tide.nn.Rule
---@return tide.nn.Setting
local function setting(name, default, rule)
  return { name, type(default), default = default, rule = rule, show = "never" }
end

---A tensor that becomes a buffer.
---@param name string
---@return tide.nn.Setting
local function buffer(name)
  return { name, "tensor", optional = true, is_field = false, show = "never" }
end

---@param ... string beyond none, mean and sum
---@return tide.nn.Setting
local function reduction(...)
  return { "reduction", "string", default = "mean", rule = layer.one_of("none", "mean", "sum", ...), show = "never" }
end

local WEIGHT, REDUCTION = buffer("weight"), reduction()
local POSITIVE = { text = "above 0", test = function(value) return value > 0 end }
local LABEL = { text = "a label: labels count from 1", test = layer.DIM.test }
local IGNORE_INDEX = { "ignore_index", "integer", default = -100, rule = LABEL, show = "never" }

---@param name string the function's
---@param declaration tide.nn.Declaration only settings. "*" stands where PyTorch has its older flags
---@return tide.nn.Declaration
local function loss(name, declaration)
  local f, keys, buffers = F[name], {}, {}
  for _, item in ipairs(declaration) do
    if type(item) == "table" then
      keys[#keys + 1] = item[1]
      buffers[#buffers + 1] = item.is_field == false and item[1] or nil
    end
  end

  function declaration.setup(self, args)
    for _, key in ipairs(buffers) do
      self:register_buffer(key, args[key])
    end
  end

  function declaration.forward(self, ...)
    local args, options = table.pack(...), {}
    for _, key in ipairs(keys) do
      options[key] = self[key]
    end
    args[args.n + 1] = options
    return f(table.unpack(args, 1, args.n + 1))
  end

  return declaration
end

return layer.define_all({
  CrossEntropyLoss = loss("cross_entropy", {
    WEIGHT, "*", IGNORE_INDEX, REDUCTION, setting("label_smoothing", 0.0, layer.PROBABILITY),
  }),
  NLLLoss = loss("nll_loss", { WEIGHT, "*", IGNORE_INDEX, REDUCTION }),
  ---The cross-entropy between probabilities and binary targets.
  BCELoss = loss("binary_cross_entropy", { WEIGHT, "*", REDUCTION }),
  ---A sigmoid and BCELoss in one, which is stable for large logits.
  BCEWithLogitsLoss = loss("binary_cross_entropy_with_logits", { WEIGHT, "*", REDUCTION, buffer("pos_weight") }),
  MultiLabelSoftMarginLoss = loss("multilabel_soft_margin_loss", { WEIGHT, "*", REDUCTION }),
  CTCLoss = loss("ctc_loss", {
    { "blank", "integer", default = 1, rule = LABEL, show = "never" }, REDUCTION, setting("zero_infinity", false),
  }),

  MSELoss = loss("mse_loss", { "*", REDUCTION }),
  L1Loss = loss("l1_loss", { "*", REDUCTION }),
  SmoothL1Loss = loss("smooth_l1_loss", { "*", REDUCTION, setting("beta", 1.0, layer.at_least(0)) }),
  HuberLoss = loss("huber_loss", { REDUCTION, setting("delta", 1.0, POSITIVE) }),

  KLDivLoss = loss("kl_div", { "*", reduction("batchmean"), setting("log_target", false) }),
  PoissonNLLLoss = loss("poisson_nll_loss", {
    setting("log_input", true), setting("full", false), "*", setting("eps", 1e-8), REDUCTION,
  }),
  GaussianNLLLoss = loss("gaussian_nll_loss", { "*", setting("full", false), setting("eps", 1e-6), REDUCTION }),

  SoftMarginLoss = loss("soft_margin_loss", { "*", REDUCTION }),
  MultiMarginLoss = loss("multi_margin_loss", {
    { "p", "integer", default = 1, show = "never" }, setting("margin", 1.0), WEIGHT, "*", REDUCTION,
  }),
  MultiLabelMarginLoss = loss("multilabel_margin_loss", { "*", REDUCTION }),
  HingeEmbeddingLoss = loss("hinge_embedding_loss", { setting("margin", 1.0), "*", REDUCTION }),
  MarginRankingLoss = loss("margin_ranking_loss", { setting("margin", 0.0), "*", REDUCTION }),
  CosineEmbeddingLoss = loss("cosine_embedding_loss", { setting("margin", 0.0), "*", REDUCTION }),
  TripletMarginLoss = loss("triplet_margin_loss", {
    setting("margin", 1.0, POSITIVE), setting("p", 2.0), setting("eps", 1e-6), setting("swap", false), "*", REDUCTION,
  }),
})
