---Pools, with a given window or a given output size.
local layer = require("tide.nn.layer")

local F, size_of = layer.functional, require("tide.core").Tensor.size
local layers = {}

local RETURN_INDICES = { "return_indices", "boolean", default = false, show = "never" }

---@param self tide.nn.Module
local function default_stride(self)
  self.stride = self.stride or self.kernel_size
end

---In a list of output sizes, `false` stands for None: the size that the input has.
---@param sizes any
---@param input? tide.Tensor
---@return any
local function resolve(sizes, input)
  if type(sizes) ~= "table" then
    return sizes
  end
  local resolved = {}
  for dim, size in ipairs(sizes) do
    resolved[dim] = size or input and size_of(input, dim - #sizes - 1) or 0
  end
  return resolved
end

---@param rank integer
---@return tide.nn.Setting
local function output_size(rank)
  local sizes = layer.sizes(rank, 0)
  local rule = { text = sizes.text, test = function(value, args) return sizes.test(resolve(value), args) end }
  return { "output_size", "integer|list", rule = rule }
end

---@param rank integer
---@return tide.nn.Setting
local function padding(rank)
  local sizes = layer.sizes(rank, 0)
  local function test(value, args)
    local fits, kernel_size = sizes.test(value, args), layer.expand(args.kernel_size, rank)
    for dim, size in ipairs(fits and layer.expand(value, rank) or {}) do
      fits = fits and size <= kernel_size[dim] // 2
    end
    return fits
  end
  local rule = { text = sizes.text .. ", and at most half of kernel_size", test = test }
  return { "padding", "integer|list", default = 0, rule = rule }
end

for rank = 1, 3 do
  ---@param name string
  ---@param declaration tide.nn.Declaration
  local function define(name, declaration)
    name = ("%s%dd"):format(name, rank)
    layers[name] = layer.define(name, declaration)
  end
  local function op(name)
    return F[("%s%dd"):format(name, rank)]
  end
  local max_pool, avg_pool = op("max_pool"), op("avg_pool")
  local adaptive_max_pool, adaptive_avg_pool = op("adaptive_max_pool"), op("adaptive_avg_pool")

  local kernel_size = { "kernel_size", "integer|list", rule = layer.sizes(rank, 1) }
  local stride = { "stride", "integer|list", optional = true, rule = layer.sizes(rank, 1) }

  define("MaxPool", {
    kernel_size, stride, padding(rank),
    { "dilation", "integer|list", default = 1, rule = layer.sizes(rank, 1) },
    RETURN_INDICES,
    { "ceil_mode", "boolean", default = false },
    setup = default_stride,
    forward = function(self, x)
      return max_pool(x, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode,
        self.return_indices)
    end,
  })

  define("AvgPool", {
    kernel_size, stride, padding(rank),
    { "ceil_mode", "boolean", default = false, show = "never" },
    { "count_include_pad", "boolean", default = true, show = "never" },
    rank > 1 and { "divisor_override", "integer", optional = true, show = "never" } or nil,
    setup = default_stride,
    forward = function(self, x)
      return avg_pool(x, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad,
        self.divisor_override)
    end,
  })

  local lp_pool, max_unpool = op("lp_pool"), op("max_unpool")

  define("LPPool", {
    { "norm_type", "number" }, kernel_size, stride, { "ceil_mode", "boolean", default = false },
    forward = function(self, x) return lp_pool(x, self.norm_type, self.kernel_size, self.stride, self.ceil_mode) end,
  })

  define("MaxUnpool", {
    kernel_size, stride, padding(rank),
    setup = default_stride,
    forward = function(self, x, indices, size)
      return max_unpool(x, indices, self.kernel_size, self.stride, self.padding, size)
    end,
  })

  define("AdaptiveMaxPool", {
    output_size(rank), RETURN_INDICES,
    forward = function(self, x) return adaptive_max_pool(x, resolve(self.output_size, x), self.return_indices) end,
  })

  define("AdaptiveAvgPool", {
    output_size(rank),
    forward = function(self, x) return adaptive_avg_pool(x, resolve(self.output_size, x)) end,
  })
end

return layers
