---GPT-2 (Radford et al., 2019). Its members have the names of the published weights.
local core = require("tide.core")
local errors = require("tide.errors")
local generation = require("tide.models.gpt2.generation")
local nn = require("tide.nn")
local KeyValueCache = require("tide.models.gpt2.cache")

local F, ops = nn.functional, core.functions

local WEIGHT_STD = 0.02

---@class tide.models.GPT2Config
---@field vocab_size integer
---@field n_positions integer
---@field n_embd integer
---@field n_layer integer
---@field n_head integer
---@field n_inner integer
---@field dropout number
---@field layer_norm_epsilon number

---A linear layer with an (inputs, outputs) weight, as the published files have it.
local Projection = nn.Module:extend("Projection")

---@param inputs integer
---@param outputs integer
function Projection:init(inputs, outputs)
  self.weight = nn.Parameter(ops.empty(inputs, outputs))
  self.bias = nn.Parameter(ops.empty(outputs))
end

function Projection:extra_repr()
  return ("%d, %d"):format(table.unpack(self.weight.shape))
end

---The op gets the parameter itself and not a transposed view, so that autocast can keep its conversion.
---@param x tide.Tensor shape (N, T, inputs)
---@return tide.Tensor
function Projection:forward(x)
  return ops.addmm(self.bias, x:flatten(1, 2), self.weight):unflatten(1, { x:size(1), x:size(2) })
end

local Attention = nn.Module:extend("GPT2Attention")

---@param config tide.models.GPT2Config
function Attention:init(config)
  self.c_attn = Projection(config.n_embd, 3 * config.n_embd)
  self.c_proj = Projection(config.n_embd, config.n_embd)
  self.heads, self.dropout = config.n_head, config.dropout
end

---@param x tide.Tensor shape (N, T, n_embd)
---@param cache? tide.models.KeyValueCache
---@return tide.Tensor
function Attention:forward(x, cache)
  local q, k, v = table.unpack(self.c_attn(x):unflatten(3, { 3 * self.heads, -1 }):transpose(2, 3):chunk(3, 2))
  if cache then
    k, v = cache:extend(self, k, v)
  end
  -- is_causal lines the first query up with the first key, which is right only if there are no earlier keys.
  local queries, keys = q:size(3), k:size(3)
  local mask = queries > 1 and queries < keys and q:new_ones({ queries, keys }, { dtype = "bool" }):tril(keys - queries)
  local mixed = F.scaled_dot_product_attention(q, k, v, mask or nil, self.training and self.dropout or 0,
    queries == keys)
  return self.c_proj(mixed:transpose(2, 3):flatten(3))
end

local MLP = nn.Module:extend("GPT2MLP")

---@param config tide.models.GPT2Config
function MLP:init(config)
  self.c_fc = Projection(config.n_embd, config.n_inner)
  self.c_proj = Projection(config.n_inner, config.n_embd)
end

---@param x tide.Tensor
---@return tide.Tensor
function MLP:forward(x)
  return self.c_proj(F.gelu(self.c_fc(x), "tanh"))
end

local Block = nn.Module:extend("GPT2Block")

---@param config tide.models.GPT2Config
function Block:init(config)
  self.ln_1 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
  self.attn = Attention(config)
  self.ln_2 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
  self.mlp = MLP(config)
  self.drop = nn.Dropout(config.dropout)
end

---@param x tide.Tensor
---@param cache? tide.models.KeyValueCache
---@return tide.Tensor
function Block:forward(x, cache)
  x = x + self.drop(self.attn(self.ln_1(x), cache))
  return x + self.drop(self.mlp(self.ln_2(x)))
end

---@class tide.models.GPT2: tide.nn.Module
---@field config tide.models.GPT2Config
---@overload fun(config: tide.models.GPT2Config): tide.models.GPT2
local GPT2 = nn.Module:extend("GPT2")

---Leaves the weights unset, to be loaded or drawn by `reset_parameters`.
---@param config tide.models.GPT2Config
function GPT2:init(config)
  local function embedding(rows)
    return nn.Embedding.from_pretrained(ops.empty(rows, config.n_embd), { freeze = false })
  end
  self.wte = embedding(config.vocab_size)
  self.wpe = embedding(config.n_positions)
  self.drop = nn.Dropout(config.dropout)
  self.h = nn.ModuleList()
  for _ = 1, config.n_layer do
    self.h:append(Block(config))
  end
  self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
  self.config = config
end

---The projections that add to the residual stream start smaller, so that its size does not grow with depth.
function GPT2:reset_parameters()
  for name, parameter in self:named_parameters() do
    if parameter.ndim == 2 then
      local depth = name:find("c_proj") and 2 * self.config.n_layer or 1
      nn.init.normal_(parameter, 0, WEIGHT_STD / math.sqrt(depth))
    else
      nn.init.constant_(parameter, name:find("bias$") and 0 or 1)
    end
  end
end

---An empty cache, for calls that each continue the one before.
---@return tide.models.KeyValueCache
function GPT2:new_cache()
  return KeyValueCache.new(self.config.n_positions)
end

---The last hidden state of each token.
---@param ids tide.Tensor shape (N, T)
---@param cache? tide.models.KeyValueCache holds the tokens before these, and then these too
---@return tide.Tensor # shape (N, T, n_embd)
function GPT2:features(ids, cache)
  errors.check(core.is_tensor(ids) and ids.ndim == 2, "GPT2: ids must be a tensor of shape (N, T), not %s",
    errors.describe(ids))
  errors.check(cache == nil or getmetatable(cache) == KeyValueCache,
    "GPT2: the cache must come from new_cache, not be %s", errors.describe(cache))
  local past, count = cache and cache.length or 0, ids:size(2)
  errors.check(past + count <= self.config.n_positions, "GPT2: %d tokens do not fit in a context of %d", past + count,
    self.config.n_positions)
  local x = self.drop(self.wte(ids) + self.wpe(ops.arange(past + 1, past + count + 1, { device = ids.device })))
  for _, block in ipairs(self.h) do
    x = block(x, cache)
  end
  if cache then
    cache.length = past + count
  end
  return self.ln_f(x)
end

---@param features tide.Tensor shape (..., n_embd)
---@return tide.Tensor # shape (..., vocab_size)
function GPT2:logits(features)
  return F.linear(features, self.wte.weight)
end

---@param ids tide.Tensor shape (N, T)
---@param cache? tide.models.KeyValueCache
---@return tide.Tensor # for each token, the logits of the next: (N, T, vocab_size)
function GPT2:forward(ids, cache)
  return self:logits(self:features(ids, cache))
end

GPT2.generate = generation.generate

return GPT2
