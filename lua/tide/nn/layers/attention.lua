---Attention with several heads, and the projections around it.
local Module = require("tide.nn.module")
local Parameter = require("tide.nn.parameter")
local core = require("tide.core")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")
local signature = require("tide.signature")

local F, ops, describe = layer.functional, core.functions, errors.describe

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

---@param self tide.nn.MultiheadAttention
---@return tide.Tensor[]
local function separate_weights(self)
  return { self.q_proj_weight, self.k_proj_weight, self.v_proj_weight }
end

function MultiheadAttention:_reset_parameters()
  for _, weight in ipairs(self.in_proj_weight and { self.in_proj_weight } or separate_weights(self)) do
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

-- Heads -----------------------------------------------------------------------------------------------------------

---@param self tide.nn.MultiheadAttention
---@param query tide.Tensor
---@param key tide.Tensor
---@param value tide.Tensor
local function check_inputs(self, query, key, value)
  local rank, batch_dim = query.ndim, self.batch_first and 1 or 2
  if (rank == 2 or rank == 3) and key.ndim == rank and value.ndim == rank
    and query:size(-1) == self.embed_dim and key:size(-1) == self.kdim and value:size(-1) == self.vdim
    and key:size(1) == value:size(1) and key:size(-2) == value:size(-2)
    and (rank == 2 or query:size(batch_dim) == key:size(batch_dim)) then
    return
  end
  local form = self.batch_first and "(N, %s, %d)" or "(%s, N, %d)"
  errors.raise("MultiheadAttention: the query %s, key %s and value %s do not fit\n"
    .. "  they must be %s, %s and %s, or all lack N", describe(query), describe(key), describe(value),
    form:format("L", self.embed_dim), form:format("S", self.kdim), form:format("S", self.vdim))
end

---@param self tide.nn.MultiheadAttention
---@param inputs tide.Tensor[] the query, key and value
---@return tide.Tensor[]
local function project(self, inputs)
  local packed, bias = self.in_proj_weight, self.in_proj_bias
  if packed and inputs[1] == inputs[2] and inputs[1] == inputs[3] then
    return F.linear(inputs[1], packed, bias):chunk(3, -1)
  end
  local weights, biases, projected = packed and packed:chunk(3) or separate_weights(self), bias and bias:chunk(3), {}
  for i, x in ipairs(inputs) do
    projected[i] = F.linear(x, weights[i], biases and biases[i])
  end
  return projected
end

---@param self tide.nn.MultiheadAttention
---@param x tide.Tensor laid out like an input
---@return tide.Tensor # (N, heads, length, head_dim)
local function split_heads(self, x)
  x = x:unflatten(-1, { self.num_heads, self.head_dim })
  if x.ndim == 3 then
    return x:transpose(1, 2):unsqueeze(1)
  end
  return self.batch_first and x:transpose(2, 3) or x:permute(2, 3, 1, 4)
end

---@param self tide.nn.MultiheadAttention
---@param x tide.Tensor (N, heads, length, head_dim)
---@param is_batched boolean
---@return tide.Tensor
local function join_heads(self, x, is_batched)
  x = (self.batch_first or not is_batched) and x:transpose(2, 3) or x:permute(3, 1, 2, 4)
  return (is_batched and x or x:squeeze(1)):flatten(-2)
end

---Appends the learned and the zero position, where the module has them, to keys or values.
---@param self tide.nn.MultiheadAttention
---@param heads tide.Tensor
---@param learned tide.Tensor?
---@return tide.Tensor
local function with_extra_positions(self, heads, learned)
  local parts, shape = { heads }, { heads:size(1), self.num_heads, 1, self.head_dim }
  parts[#parts + 1] = learned and learned:reshape(self.num_heads, 1, self.head_dim):expand(shape)
  parts[#parts + 1] = self.add_zero_attn and heads:new_zeros(shape) or nil
  return #parts > 1 and ops.cat(parts, 3) or heads
end

-- Masks -----------------------------------------------------------------------------------------------------------

---What a mask adds to the scores: minus infinity where a bool one is true.
---@param name string
---@param mask tide.Tensor
---@param shapes integer[][] those that it may have
---@param dtype string
---@return tide.Tensor
local function as_addend(name, mask, shapes, dtype)
  local allowed, fits = {}, false
  for i, shape in ipairs(shapes) do
    allowed[i] = layer.show(shape)
    fits = fits or allowed[i] == layer.show(mask.shape)
  end
  errors.check(fits and (mask.dtype == "bool" or mask:is_floating_point()),
    "MultiheadAttention: %s cannot be %s\n  it must be bool or floating-point, with the shape %s", name,
    describe(mask), table.concat(allowed, " or "))
  return (mask.dtype == "bool" and ops.where(mask, -math.huge, 0.0) or mask):to(dtype)
end

---@param args table<string, any>
---@param q tide.Tensor (N, heads, L, head_dim)
---@param keys integer
---@param extra_keys integer those after them, which every query sees
---@return tide.Tensor? # broadcasts to (N, heads, L, keys + extra_keys)
local function merge_masks(args, q, keys, extra_keys)
  local batch, heads, queries = table.unpack(q.shape)
  local mask, padding = args.attn_mask, args.key_padding_mask
  if args.is_causal and not mask then
    mask = q:new_ones({ queries, keys }, { dtype = "bool" }):triu(1)
  end
  if mask then
    mask = as_addend("attn_mask", mask, { { queries, keys }, { batch * heads, queries, keys } }, q.dtype)
    mask = mask.ndim == 3 and mask:unflatten(1, { batch, heads }) or mask
  end
  if padding then
    padding = as_addend("key_padding_mask", padding, { args.query.ndim == 3 and { batch, keys } or { keys } }, q.dtype)
    padding = padding:reshape(batch, 1, 1, keys)
    mask = mask and mask + padding or padding
  end
  return mask and extra_keys > 0 and F.pad(mask, { 0, extra_keys }) or mask
end

-- Attending -------------------------------------------------------------------------------------------------------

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
  local args = forward_args(...)
  check_inputs(self, args.query, args.key, args.value)
  local is_batched, projected = args.query.ndim == 3, project(self, { args.query, args.key, args.value })
  local q, given_keys = split_heads(self, projected[1]), split_heads(self, projected[2])
  local k = with_extra_positions(self, given_keys, self.bias_k)
  local v = with_extra_positions(self, split_heads(self, projected[3]), self.bias_v)

  local is_only_causal = args.is_causal and not args.key_padding_mask and not args.need_weights and k == given_keys
  local mask = not is_only_causal and merge_masks(args, q, given_keys:size(3), k:size(3) - given_keys:size(3)) or nil
  local dropout = self.training and self.dropout or 0
  if not args.need_weights then
    local mixed = F.scaled_dot_product_attention(q, k, v, mask, dropout, is_only_causal)
    return self.out_proj(join_heads(self, mixed, is_batched))
  end

  local scores = (q / math.sqrt(self.head_dim)):matmul(k:transpose(-2, -1))
  local weights = F.dropout((mask and scores + mask or scores):softmax(-1), dropout)
  local output = self.out_proj(join_heads(self, weights:matmul(v), is_batched))
  weights = args.average_attn_weights and weights:mean(2) or weights
  return output, is_batched and weights or weights:squeeze(1)
end

return MultiheadAttention
