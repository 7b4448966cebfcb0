---`nn.init`: functions that fill a tensor in place, unrecorded, and return it.
local autograd = require("tide.autograd")
local errors = require("tide.errors")
local signature = require("tide.signature")

---@class tide.nn.init
---@field [string] fun(tensor: tide.Tensor, ...: any): tide.Tensor
local init = {}

local GAINS = {
  linear = 1, conv1d = 1, conv2d = 1, conv3d = 1, conv_transpose1d = 1, conv_transpose2d = 1, conv_transpose3d = 1,
  sigmoid = 1, tanh = 5 / 3, relu = math.sqrt(2), selu = 3 / 4,
}

local gain_args = signature("calculate_gain", { { "nonlinearity", "string" }, { "param", "number", default = 0.01 } })

---The factor on a weight's standard deviation that makes up for what a nonlinearity takes away.
---@param ... any nonlinearity, and param: the negative slope of leaky_relu
---@return number
function init.calculate_gain(...)
  local args = gain_args(...)
  if args.nonlinearity == "leaky_relu" then
    return math.sqrt(2 / (1 + args.param ^ 2))
  end
  errors.check(GAINS[args.nonlinearity], 'calculate_gain: there is no gain for "%s"%s', args.nonlinearity,
    errors.suggest(args.nonlinearity, GAINS))
  return GAINS[args.nonlinearity]
end

---@param name string
---@param params tide.Param[] those after the tensor
---@param fill fun(tensor: tide.Tensor, args: table<string, any>)
local function define(name, params, fill)
  local parse = signature(name, { { "tensor", "tensor" }, table.unpack(params) })
  init[name] = function(...)
    local args = parse(...)
    autograd.no_grad(fill, args.tensor, args)
    return args.tensor
  end
end

local GENERATOR = { "generator", "any", optional = true }

define("constant_", { { "val", "number" } }, function(x, args) x:fill_(args.val) end)
define("zeros_", {}, function(x) x:zero_() end)
define("ones_", {}, function(x) x:fill_(1) end)

define("uniform_", { { "a", "number", default = 0 }, { "b", "number", default = 1 }, GENERATOR }, function(x, args)
  x:uniform_(args.a, args.b, { generator = args.generator })
end)

define("normal_", { { "mean", "number", default = 0 }, { "std", "number", default = 1 }, GENERATOR }, function(x, args)
  x:normal_(args.mean, args.std, { generator = args.generator })
end)

---How many inputs reach each output of a weight, and how many outputs each input reaches.
---@param owner string
---@param weight tide.Tensor
---@return {fan_in: integer, fan_out: integer}
local function fans(owner, weight)
  errors.check(weight.ndim >= 2, "%s: %s has no fan-in and fan-out\n  a weight has at least 2 dims", owner,
    errors.describe(weight))
  local count = math.max(weight:numel(), 1)
  return { fan_in = count / math.max(weight:size(1), 1), fan_out = count / math.max(weight:size(2), 1) }
end

---Each draws with mean 0 and the given standard deviation.
local DISTRIBUTIONS = {
  uniform_ = function(x, std, generator) init.uniform_(x, -math.sqrt(3) * std, math.sqrt(3) * std, generator) end,
  normal_ = function(x, std, generator) init.normal_(x, 0, std, generator) end,
}

for distribution, draw in pairs(DISTRIBUTIONS) do
  local xavier, kaiming = "xavier_" .. distribution, "kaiming_" .. distribution

  define(xavier, { { "gain", "number", default = 1 }, GENERATOR }, function(x, args)
    local fan = fans(xavier, x)
    draw(x, args.gain * math.sqrt(2 / (fan.fan_in + fan.fan_out)), args.generator)
  end)

  define(kaiming, {
    { "a", "number", default = 0 }, { "mode", "string", default = "fan_in" },
    { "nonlinearity", "string", default = "leaky_relu" }, GENERATOR,
  }, function(x, args)
    local fan = fans(kaiming, x)[args.mode]
    errors.check(fan, '%s: mode must be one of fan_in|fan_out, not "%s"', kaiming, args.mode)
    draw(x, init.calculate_gain(args.nonlinearity, args.a) / math.sqrt(fan), args.generator)
  end)
end

return init
