---`nn.init`: functions that fill a tensor in place, unrecorded, and return it.
local autograd = require("tide.autograd")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local ops = core.functions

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

---Fills with one value.
define("constant_", { { "val", "number" } }, function(x, args) x:fill_(args.val) end)
---Fills with 0.
define("zeros_", {}, function(x) x:zero_() end)
---Fills with 1.
define("ones_", {}, function(x) x:fill_(1) end)

---Draws from the uniform distribution between `a` and `b`.
define("uniform_", { { "a", "number", default = 0 }, { "b", "number", default = 1 }, GENERATOR }, function(x, args)
  x:uniform_(args.a, args.b, { generator = args.generator })
end)

---Draws from a normal distribution.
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

---@param x number
---@return number
local function erf(x)
  return ops.full({}, x, { dtype = "float64" }):erf():item() --[[@as number]]
end

---Draws from a normal distribution that is cut off at `a` and `b`.
define("trunc_normal_", {
  { "mean", "number", default = 0 }, { "std", "number", default = 1 },
  { "a", "number", default = -2 }, { "b", "number", default = 2 }, GENERATOR,
}, function(x, args)
  errors.check(args.std > 0 and x:is_floating_point(), "trunc_normal_: cannot fill %s with a std of %s",
    errors.describe(x), args.std)
  local width = args.std * math.sqrt(2)
  local low, high = erf((args.a - args.mean) / width), erf((args.b - args.mean) / width)
  errors.check(low < high, "trunc_normal_: [%s, %s] holds too little of a normal with mean %s and std %s to draw from",
    args.a, args.b, args.mean, args.std)
  -- Rounded to float32, one draw in millions would be erf's limit, and so the bound, however far off that is.
  local draws <close> = ops.empty(x.shape, { dtype = "float64", device = x.device })
  draws:uniform_(low, high, { generator = args.generator })
  x:copy_(draws:erfinv_():mul_(width):add_(args.mean):clamp_(args.a, args.b))
end)

---@param owner string
---@param x tide.Tensor
---@param lowest integer
---@param highest number
local function check_rank(owner, x, lowest, highest)
  errors.check(x.ndim >= lowest and x.ndim <= highest, "%s: cannot fill %s\n  it must have %s dims", owner,
    errors.describe(x), highest == math.huge and "at least " .. lowest
    or highest == lowest and lowest or lowest .. " to " .. highest)
end

---Fills a matrix with the identity.
define("eye_", {}, function(x)
  check_rank("eye_", x, 2, 2)
  x:zero_():diagonal():fill_(1)
end)

---Fills a convolution's weight so that it passes its input through.
define("dirac_", { { "groups", "integer", default = 1 } }, function(x, args)
  check_rank("dirac_", x, 3, 5)
  errors.check(args.groups > 0 and #x % args.groups == 0, "dirac_: %d output channels do not make %d groups", #x,
    args.groups)
  if x:numel() > 0 then
    local centres = x:zero_()
    for _ = 3, x.ndim do
      centres = centres:select(3, centres:size(3) // 2 + 1)
    end
    centres:unflatten(1, { args.groups, -1 }):diagonal(0, 2, 3):fill_(1)
  end
end)

---Draws a matrix whose rows or columns are orthonormal.
define("orthogonal_", { { "gain", "number", default = 1 }, GENERATOR }, function(x, args)
  check_rank("orthogonal_", x, 2, math.huge)
  errors.check(x:is_floating_point(), "orthogonal_: cannot fill %s, which is not floating-point", errors.describe(x))
  if x:numel() > 0 then
    local rows, columns = #x, x:numel() // #x
    local q, r = core.linalg.qr(ops.randn(math.max(rows, columns), math.min(rows, columns), {
      dtype = x.dtype == "float64" and "float64" or "float32", device = x.device, generator = args.generator,
    }))
    -- Without R's signs, the matrices would not be evenly spread.
    q:mul_(r:diagonal():sign()):mul_(args.gain)
    x:copy_((rows < columns and q.T or q):reshape(x.shape))
  end
end)

---Draws from a normal distribution, and zeroes a fraction of each column.
define("sparse_", { { "sparsity", "number" }, { "std", "number", default = 0.01 }, GENERATOR }, function(x, args)
  check_rank("sparse_", x, 2, 2)
  errors.check(args.sparsity >= 0 and args.sparsity <= 1, "sparse_: sparsity must be in [0, 1], but is %s",
    args.sparsity)
  local lots = ops.rand(x.shape, { device = x.device, generator = args.generator })
  local _, zeroed = lots:topk(math.ceil(args.sparsity * #x), 1)
  x:normal_(0, args.std, { generator = args.generator }):scatter_(1, zeroed, 0)
end)

return init
