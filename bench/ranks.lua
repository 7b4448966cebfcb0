-- The `cnn` workload with its batch split over the ranks, each on one thread. Compare the milliseconds of
--   build/tide bench/ranks.lua    and    mpirun --bind-to none -n 2 build/tide bench/ranks.lua
-- One process runs the plain workload, so it pays nothing for global tensors.
local json = require("dkjson")
local tide = require("tide")

local WARM_UP, ROUNDS, STEPS_PER_ROUND = 5, 15, 5

local ranks = tide.env.get_world_size()
local workloads = dofile((arg[0]:match("^.*/") or "") .. "workloads.lua")
local bench = { device = "cpu", compiled = function(f) return f end }
if ranks > 1 then
  bench.device = tide.placement.all("cpu").device
  bench.compiled = function(f)
    local split
    return function(x, y)
      split = split or { x:to_global(nil, tide.sbp.split(1)), y:to_global(nil, tide.sbp.split(1)) }
      return f(table.unpack(split))
    end
  end
end

tide.set_num_threads(1)
tide.manual_seed(0)
local step, times = workloads.cnn(bench), {}
for _ = 1, WARM_UP do
  step()
end
for round = 1, ROUNDS do
  local start = tide.time()
  for _ = 1, STEPS_PER_ROUND do
    step()
  end
  times[round] = 1e3 * (tide.time() - start) / STEPS_PER_ROUND
end
table.sort(times)
if tide.env.get_rank() == 0 then
  local line = { workload = "cnn", ranks = ranks, ms = tonumber(("%.3f"):format(times[(ROUNDS + 1) // 2])) }
  print(json.encode(line, { keyorder = { "workload", "ranks", "ms" } }))
end
