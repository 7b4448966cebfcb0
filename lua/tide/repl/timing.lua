---`%time` and `%timeit`.
local core = require("tide.core")

local timing = {}

local ROUNDS, SECONDS_PER_ROUND, MOST_SECONDS = 7, 0.1, 3
local UNITS = { { "s", 1 }, { "ms", 1e-3 }, { "µs", 1e-6 }, { "ns", 1e-9 } }

---"12.3 ms"
---@param seconds number
---@return string
function timing.show(seconds)
  local unit = 1
  while UNITS[unit + 1] and seconds < UNITS[unit][2] * 0.9995 do
    unit = unit + 1
  end
  local amount = seconds / UNITS[unit][2]
  return (amount >= 100 and "%.0f %s" or "%.3g %s"):format(amount, UNITS[unit][1])
end

---@param f function
---@param runs integer
---@return number seconds
local function time_runs(f, runs)
  local start = core.time()
  for _ = 1, runs do
    f()
  end
  return core.time() - start
end

---The runs that find how many make a round also warm the caches.
---@param f function
---@return string report
function timing.repeatedly(f)
  local runs, seconds = 1, time_runs(f, 1)
  while seconds < SECONDS_PER_ROUND do
    runs = runs * (seconds < SECONDS_PER_ROUND / 10 and 10 or 2)
    seconds = time_runs(f, runs)
  end
  local times = {}
  for round = 1, math.max(1, math.min(ROUNDS, MOST_SECONDS // seconds)) do
    times[round] = time_runs(f, runs) / runs
  end
  table.sort(times)
  return ("%s per run (median of %d rounds of %d; best %s)"):format(timing.show(times[#times // 2 + 1]), #times, runs,
    timing.show(times[1]))
end

return timing
