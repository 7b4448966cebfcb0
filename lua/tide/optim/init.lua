---Optimisers. Their arithmetic is in runtime/ops/optimizers.c.
local core = require("tide.core")
local errors = require("tide.errors")
local fused = require("tide.optim.fused")
local settings = require("tide.settings")

---@class tide.optim
local optim = {
  Optimizer = require("tide.optim.optimizer"),
  lr_scheduler = require("tide.optim.lr_scheduler"),
  swa_utils = require("tide.optim.swa_utils"),
}

---@return tide.Setting
local function amount(name, default)
  return { name, "number", default = default, range = settings.NOT_NEGATIVE }
end

---@return tide.Setting
local function flag(name)
  return { name, "boolean", default = false }
end

-- PyTorch chooses between implementations by these. Here they change nothing.
local FOREACH, FUSED, CAPTURABLE = flag("foreach"), flag("fused"), flag("capturable")

local DIFFERENTIABLE = flag("differentiable")
DIFFERENTIABLE.range = { text = "false: updates are not recorded", holds = function(value) return not value end }

local sgd_step = core.op("sgd_step")

---Stochastic gradient descent, with optional momentum.
optim.SGD = fused("SGD", {
  settings = {
    amount("lr", 1e-3), amount("momentum", 0), amount("dampening", 0), amount("weight_decay", 0), flag("nesterov"),
    "*", flag("maximize"), FOREACH, DIFFERENTIABLE, FUSED,
  },
  buffers = { { "momentum_buffer", only_with = "momentum" } },
  check = function(name, group)
    errors.check(not group.nesterov or (group.momentum > 0 and group.dampening == 0),
      "%s: momentum is %s and dampening is %s\n  nesterov needs a momentum above 0 and no dampening",
      name, group.momentum, group.dampening)
  end,
  is_local = function(group) return group.momentum == 0 and group.weight_decay == 0 end,
  apply = function(group, params, grads, steps, buffers)
    sgd_step(params, grads, steps, buffers, group.lr, group.weight_decay, group.maximize,
      group.momentum, group.dampening, group.nesterov)
  end,
})

local adam_step = core.op("adam_step")

---@param name string
---@param weight_decay number
---@param decoupling? tide.Setting without one, the weight decay is always decoupled
local function adam(name, weight_decay, decoupling)
  return fused(name, {
    settings = {
      amount("lr", 1e-3), { "betas", "list", default = { 0.9, 0.999 }, range = settings.BELOW_ONE },
      amount("eps", 1e-8), amount("weight_decay", weight_decay), flag("amsgrad"),
      "*", flag("maximize"), FOREACH, CAPTURABLE, DIFFERENTIABLE, FUSED, decoupling,
    },
    buffers = { { "exp_avg" }, { "exp_avg_sq" }, { "max_exp_avg_sq", only_with = "amsgrad" } },
    check = function(_, group)
      errors.check(#group.betas == 2, "%s: betas has %d items\n  it must have 2", name, #group.betas)
    end,
    apply = function(group, params, grads, steps, means, squares, peaks)
      adam_step(params, grads, steps, means, squares, peaks, group.lr, group.weight_decay, group.maximize,
        group.betas[1], group.betas[2], group.eps, not decoupling or group.decoupled_weight_decay)
    end,
  })
end

---Adam, whose weight decay is added to the gradient.
optim.Adam = adam("Adam", 0, flag("decoupled_weight_decay"))

---Adam whose weight decay shrinks the parameters directly.
optim.AdamW = adam("AdamW", 1e-2)

local rmsprop_step = core.op("rmsprop_step")

---Divides the gradient by the root of a moving average of its square.
optim.RMSprop = fused("RMSprop", {
  settings = {
    amount("lr", 1e-2), { "alpha", "number", default = 0.99, range = settings.FRACTION }, amount("eps", 1e-8),
    amount("weight_decay", 0), amount("momentum", 0), flag("centered"),
    CAPTURABLE, FOREACH, flag("maximize"), DIFFERENTIABLE,
  },
  buffers = { { "square_avg" }, { "grad_avg", only_with = "centered" }, { "momentum_buffer", only_with = "momentum" } },
  apply = function(group, params, grads, steps, squares, means, buffers)
    rmsprop_step(params, grads, steps, squares, means, buffers, group.lr, group.weight_decay, group.maximize,
      group.alpha, group.eps, group.momentum)
  end,
})

local adagrad_step = core.op("adagrad_step")

---Divides the gradient by the root of the sum of all its squares so far.
optim.Adagrad = fused("Adagrad", {
  settings = {
    amount("lr", 1e-2), amount("lr_decay", 0), amount("weight_decay", 0), amount("initial_accumulator_value", 0),
    amount("eps", 1e-10), FOREACH, "*", flag("maximize"), DIFFERENTIABLE, FUSED,
  },
  buffers = { { "sum", start = "initial_accumulator_value" } },
  is_local = function(group) return group.weight_decay == 0 end,
  apply = function(group, params, grads, steps, sums)
    adagrad_step(params, grads, steps, sums, group.lr, group.weight_decay, group.maximize, group.lr_decay, group.eps)
  end,
})

return optim
