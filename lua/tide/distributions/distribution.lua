---The base class of distributions, and the checks that they share.
local Class = require("tide.class")
local autograd = require("tide.autograd")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local ops = core.functions

---A rule for a tensor's elements, in words and as a test that gives where it holds.
---@alias tide.distributions.Constraint {text: string, holds: fun(x: tide.Tensor): tide.Tensor}

---A batch of distributions of one family. A subclass sets `batch_shape` and `support` through `configure`, and
---supplies `draw(shape, generator)` and `log_density(value)`.
---@class tide.distributions.Distribution: tide.Class
---@field batch_shape integer[]
---@field event_shape integer[]
---@field validate_args boolean
---@field support tide.distributions.Constraint
---@field has_rsample boolean whether `draw` is differentiable
---@field properties table<string, fun(self: any): any> fields that are computed each time they are read
---@field [string] any
local Distribution = Class:extend("Distribution")
Distribution.has_rsample = false
Distribution.properties = { stddev = function(self) return self.variance:sqrt() end }

---The parameter that every constructor ends with.
Distribution.VALIDATE_ARGS = { "validate_args", "boolean", optional = true }

local validates_by_default = true

---@param name string
---@return any
function Distribution:extend(name)
  local class = Class.extend(self, name)
  class.properties = setmetatable({}, { __index = self.properties })
  function class.__index(instance, key)
    local property = class.properties[key]
    if property then
      return property(instance)
    end
    return class[key]
  end
  return class
end

function Distribution:__tostring()
  return ("%s(batch_shape=%s)"):format(self.__name, self.batch_shape)
end

local default_args = signature("set_default_validate_args", { { "value", "boolean" } })

---Whether distributions that are not told otherwise check their parameters and values, which reads them.
---@param ... any value
function Distribution.set_default_validate_args(...)
  validates_by_default = default_args(...).value
end

---@param batch_shape integer[]
---@param support tide.distributions.Constraint
---@param validate_args boolean?
function Distribution:configure(batch_shape, support, validate_args)
  self.batch_shape, self.event_shape, self.support = batch_shape, setmetatable({}, core.Shape), support
  self.validate_args = validate_args or validate_args == nil and validates_by_default
end

---Raises, if this distribution validates, at the first element of `x` that breaks a rule.
---@param name string
---@param x tide.Tensor
---@param constraint tide.distributions.Constraint
function Distribution:validate(name, x, constraint)
  if not self.validate_args then
    return
  end
  local is_valid = constraint.holds(x)
  if not is_valid:all():item() then
    local at = is_valid:flatten():argmin():item()
    errors.raise("%s: %s must be %s, but element %d is %s", self.__name, name, constraint.text, at,
      x:flatten():select(1, at):item())
  end
end

---A number or tensor as a floating-point tensor. A number takes the dtype and device of `beside`, if that is one.
---@param value number|tide.Tensor
---@param beside? number|tide.Tensor
---@return tide.Tensor
function Distribution.as_real(value, beside)
  if core.is_tensor(value) then
    ---@cast value tide.Tensor
    return value:is_floating_point() and value or value:float()
  end
  ---@cast value number
  if beside and core.is_tensor(beside) then
    return Distribution.as_real(beside):new_full({}, value)
  end
  return ops.full({}, value, { dtype = "float32" })
end

---weights * x, where a weight of 0 cancels even an infinity.
---@param weights tide.Tensor
---@param x tide.Tensor
---@return tide.Tensor
function Distribution.weighted(weights, x)
  return weights * ops.where(weights:eq(0) & x:isinf(), 0, x)
end

local EPSILONS = { float16 = 2 ^ -10, bfloat16 = 2 ^ -7, float32 = 2 ^ -23, float64 = 2 ^ -52 }

---Probabilities kept just inside 0 and 1, as in PyTorch, so that their logarithms have gradients.
---@param probs tide.Tensor
---@return tide.Tensor
function Distribution.clamped(probs)
  return probs:clamp(EPSILONS[probs.dtype], 1 - EPSILONS[probs.dtype])
end

---Raises unless `value` is a distribution, which it is not when a method is called with a dot.
---@param value any
---@param method string
function Distribution.check_receiver(value, method)
  if type(value) ~= "table" or not value.batch_shape then
    errors.raise("%s: the receiver is %s\n  hint: call it with a colon", method, errors.describe(value))
  end
end

---@param method string
---@return fun(self: tide.distributions.Distribution, ...: any): tide.Tensor
local function sampler(method)
  local parse = signature(method, {
    { "sample_shape", "integer|list", default = {} }, "*", { "generator", "any", optional = true },
  })
  return function(self, ...)
    Distribution.check_receiver(self, method)
    local args = parse(...)
    local shape = type(args.sample_shape) == "table" and { table.unpack(args.sample_shape) } or { args.sample_shape }
    table.move(self.batch_shape, 1, #self.batch_shape, #shape + 1, shape)
    if method == "sample" then
      return autograd.no_grad(self.draw, self, shape, args.generator)
    end
    errors.check(self.has_rsample, "rsample: a draw from %s has no gradient\n  hint: use sample and log_prob",
      self.__name)
    return self:draw(shape, args.generator)
  end
end

---Draws of shape (sample_shape..., batch_shape...), without a gradient. Takes sample_shape, and generator by name.
Distribution.sample = sampler("sample")

---The same, with a gradient to the parameters.
Distribution.rsample = sampler("rsample")

---Makes a public method out of a function of one tensor, which is first validated.
---@param method string
---@param compute fun(self: any, value: tide.Tensor): tide.Tensor
---@param constraint? tide.distributions.Constraint by default, the distribution's support
---@return fun(self: tide.distributions.Distribution, ...: any): tide.Tensor
function Distribution.of_value(method, compute, constraint)
  local parse = signature(method, { { "value", "tensor" } })
  return function(self, ...)
    Distribution.check_receiver(self, method)
    local value = parse(...).value
    self:validate("value", value, constraint or self.support)
    return compute(self, value)
  end
end

---The logarithm of the probability, or of its density, at each value. The values broadcast with batch_shape.
Distribution.log_prob = Distribution.of_value("log_prob", function(self, value) return self:log_density(value) end)

---@return tide.Tensor
function Distribution:perplexity()
  Distribution.check_receiver(self, "perplexity")
  return self:entropy():exp()
end

return Distribution
