-- Trains for 100,000 steps from a loader with a thread, and fails if resident memory grows: soak.lua eager|compiled
local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local STEPS, WARM_UP = 100000, 10000
-- The smallest block that malloc gives, lost once in each step, would be nearly three times this.
local MOST_GROWTH_KB = 1000

local function resident_kb()
  return tonumber(files.read("/proc/self/status"):match("VmRSS:%s*(%d+)"))
end

local folder <close> = checks.temporary_folder()
local writer = tide.data.RecordWriter(folder.path)
for i = 1, 202 do
  writer:write({ x = tide.randn(16):tolist(), label = i % 3 + 1 })
end
writer:close()
local loader = tide.data.DataLoader(tide.data.RecordDataset(folder.path), 4, { shuffle = true, num_workers = 1 })

local model = nn.Sequential({
  nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(8, 3),
})
local optimizer = tide.optim.AdamW(model:parameters())
local function train(labels, x)
  local loss = F.cross_entropy(model(x:view(-1, 1, 4, 4)), labels:view(-1))
  optimizer:zero_grad()
  loss:backward()
  optimizer:step()
end
local step = assert(({ eager = train, compiled = tide.compile(train) })[arg[1]], "say eager or compiled")

local steps, warm_kb = 0, nil
while steps < STEPS do
  for labels, x in loader:batches() do
    step(labels, x)
    steps = steps + 1
    warm_kb = steps == WARM_UP and resident_kb() or warm_kb
  end
end
local last_kb = resident_kb()
print(("%s: %d KB resident after %d steps, and %d KB after %d"):format(arg[1], warm_kb, WARM_UP, last_kb, steps))
assert(last_kb - warm_kb < MOST_GROWTH_KB, "resident memory has grown")
