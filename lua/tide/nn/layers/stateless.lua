---Layers that are one function and its settings: activations, dropout, reshaping and distances.
local layer = require("tide.nn.layer")

local F, ops = layer.functional, require("tide.core").functions
local flatten, unflatten = ops.flatten, ops.unflatten

local INPLACE = { "inplace", "boolean", default = false, show = "changed" }
local SOFTMAX_DIM = { "dim", "integer", rule = layer.DIM }

---@param name string of a function that takes only the input
---@return tide.nn.Declaration
local function plain(name)
  local f = F[name]
  return { forward = function(_, x) return f(x) end }
end

---@param name string of a function that takes the input and `inplace`
---@return tide.nn.Declaration
local function overwriting(name)
  local f = F[name]
  return { INPLACE, forward = function(self, x) return f(x, self.inplace) end }
end

---@param name string
---@return tide.nn.Declaration
local function shrink(name)
  local f = F[name]
  return {
    { "lambd", "number", default = 0.5, show = "bare" },
    forward = function(self, x) return f(x, self.lambd) end,
  }
end

---@param name string
---@return tide.nn.Declaration
local function dropout(name)
  local f = F[name]
  return {
    { "p", "number", default = 0.5, rule = layer.PROBABILITY }, { "inplace", "boolean", default = false },
    forward = function(self, x) return f(x, self.p, self.training, self.inplace) end,
  }
end

---@type table<string, tide.nn.Declaration>
local declarations = {
  ---Returns its input.
  Identity = {
    init = function() end, -- it stands in for any layer, so it takes any arguments
    forward = function(_, ...) return ... end,
  },

  ReLU = overwriting("relu"),
  ReLU6 = overwriting("relu6"),
  SiLU = overwriting("silu"),
  Mish = overwriting("mish"),
  SELU = overwriting("selu"),
  Hardsigmoid = overwriting("hardsigmoid"),
  Hardswish = overwriting("hardswish"),
  Sigmoid = plain("sigmoid"),
  LogSigmoid = plain("logsigmoid"),
  Tanh = plain("tanh"),
  Softsign = plain("softsign"),
  Tanhshrink = plain("tanhshrink"),
  Hardshrink = shrink("hardshrink"),
  Softshrink = shrink("softshrink"),
  Threshold = {
    { "threshold", "number" }, { "value", "number" }, INPLACE,
    forward = function(self, x) return F.threshold(x, self.threshold, self.value, self.inplace) end,
  },
  RReLU = {
    { "lower", "number", default = 1 / 8 }, { "upper", "number", default = 1 / 3 }, INPLACE,
    forward = function(self, x) return F.rrelu(x, self.lower, self.upper, self.training, self.inplace) end,
  },
  CELU = {
    { "alpha", "number", default = 1.0 }, INPLACE,
    forward = function(self, x) return F.celu(x, self.alpha, self.inplace) end,
  },
  GLU = {
    { "dim", "integer", default = -1, rule = layer.DIM },
    forward = function(self, x) return F.glu(x, self.dim) end,
  },
  LeakyReLU = {
    { "negative_slope", "number", default = 0.01 }, INPLACE,
    forward = function(self, x) return F.leaky_relu(x, self.negative_slope, self.inplace) end,
  },
  ELU = {
    { "alpha", "number", default = 1.0 }, INPLACE,
    forward = function(self, x) return F.elu(x, self.alpha, self.inplace) end,
  },
  GELU = {
    { "approximate", "string", default = "none", rule = layer.one_of("none", "tanh") },
    extra_repr = function(self) return ("approximate='%s'"):format(self.approximate) end,
    forward = function(self, x) return F.gelu(x, self.approximate) end,
  },
  Hardtanh = {
    { "min_val", "number", default = -1.0 },
    {
      "max_val", "number", default = 1.0,
      rule = { text = "above min_val", test = function(max_val, args) return max_val > args.min_val end },
    },
    INPLACE,
    forward = function(self, x) return F.hardtanh(x, self.min_val, self.max_val, self.inplace) end,
  },
  Softplus = {
    { "beta", "number", default = 1.0 }, { "threshold", "number", default = 20.0 },
    forward = function(self, x) return F.softplus(x, self.beta, self.threshold) end,
  },
  Softmax = { SOFTMAX_DIM, forward = function(self, x) return F.softmax(x, self.dim) end },
  LogSoftmax = { SOFTMAX_DIM, forward = function(self, x) return F.log_softmax(x, self.dim) end },
  Softmin = { SOFTMAX_DIM, forward = function(self, x) return F.softmin(x, self.dim) end },
  Softmax2d = { forward = function(_, x) return F.softmax(x, -3) end },

  Dropout = dropout("dropout"),
  Dropout1d = dropout("dropout1d"),
  Dropout2d = dropout("dropout2d"),
  Dropout3d = dropout("dropout3d"),
  AlphaDropout = dropout("alpha_dropout"),
  FeatureAlphaDropout = dropout("feature_alpha_dropout"),

  Flatten = {
    { "start_dim", "integer", default = 2, rule = layer.DIM }, { "end_dim", "integer", default = -1, rule = layer.DIM },
    forward = function(self, x) return flatten(x, self.start_dim, self.end_dim) end,
  },
  Unflatten = {
    { "dim", "integer", rule = layer.DIM },
    {
      "unflattened_size", "list",
      rule = {
        text = "a list of sizes, of which one may be -1",
        test = function(sizes, args) return #sizes > 0 and layer.sizes(#sizes, -1).test(sizes, args) end,
      },
    },
    forward = function(self, x) return unflatten(x, self.dim, self.unflattened_size) end,
  },

  LocalResponseNorm = {
    { "size", "integer", rule = layer.at_least(1), show = "bare" }, { "alpha", "number", default = 1e-4 },
    { "beta", "number", default = 0.75 }, { "k", "number", default = 1.0 },
    forward = function(self, x) return F.local_response_norm(x, self.size, self.alpha, self.beta, self.k) end,
  },
  CosineSimilarity = {
    { "dim", "integer", default = 2, rule = layer.DIM, show = "never" },
    { "eps", "number", default = 1e-8, show = "never" },
    forward = function(self, x1, x2) return F.cosine_similarity(x1, x2, self.dim, self.eps) end,
  },
  PairwiseDistance = {
    { "p", "number", default = 2.0, show = "never" }, { "eps", "number", default = 1e-6, show = "never" },
    { "keepdim", "boolean", default = false, show = "never" },
    forward = function(self, x1, x2) return F.pairwise_distance(x1, x2, self.p, self.eps, self.keepdim) end,
  },
}

return layer.define_all(declarations)
