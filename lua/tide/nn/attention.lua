---Attention with several heads, and the projections around it.
local core = require("tide.core")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local signature = require("tide.signature")

local F, ops, describe = layer.functional, core.functions, errors.describe
local attention = {}

---A `MultiheadAttention`, or a table with its fields.
---@alias tide.nn.Attention table<string, any>|tide.nn.Module

-- Heads -----------------------------------------------------------------------------------------------------------

---@param self tide.nn.Attention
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
  errors.raise("%s: the query %s, key %s and value %s do not fit\n"
    .. "  they must be %s, %s and %s, or all lack N", self.__name, describe(query), describe(key), describe(value),
    form:format("L", self.embed_dim), form:format("S", self.kdim), form:format("S", self.vdim))
end

---@param self tide.nn.Attention
---@param inputs tide.Tensor[] the query, key and value
---@return tide.Tensor[]
local function project(self, inputs)
  local packed, bias = self.in_proj_weight, self.in_proj_bias
  if packed and inputs[1] == inputs[2] and inputs[1] == inputs[3] then
    return F.linear(inputs[1], packed, bias):chunk(3, -1)
  end
  local weights, biases, projected = packed and packed:chunk(3), bias and bias:chunk(3), {}
  weights = weights or { self.q_proj_weight, self.k_proj_weight, self.v_proj_weight }
  for i, x in ipairs(inputs) do
    projected[i] = F.linear(x, weights[i], biases and biases[i])
  end
  return projected
end

---@param self tide.nn.Attention
---@param x tide.Tensor laid out like an input
---@return tide.Tensor # (N, heads, length, head_dim)
local function split_heads(self, x)
  x = x:unflatten(-1, { self.num_heads, self.head_dim })
  if x.ndim == 3 then
    return x:transpose(1, 2):unsqueeze(1)
  end
  return self.batch_first and x:transpose(2, 3) or x:permute(2, 3, 1, 4)
end

---@param self tide.nn.Attention
---@param x tide.Tensor (N, heads, length, head_dim)
---@param is_batched boolean
---@return tide.Tensor
local function join_heads(self, x, is_batched)
  x = (self.batch_first or not is_batched) and x:transpose(2, 3) or x:permute(3, 1, 2, 4)
  return (is_batched and x or x:squeeze(1)):flatten(-2)
end

---Appends the learned and the zero position, where the module has them, to keys or values.
---@param self tide.nn.Attention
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
    "%s cannot be %s\n  it must be bool or floating-point, with the shape %s", name,
    describe(mask), table.concat(allowed, " or "))
  return (mask.dtype == "bool" and ops.where(mask, -math.huge, 0.0) or mask):to(dtype)
end

---@param owner string
---@param args table<string, any>
---@param q tide.Tensor (N, heads, L, head_dim)
---@param keys integer
---@param extra_keys integer those after them, which every query sees
---@return tide.Tensor? # broadcasts to (N, heads, L, keys + extra_keys)
local function merge_masks(owner, args, q, keys, extra_keys)
  local batch, heads, queries = table.unpack(q.shape)
  local mask, padding = args.attn_mask, args.key_padding_mask
  if args.is_causal and not mask then
    mask = q:new_ones({ queries, keys }, { dtype = "bool" }):triu(1)
  end
  if mask then
    local shapes = { { queries, keys }, { batch * heads, queries, keys } }
    mask = as_addend(owner .. ": attn_mask", mask, shapes, q.dtype)
    mask = mask.ndim == 3 and mask:unflatten(1, { batch, heads }) or mask
  end
  if padding then
    local shape = args.query.ndim == 3 and { batch, keys } or { keys }
    padding = as_addend(owner .. ": key_padding_mask", padding, { shape }, q.dtype)
    padding = padding:reshape(batch, 1, 1, keys)
    mask = mask and mask + padding or padding
  end
  return mask and extra_keys > 0 and F.pad(mask, { 0, extra_keys }) or mask
