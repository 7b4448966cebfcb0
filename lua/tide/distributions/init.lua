---Probability distributions whose parameters are tensors.
local Distribution = require("tide.distributions.distribution")
local errors = require("tide.errors")
local families = require("tide.distributions.families")
local signature = require("tide.signature")

---@class tide.distributions
local distributions = {
  Distribution = Distribution,
  Bernoulli = families.Bernoulli,
  Categorical = families.Categorical,
  Normal = families.Normal,
}

local divergence_args = signature("kl_divergence", { { "p", "table" }, { "q", "table" } })

---The Kullback-Leibler divergence KL(p || q) between two distributions of one family.
---@param ... any p, q
---@return tide.Tensor
function distributions.kl_divergence(...)
  local args = divergence_args(...)
  local p, q = args.p, args.q
  errors.check(p.divergence and p.divergence == q.divergence,
    "kl_divergence: there is no formula for %s and %s\n  both must be distributions of one family",
    p.__name or errors.describe(p), q.__name or errors.describe(q))
  return p:divergence(q)
end

return distributions
