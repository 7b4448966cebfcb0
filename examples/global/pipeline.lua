-- A network in two stages, on the first rank and the last. A rank skips the other's work at once, so while the second
-- stage is busy with one micro-batch, the first is already on the next; and likewise on the way back.
--   mpirun --bind-to none -n 2 tide examples/global/pipeline.lua
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local BATCH_SIZE, MICRO_BATCHES, STEPS = 256, 4, 10

tide.manual_seed(1)
local whole = tide.sbp.broadcast
local first, second = tide.placement("cpu", { 0 }), tide.placement("cpu", { tide.env.get_world_size() - 1 })
local front = nn.Sequential({ nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU() }):to_global(first, whole)
local back = nn.Sequential({ nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 4) }):to_global(second, whole)
local optimizer = tide.optim.SGD({ { params = front:parameters() }, { params = back:parameters() } }, { lr = 0.5 })

-- The class is the place of the largest of the first four features.
local inputs = tide.randn(BATCH_SIZE, 32, { placement = first, sbp = whole })
local labels = inputs[{ {}, { 1, 4 } }]:argmax(2):to_global(second)

for step = 1, STEPS do
  local losses, label_chunks = {}, labels:chunk(MICRO_BATCHES)
  for i, chunk in ipairs(inputs:chunk(MICRO_BATCHES)) do
    losses[i] = F.cross_entropy(back(front(chunk):to_global(second)), label_chunks[i]) / MICRO_BATCHES
  end
  optimizer:zero_grad()
  for _, loss in ipairs(losses) do
    loss:backward()
  end
  optimizer:step()
  local line = ("step %d  loss %.6f"):format(step, tide.stack(losses):sum():item())
  if tide.env.get_rank() == 0 then
    print(line)
  end
end
