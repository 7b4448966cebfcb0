---Normal, Bernoulli and Categorical. Each has `divergence(other)`, which `kl_divergence` calls within a family.
local Distribution = require("tide.distributions.distribution")
local errors = require("tide.errors")
local signature = require("tide.signature")
local tide = require("tide")

local as_real, clamped, weighted = Distribution.as_real, Distribution.clamped, Distribution.weighted

local NUMBER = { text = "a number", holds = function(x) return x:eq(x) end }
local POSITIVE = { text = "positive", holds = function(x) return x:gt(0) end }
local PROBABILITY = { text = "in [0, 1]", holds = function(x) return x:ge(0) & x:le(1) end }
local WEIGHT = { text = "finite and not negative", holds = function(x) return x:ge(0) & x:isfinite() end }
local BINARY = { text = "0 or 1", holds = function(x) return x:eq(0) | x:eq(1) end }
local BELOW_INFINITY = { text = "a number below infinity", holds = function(x) return x:lt(math.huge) end }

-- Normal ---------------------------------------------------------------------------------------------------------------

local LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2

---@class tide.distributions.Normal: tide.distributions.Distribution
---@field loc tide.Tensor
---@field scale tide.Tensor
local Normal = Distribution:extend("Normal")
Normal.has_rsample = true

local normal_args = signature("Normal", {
  { "loc", "number|tensor" }, { "scale", "number|tensor" }, Distribution.VALIDATE_ARGS,
})

---@param ... any loc, scale, validate_args
function Normal:init(...)
  local args = normal_args(...)
  self.loc, self.scale = table.unpack(tide.broadcast_tensors(as_real(args.loc, args.scale),
    as_real(args.scale, args.loc)))
  self:configure(self.loc.shape, NUMBER, args.validate_args)
  self:validate("loc", self.loc, NUMBER)
  self:validate("scale", self.scale, POSITIVE)
end

function Normal.properties.mean(d) return d.loc end
function Normal.properties.mode(d) return d.loc end
function Normal.properties.stddev(d) return d.scale end
function Normal.properties.variance(d) return d.scale:square() end

function Normal:draw(shape, generator)
  local noise = tide.randn(shape, { generator = generator, dtype = self.loc.dtype, device = self.loc.device })
  return self.loc:addcmul(self.scale, noise)
end

function Normal:log_density(value)
  return ((value - self.loc) / self.scale):square() / -2 - self.scale:log() - LOG_ROOT_TWO_PI
end

---@return tide.Tensor
function Normal:entropy()
  Distribution.check_receiver(self, "entropy")
  return self.scale:log() + (0.5 + LOG_ROOT_TWO_PI)
end

---The probability of a draw below each value.
Normal.cdf = Distribution.of_value("cdf", function(self, value)
  return ((self.loc - value) / (self.scale * math.sqrt(2))):erfc() / 2
end)

---The inverse of `cdf`.
Normal.icdf = Distribution.of_value("icdf", function(self, value)
  return self.loc:addcmul(self.scale, (2 * value - 1):erfinv(), { value = math.sqrt(2) })
end, PROBABILITY)

function Normal:divergence(other)
  local ratio = self.scale / other.scale
  return (ratio:square() + ((self.loc - other.loc) / other.scale):square() - 1) / 2 - ratio:log()
end

-- Bernoulli ------------------------------------------------------------------------------------------------------------

---Makes the parser for a family that takes either probs or logits.
---@param family string
---@param types string
---@return fun(...: any): table<string, any>
local function probs_or_logits(family, types)
  local parse = signature(family, {
    { "probs", types, optional = true }, { "logits", types, optional = true }, Distribution.VALIDATE_ARGS,
  })
  return function(...)
    local args = parse(...)
    errors.check((args.probs == nil) ~= (args.logits == nil), "%s: give either probs or logits, and not both", family)
    return args
  end
end

---The parameter that was given is a field, and hides the property of its name.
---@class tide.distributions.Bernoulli: tide.distributions.Distribution
---@field probs tide.Tensor
---@field logits tide.Tensor
local Bernoulli = Distribution:extend("Bernoulli")

local bernoulli_args = probs_or_logits("Bernoulli", "number|tensor")

---@param ... any probs, logits, validate_args
function Bernoulli:init(...)
  local args = bernoulli_args(...)
  local name = args.probs and "probs" or "logits"
  self[name] = as_real(args[name])
  self:configure(self[name].shape, BINARY, args.validate_args)
  self:validate(name, self[name], args.probs and PROBABILITY or NUMBER)
