---The module that holds the weights of attention with several heads.
local Module = require("tide.nn.module")
local Parameter = require("tide.nn.parameter")
local attention = require("tide.nn.attention")
local core = require("tide.core")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")
local signature = require("tide.signature")

local ops = core.functions

---PyTorch's name for the output projection, which its printed form shows.
local OutputProjection = require("tide.nn.layers.weighted").Linear:extend("NonDynamicallyQuantizableLinear")

---@class tide.nn.MultiheadAttention: tide.nn.Module
---@overload fun(embed_dim: integer, num_heads: integer, ...: any): tide.nn.MultiheadAttention
local MultiheadAttention = Module:extend("MultiheadAttention")

local init_args = signature("MultiheadAttention", {
  { "embed_dim", "integer" }, { "num_heads", "integer" }, { "dropout", "number", default = 0 },
  { "bias", "boolean", default = true }, { "add_bias_kv", "boolean", default = false },
  { "add_zero_attn", "boolean", default = false }, { "kdim", "integer", optional = true },
  { "vdim", "integer", optional = true }, { "batch_first", "boolean", default = false }, layer.DEVICE, layer.DTYPE,
})

---@param ... any as in PyTorch
function MultiheadAttention:init(...)
  local args = init_args(...)
  local width, heads, options = args.embed_dim, args.num_heads, { dtype = args.dtype, device = args.device }
  errors.check(width > 0 and heads > 0 and width % heads == 0,
    "MultiheadAttention: cannot split embed_dim %d into %d heads\n  both must be positive, and the heads equal",
    width, heads)
  errors.check(args.dropout >= 0 and args.dropout <= 1, "MultiheadAttention: dropout is %s, but must be in [0, 1]",
    args.dropout)
  self.embed_dim, self.kdim, self.vdim = width, args.kdim or width, args.vdim or width
  self.num_heads, self.head_dim = heads, width // heads
  self.dropout, self.add_zero_attn, self.batch_first = args.dropout, args.add_zero_attn, args.batch_first

  local function register(name, is_wanted, shape)
    self:register_parameter(name, is_wanted and Parameter(ops.empty(shape, options)) or nil)
  end
  local is_packed = self.kdim == width and self.vdim == width
  register("in_proj_weight", is_packed, { 3 * width, width })
  register("q_proj_weight", not is_packed, { width, width })
  register("k_proj_weight", not is_packed, { width, self.kdim })
  register("v_proj_weight", not is_packed, { width, self.vdim })
  register("in_proj_bias", args.bias, { 3 * width })
  register("bias_k", args.add_bias_kv, { 1, 1, width })
  register("bias_v", args.add_bias_kv, { 1, 1, width })
  self.out_proj = OutputProjection(width, width, args.bias, options)
  self:_reset_parameters()
end

layer.allow_placement(MultiheadAttention)

function MultiheadAttention:_reset_parameters()
  local packed = self.in_proj_weight
  for _, weight in ipairs(packed and { packed } or { self.q_proj_weight, self.k_proj_weight, self.v_proj_weight }) do
    init.xavier_uniform_(weight)
  end
  if self.in_proj_bias then
    init.zeros_(self.in_proj_bias)
    init.zeros_(self.out_proj.bias)
  end
  if self.bias_k then
    init.xavier_normal_(self.bias_k)
    init.xavier_normal_(self.bias_v)
  end
end

local forward_args = signature("MultiheadAttention", {
  { "query", "tensor" }, { "key", "tensor" }, { "value", "tensor" }, { "key_padding_mask", "tensor", optional = true },
  { "need_weights", "boolean", default = true }, { "attn_mask", "tensor", optional = true },
  { "average_attn_weights", "boolean", default = true }, { "is_causal", "boolean", default = false },
})

---A bool mask is true where a query may not look. `need_weights = false` is faster and saves memory.
---@param ... any query, key, value, key_padding_mask, need_weights, attn_mask, average_attn_weights, is_causal
---@return tide.Tensor output
---@return tide.Tensor? weights
function MultiheadAttention:forward(...)
  return attention.attend(self, forward_args(...))
end

return MultiheadAttention
