-- How much faster the ranks train the `cnn` workload than one process does, each on one thread:
--   mpirun --bind-to none -n 2 build/tide bench/ranks.lua [ROUNDS]
-- Rounds of the two take turns, so that both meet the same noise. Alone, rank 0 runs the plain workload, which pays
-- nothing for global tensors, while the others sleep.
local json = require("dkjson")
local tide = require("tide")

local ROUNDS, WARM_UP, STEPS_PER_ROUND = math.tointeger(tonumber(arg[1] or "25")), 2, 5
local SETTLING_STEPS = 3 -- until the allocator's cache holds this workload's sizes, and not the other's

local workloads = dofile((arg[0]:match("^.*/") or "") .. "workloads.lua")
local is_first = tide.env.get_rank() == 0

local function with_split_batch(f)
  local split
  return function(x, y)
    split = split or { x:to_global(nil, tide.sbp.split(1)), y:to_global(nil, tide.sbp.split(1)) }
    return f(table.unpack(split))
  end
end

local function milliseconds(step)
  tide.comm.barrier()
  for _ = 1, SETTLING_STEPS do
    step()
  end
  local start = tide.time()
  for _ = 1, STEPS_PER_ROUND do
    step()
  end
  return 1e3 * (tide.time() - start) / STEPS_PER_ROUND
end

local function median(values)
  table.sort(values)
  return tonumber(("%.3f"):format(values[(#values + 1) // 2]))
end

tide.set_num_threads(1)
tide.manual_seed(0)
local shared_step = workloads.cnn({ device = tide.placement.all("cpu").device, compiled = with_split_batch })
local lone_step = is_first and workloads.cnn({ device = "cpu", compiled = function(f) return f end }) or function() end

local lone, shared, ratios = {}, {}, {}
for round = 1 - WARM_UP, ROUNDS do
  local alone, together = milliseconds(lone_step), milliseconds(shared_step)
  if round > 0 then
    lone[round], shared[round], ratios[round] = alone, together, alone / together
  end
end
if is_first then
  local line = {
    workload = "cnn", ranks = tide.env.get_world_size(), ms_alone = median(lone), ms = median(shared),
    speedup = median(ratios),
  }
  print(json.encode(line, { keyorder = { "workload", "ranks", "ms_alone", "ms", "speedup" } }))
end
