-- A transformer block whose heads and hidden units are divided among the ranks, as Megatron-LM divides them. The
-- block is written for one process. Going forward, the ranks communicate twice: once for each residual sum.
--   mpirun --bind-to none -n 2 tide examples/global/tensor_parallel.lua
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local WIDTH, HEADS, STEPS = 96, 12, 10

local Block = nn.Module:extend("Block")

function Block:init()
  self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
  self.query, self.key, self.value = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
  self.merge = nn.Linear(WIDTH, WIDTH)
  self.widen, self.shrink = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)
end

local function heads(x)
  return x:unflatten(3, { HEADS, -1 }):transpose(2, 3)
end

function Block:forward(x)
  local h = self.attention_norm(x)
  local query, key, value = heads(self.query(h)), heads(self.key(h)), heads(self.value(h))
  h = F.scaled_dot_product_attention(query, key, value, { is_causal = true })
  x = x + self.merge(h:transpose(2, 3):flatten(3))
  return x + self.shrink(F.gelu(self.widen(self.mlp_norm(x))))
end

tide.manual_seed(1)
local everyone, sbp = tide.placement.all("cpu"), tide.sbp
local block = Block():to_global(everyone, sbp.broadcast)
for _, name in ipairs({ "query", "key", "value", "widen" }) do
  block[name]:to_global(nil, sbp.split(1)) -- by output features
end
for _, name in ipairs({ "merge", "shrink" }) do
  block[name].weight.data = block[name].weight:detach():to_global(nil, sbp.split(2)) -- by input features
end

-- It learns to give each position the one before it.
local x = tide.randn(4, 16, WIDTH, { placement = everyone, sbp = sbp.broadcast })
local target = x:roll(1, 2)
local optimizer = tide.optim.SGD(block:parameters(), { lr = 1 })
for step = 1, STEPS do
  local loss = F.mse_loss(block(x), target)
  optimizer:zero_grad()
  loss:backward()
  optimizer:step()
  local line = ("step %d  loss %.6f"):format(step, loss:item())
  if tide.env.get_rank() == 0 then
    print(line)
  end
end
