---Layers that are one function and its settings: activations, dropout, reshaping and losses.
local layer = require("tide.nn.layer")

local F, ops = layer.functional, require("tide.core").functions
local flatten, unflatten = ops.flatten, ops.unflatten

local INPLACE = { "inplace", "boolean", default = false, show = "changed" }
local SOFTMAX_DIM = { "dim", "integer", rule = layer.DIM }

local REDUCTION = {
  "reduction", "string", default = "mean", rule = layer.one_of("none", "mean", "sum"), show = "never",
}
local CLASS_WEIGHT = { "weight", "tensor", optional = true, is_field = false, show = "never" }
local IGNORE_INDEX = {
  "ignore_index", "integer", default = -100, show = "never",
  rule = { text = "a label: labels count from 1", test = layer.DIM.test },
}

---@param self tide.nn.Module
---@param args {weight: tide.Tensor?}
local function register_class_weight(self, args)
  self:register_buffer("weight", args.weight)
end

---@type table<string, tide.nn.Declaration>
local declarations = {
  Identity = {
    init = function() end, -- it stands in for any layer, so it takes any arguments
    forward = function(_, ...) return ... end,
  },

  ReLU = { INPLACE, forward = function(self, x) return F.relu(x, self.inplace) end },
  ReLU6 = { INPLACE, forward = function(self, x) return F.relu6(x, self.inplace) end },
  SiLU = { INPLACE, forward = function(self, x) return F.silu(x, self.inplace) end },
  Sigmoid = { forward = function(_, x) return F.sigmoid(x) end },
  Tanh = { forward = function(_, x) return F.tanh(x) end },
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

  Dropout = {
    { "p", "number", default = 0.5, rule = layer.PROBABILITY }, { "inplace", "boolean", default = false },
    forward = function(self, x) return F.dropout(x, self.p, self.training, self.inplace) end,
  },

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

  CrossEntropyLoss = {
    CLASS_WEIGHT, "*", IGNORE_INDEX, REDUCTION,
    { "label_smoothing", "number", default = 0.0, rule = layer.PROBABILITY, show = "never" },
    setup = register_class_weight,
    forward = function(self, x, target)
      return F.cross_entropy(x, target, self.weight,
        { ignore_index = self.ignore_index, reduction = self.reduction, label_smoothing = self.label_smoothing })
    end,
  },
  NLLLoss = {
    CLASS_WEIGHT, "*", IGNORE_INDEX, REDUCTION,
    setup = register_class_weight,
    forward = function(self, x, target)
      return F.nll_loss(x, target, self.weight, { ignore_index = self.ignore_index, reduction = self.reduction })
    end,
  },
  MSELoss = {
    "*", REDUCTION,
    forward = function(self, x, target) return F.mse_loss(x, target, { reduction = self.reduction }) end,
  },
}

return layer.define_all(declarations)
