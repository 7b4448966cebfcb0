-- Learns to play catch.c from its pixels while the game runs, by the policy gradient.
local screen = ... -- u8[height, width], which the game redraws before each call of `act`
local tide = require("tide")
local nn, Categorical = tide.nn, tide.distributions.Categorical

local MOVES, BALLS_PER_UPDATE, CURIOSITY = 3, 16, 0.1

tide.manual_seed(1)
local policy = nn.Sequential({ nn.Linear(screen:numel(), 128), nn.ReLU(), nn.Linear(128, MOVES) })
local optimizer = tide.optim.Adam(policy:parameters(), { lr = 0.025 })

-- One item for each frame since the last update.
local views, moves, rewards = {}, {}, {}
local balls = 0

local function learn()
  local choices = Categorical({ logits = policy(tide.stack(views)) })
  local reward = tide.tensor(rewards, { dtype = "float32" })
  local gain = choices:log_prob(tide.stack(moves)) * (reward - reward:mean()) + CURIOSITY * choices:entropy()
  optimizer:zero_grad()
  gain:mean():neg():backward()
  optimizer:step()
  views, moves, rewards = {}, {}, {}
end

local agent = {}

---@return integer move 1 is left, 2 stays and 3 is right
function agent.act()
  local _ <close> = tide.no_grad()
  local view = screen:flatten() / 255 -- a new tensor, which the next frame leaves alone
  local move = Categorical({ logits = policy(view) }):sample()
  table.insert(views, view)
  table.insert(moves, move)
  return move:item()
end

---Credits every move since the last ball landed.
---@param reward number
function agent.reward(reward)
  for frame = #rewards + 1, #moves do
    rewards[frame] = reward
  end
  balls = balls + 1
  if balls % BALLS_PER_UPDATE == 0 then
    learn()
  end
end

return agent
