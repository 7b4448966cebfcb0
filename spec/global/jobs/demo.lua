-- 20 float32 steps of the demo, alone and over the ranks. Rounding decides a few of the millions of ReLUs and pooling
-- windows, and each that goes the other way changes a gradient by a whole term. So here the ranks take those choices
-- from the lone run, which leaves all of the arithmetic to compare. It prints the greatest difference in the loss.
--   mpirun -n 2 build/tide spec/global/jobs/demo.lua FOLDER [INSTRUCTION_SET]
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local folder, isa = ...
local ALL = tide.placement.all("cpu")
if isa then
  require("tide.core").set_isa(isa)
end

local function split(x)
  return x:to_global(ALL, tide.sbp.broadcast):to_global(nil, tide.sbp.split(1))
end

local function stage(from, to)
  return nn.Sequential({ nn.Conv2d(from, to, 3, { padding = 1, bias = false }), nn.BatchNorm2d(to) })
end

-- `choose` gets each of the run's own choices, and gives the one to take.
local function new_step(device, choose)
  tide.manual_seed(1)
  local model = nn.Sequential({ stage(1, 32), stage(32, 64), nn.Linear(64 * 7 * 7, 128), nn.Linear(128, 10) })
  local optimizer = tide.optim.AdamW(model:to(device):parameters(), { lr = 3e-3 })
  local schedule = tide.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, { total_steps = 3 * 469 })
  local function relu(x) return x * choose(x:gt(0)) end
  local function pool(x)
    local places = choose(select(2, F.max_pool2d(x, 2, { return_indices = true })))
    return x:flatten(3):gather(3, places:flatten(3)):view(places.shape)
  end
  return function(x, labels)
    x = relu(pool(model[2](relu(pool(model[1](x))))))
    local loss = F.cross_entropy(model[4](relu(model[3](x:flatten(2)))), labels)
    optimizer:zero_grad()
    loss:backward()
    optimizer:step()
    schedule:step()
    return loss:item()
  end
end

local choices = {}
local alone = new_step("cpu", function(own)
  table.insert(choices, own)
  return own
end)
local together = new_step(ALL.device, function() return split(table.remove(choices, 1)) end)

local images = tide.data.RecordDataset(folder .. "/train", { { "image", shape = { 1, 28, 28 } }, "label" })
local differences = {}
for pixels, labels in tide.data.DataLoader(images, 128, true):batches() do
  local x = (pixels:float() - 72.9) / 90
  local expected = alone(x, labels)
  table.insert(differences, math.abs(together(split(x), split(labels)) - expected))
  if #differences == 20 then
    break
  end
end
if tide.env.get_rank() == 0 then
  print(tide.tensor(differences):max():item())
end
