-- Trains a 3-d U-Net to find a ball and a box in noisy volumes. The two are equally bright, so only their shapes
-- tell them apart.
local argparse = require("argparse")
local tide = require("tide")
local F = tide.nn.functional

local SIDE, BATCH_SIZE, NOISE, PEAK_RATE = 24, 4, 0.3, 1e-2
local BACKGROUND, BALL, BOX = 1, 2, 3

local parser = argparse("segment_volumes.lua", "Segment synthetic volumes with a 3-d U-Net.")
parser:option("--steps", "Batches to train on.", "300", math.tointeger)
parser:option("--device", "Where to run: cpu or cuda.", "cpu")
parser:option("--seed", "The same seed gives the same run.", "1", math.tointeger)
local args = parser:parse()

-- Data

local ruler = tide.arange(SIDE, { dtype = "float32" })
local voxels = tide.stack(tide.meshgrid({ ruler, ruler, ruler }, { indexing = "ij" }))

-- How far each voxel is along each axis, in radii, from a random point in each volume: (N, 3, D, H, W).
local function random_offsets(least_radius, greatest_radius)
  local radii = tide.empty(BATCH_SIZE, 1, 1, 1, 1):uniform_(least_radius, greatest_radius)
  local middles = radii + tide.rand(BATCH_SIZE, 3, 1, 1, 1) * (SIDE - 1 - 2 * radii)
  return (voxels - middles):abs() / radii
end

-- Volumes of shape (N, 1, D, H, W), and the class of each voxel.
local function random_batch()
  local is_ball, is_box = (random_offsets(4, 6) ^ 2):sum(2):lt(1), random_offsets(3, 5):amax(2):lt(1)
  local labels = tide.where(is_ball, BALL, tide.where(is_box, BOX, BACKGROUND))
  local volumes = (is_ball | is_box):float():unsqueeze(2)
  return (volumes + NOISE * tide.randn_like(volumes)):to(args.device), labels:to(args.device)
end

-- Training and testing

local function train(model)
  local optimizer = tide.optim.AdamW(model:parameters(), { lr = PEAK_RATE })
  local schedule = tide.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, { total_steps = args.steps })

  model:train() -- each BatchNorm3d uses the batch's statistics, and keeps their running means
  local bar <close> = tide.progress(args.steps, "training")
  for _ = 1, args.steps do
    local volumes, labels = random_batch()
    local loss = F.cross_entropy(model(volumes), labels)
    optimizer:zero_grad()
    loss:backward()
    optimizer:step()
    schedule:step()
    bar:advance({ loss = loss })
  end
end

-- Dice's score: 1 if the two masks are equal, and 0 if they share nothing.
local function dice(found, wanted)
  return (2 * (found & wanted):sum() / (found:sum() + wanted:sum())):item()
end

local function test(model)
  model:eval() -- now it uses those means
  local _ <close> = tide.no_grad()
  local found, wanted = {}, {}
  for i = 1, 8 do
    local volumes, labels = random_batch()
    found[i], wanted[i] = model(volumes):argmax(2), labels
  end
  found, wanted = tide.cat(found), tide.cat(wanted)
  return dice(found:eq(BALL), wanted:eq(BALL)), dice(found:eq(BOX), wanted:eq(BOX))
end

tide.manual_seed(args.seed)
local model = tide.models.UNet3d(1, 3, { widths = { 16, 32, 64 } }):to(args.device)
train(model)
print(("Dice score: balls %.3f, boxes %.3f"):format(test(model)))
