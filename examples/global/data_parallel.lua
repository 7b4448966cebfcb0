-- The network of `make demo`, with each batch split over the ranks. Any number of them gives the same run, up to
-- rounding.
--   mpirun --bind-to none -n 2 tide examples/global/data_parallel.lua build/fashion-mnist
local argparse = require("argparse")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local EPOCHS, PEAK_RATE = 3, 3e-3

local parser = argparse("data_parallel.lua", "Train on Fashion-MNIST with every rank.")
parser:argument("folder", "The folder that holds the data set train.")
parser:option("--steps", "Stop after this many batches, for a short run.", nil, math.tointeger)
parser:option("--dtype", "In float32, rounding alone can tip a ReLU, and runs then drift apart.", "float32")
parser:flag("--shard-state", "Split the optimiser's state over the ranks.")
parser:flag("--compile", "Compile the step.")
parser:option("--out", "Where to save the weights.")
local args = parser:parse()

tide.manual_seed(1)
local everyone = tide.placement.all("cpu")

local layers = {}
for _, channels in ipairs({ { 1, 32 }, { 32, 64 } }) do
  local convolution = nn.Conv2d(channels[1], channels[2], 3, { padding = 1, bias = false })
  table.insert(layers, nn.Sequential({ convolution, nn.BatchNorm2d(channels[2]), nn.ReLU(true), nn.MaxPool2d(2) }))
end
table.insert(layers, nn.Sequential({ nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10) }))

-- These two lines are all that differ from one process: every rank has the weights, and its part of each batch.
local model = nn.Sequential(layers):to(args.dtype):to_global(everyone, tide.sbp.broadcast)
local options = { placement = everyone, sbp = tide.sbp.split(1) }

local images = tide.data.RecordDataset(args.folder .. "/train", { { "image", shape = { 1, 28, 28 } }, "label" })
local loader = tide.data.DataLoader(images, 128, true, options)
local optimizer = tide.optim.AdamW(model:parameters(), { lr = PEAK_RATE })
local schedule = tide.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, { total_steps = EPOCHS * #loader })
if args.shard_state then
  optimizer:shard_state()
end

local function step(pixels, labels)
  local loss = F.cross_entropy(model((pixels:to(args.dtype) - 72.9) / 90), labels)
  optimizer:zero_grad()
  loss:backward()
  optimizer:step()
  return loss
end
step = args.compile and tide.compile(step) or step

local function train()
  for _ = 1, EPOCHS do
    for pixels, labels in loader:batches() do
      local loss = step(pixels, labels):item() -- every rank reads it, since each has a term
      schedule:step()
      local done = schedule.last_epoch
      if tide.env.get_rank() == 0 and (done <= 20 or done % 50 == 0) then
        print(("step %d  loss %.6f"):format(done, loss))
      end
      if done == args.steps then
        return
      end
    end
  end
end

train()
if args.out then
  tide.save(model:state_dict(), args.out)
end