end

function Bernoulli.properties.probs(d) return d.logits:sigmoid() end
function Bernoulli.properties.logits(d) return clamped(d.probs):logit() end
function Bernoulli.properties.mean(d) return d.probs end
function Bernoulli.properties.variance(d) return d.probs * (1 - d.probs) end

function Bernoulli.properties.mode(d)
  return d.probs:gt(0.5):to(d.probs):masked_fill(d.probs:eq(0.5), 0 / 0)
end

function Bernoulli:draw(shape, generator)
  return self.probs:expand(shape):bernoulli({ generator = generator })
end

function Bernoulli:log_density(value)
  local logits = self.logits
  value = value:to(logits.dtype)
  return -(weighted(value, tide.logaddexp(-logits, 0)) + weighted(1 - value, tide.logaddexp(logits, 0)))
end

---@return tide.Tensor
function Bernoulli:entropy()
  Distribution.check_receiver(self, "entropy")
  return -self:log_density(self.probs)
end

function Bernoulli:divergence(other)
  local p, q = self.probs, rawget(other, "probs")
  local divergence = self:log_density(p) - other:log_density(p)
  return q and tide.where((q:eq(0) | q:eq(1)) & p:ne(q), math.huge, divergence) or divergence
end

-- Categorical ----------------------------------------------------------------------------------------------------------

---Over the classes 1..K of the parameter's last dim. `probs` and `logits` are normalised.
---@class tide.distributions.Categorical: tide.distributions.Distribution
---@field probs tide.Tensor
---@field logits tide.Tensor
local Categorical = Distribution:extend("Categorical")

local categorical_args = probs_or_logits("Categorical", "tensor")

---@param count integer
---@return tide.distributions.Constraint
local function classes(count)
  return {
    text = ("a class in 1..%d, as classes count from 1"):format(count),
    holds = function(x) return x:ge(1) & x:le(count) & x:eq(x:long()) end,
  }
end

---@param ... any probs, logits, validate_args
function Categorical:init(...)
  local args = categorical_args(...)
  local given = as_real(args.probs or args.logits)
  errors.check(given.ndim > 0 and given:size(-1) > 0, "Categorical: %s has no last dim of classes",
    errors.describe(given))
  self:configure(given:detach():select(-1, 1).shape, classes(given:size(-1)), args.validate_args)
  if args.probs then
    local totals = given:sum(-1, true)
    self:validate("probs", given, WEIGHT)
    self:validate("the sums of probs", totals, POSITIVE)
    self.probs = given / totals
  else
    self:validate("logits", given, BELOW_INFINITY)
    self.logits = given:log_softmax(-1)
    self:validate("normalised logits", self.logits, NUMBER)
  end
end

function Categorical.properties.probs(d) return d.logits:exp() end
function Categorical.properties.logits(d) return clamped(d.probs):log() end
function Categorical.properties.mode(d) return d.probs:argmax(-1) end

---Classes are names, not amounts.
function Categorical.properties.mean(d) return d.probs:new_full(d.batch_shape, 0 / 0) end
Categorical.properties.variance = Categorical.properties.mean

function Categorical:draw(shape, generator)
  local probs = self.probs
  local rows, draws = probs:reshape(-1, probs:size(-1)), probs:new_zeros(shape, { dtype = "int64" })
  if draws:numel() == 0 then
    return draws
  end
  return draws:copy_(rows:multinomial(draws:numel() // #rows, true, { generator = generator }).T:reshape(shape))
end

function Categorical:log_density(value)
  local columns, logits = table.unpack(tide.broadcast_tensors(value:long():unsqueeze(-1), self.logits))
  return logits:gather(-1, columns:narrow(-1, 1, 1)):squeeze(-1)
end

---@return tide.Tensor
function Categorical:entropy()
  Distribution.check_receiver(self, "entropy")
  return -weighted(self.probs, self.logits):sum(-1)
end

function Categorical:divergence(other)
  local p, q = self.probs, rawget(other, "probs")
  errors.check(p:size(-1) == other.logits:size(-1), "kl_divergence: p has %d classes, but q has %d", p:size(-1),
    other.logits:size(-1))
  local terms = weighted(p, self.logits) - weighted(p, other.logits)
  return (q and tide.where(q:eq(0) & p:ne(0), math.huge, terms) or terms):sum(-1)
end

return { Normal = Normal, Bernoulli = Bernoulli, Categorical = Categorical }