end

-- Attending -------------------------------------------------------------------------------------------------------

---@param self tide.nn.Attention
---@param projected tide.Tensor
---@param static tide.Tensor? (N * heads, length, head_dim), which takes its place
---@return tide.Tensor
local function heads_of(self, projected, static)
  return static and static:unflatten(1, { -1, self.num_heads }) or split_heads(self, projected)
end

---@param self tide.nn.Attention
---@param args table<string, any> those of `MultiheadAttention:forward`, and perhaps static_k and static_v
---@return tide.Tensor output
---@return tide.Tensor? weights
function attention.attend(self, args)
  check_inputs(self, args.query, args.key, args.value)
  local is_batched, projected = args.query.ndim == 3, project(self, { args.query, args.key, args.value })
  local q, given_keys = split_heads(self, projected[1]), heads_of(self, projected[2], args.static_k)
  local k = with_extra_positions(self, given_keys, self.bias_k)
  local v = with_extra_positions(self, heads_of(self, projected[3], args.static_v), self.bias_v)

  local is_only_causal = args.is_causal and not args.key_padding_mask and not args.need_weights and k == given_keys
  local keys = given_keys:size(3)
  local mask = not is_only_causal and merge_masks(self.__name, args, q, keys, k:size(3) - keys) or nil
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

---@param name string
---@return tide.Param
local function optional(name)
  return { name, "tensor", optional = true }
end

local forward_args = signature("multi_head_attention_forward", {
  { "query", "tensor" }, { "key", "tensor" }, { "value", "tensor" }, { "embed_dim_to_check", "integer" },
  { "num_heads", "integer" }, optional("in_proj_weight"), optional("in_proj_bias"), optional("bias_k"),
  optional("bias_v"), { "add_zero_attn", "boolean" }, { "dropout_p", "number" }, { "out_proj_weight", "tensor" },
  optional("out_proj_bias"), { "training", "boolean", default = true }, optional("key_padding_mask"),
  { "need_weights", "boolean", default = true }, optional("attn_mask"),
  { "use_separate_proj_weight", "boolean", default = false }, optional("q_proj_weight"), optional("k_proj_weight"),
  optional("v_proj_weight"), optional("static_k"), optional("static_v"),
  { "average_attn_weights", "boolean", default = true }, { "is_causal", "boolean", default = false },
})

---What `MultiheadAttention` does without `batch_first`, with its weights and settings as arguments.
---@param ... any as in PyTorch
---@return tide.Tensor output
---@return tide.Tensor? weights
function attention.multi_head_attention_forward(...)
  local args, name = forward_args(...), "multi_head_attention_forward"
  local width, heads, is_separate = args.embed_dim_to_check, args.num_heads, args.use_separate_proj_weight
  errors.check(width > 0 and heads > 0 and width % heads == 0,
    "%s: cannot split embed_dim_to_check %d into %d equal heads", name, width, heads)
  for _, key in ipairs(is_separate and { "q_proj_weight", "k_proj_weight", "v_proj_weight" } or { "in_proj_weight" }) do
    errors.check(args[key], "%s: %s is missing, but use_separate_proj_weight is %s", name, key, is_separate)
  end
  errors.check(not args.bias_k == not args.bias_v and not (args.bias_k and (args.static_k or args.static_v)),
    "%s: bias_k and bias_v go together, and not with static_k or static_v", name)

  args.__name, args.embed_dim, args.head_dim, args.dropout = name, width, width // heads, args.dropout_p
  args.kdim = is_separate and args.k_proj_weight:size(-1) or width
  args.vdim = is_separate and args.v_proj_weight:size(-1) or width
  args.in_proj_weight = not is_separate and args.in_proj_weight or nil
  function args.out_proj(x)
    return F.linear(x, args.out_proj_weight, args.out_proj_bias)
  end

  return attention.attend(args, args)
end

return attention
