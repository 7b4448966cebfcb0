-- tide's side of the benchmark. It measures as peers/torch_bench.py does, and prints the same JSON lines.
--   build/tide bench/run.lua [--device D] [--mode eager|compile] [--seconds S] [--rounds] [WORKLOAD...]
local argparse = require("argparse")
local json = require("dkjson")
local tide = require("tide")

local workloads = dofile((arg[0]:match("^.*/") or "") .. "workloads.lua")

local function rounded(value, decimals)
  return tonumber(("%." .. decimals .. "f"):format(value))
end

local function median(values)
  table.sort(values)
  return (values[(#values + 1) // 2] + values[#values // 2 + 1]) / 2
end

-- Since the process started, so ask for one workload at a time when it matters.
local function peak_megabytes(bench)
  if bench.is_gpu then
    return tide.memory_stats(bench.device).peak >> 20
  end
  local status <close> = assert(io.open("/proc/self/status"))
  return tonumber(status:read("a"):match("VmHWM:%s*(%d+) kB")) // 1024
end

-- The median of timed batches of about 50 ms each, after warm-up.
local function measure(bench, step, seconds)
  local function timed(count)
    local start = tide.time()
    for _ = 1, count do
      step()
    end
    if bench.is_gpu then
      tide.cuda.synchronize()
    end
    return (tide.time() - start) / count
  end

  local first = timed(1)
  timed(3)
  local count = math.max(1, math.floor(0.05 / timed(1) + 0.5))
  local samples, stop = {}, tide.time() + seconds
  while #samples < 5 or tide.time() < stop do
    samples[#samples + 1] = timed(count)
  end
  return {
    ms = rounded(1e3 * median(samples), 4),
    first_step_s = rounded(first, 2),
    peak_mb = peak_megabytes(bench),
  }
end

local parser = argparse("bench/run.lua", "Times tide on the benchmark's workloads.")
parser:argument("workloads", "all of them by default"):args("*"):choices(workloads)
parser:option("--device", nil, "cpu")
parser:option("--mode", nil, "eager"):choices({ "eager", "compile" })
parser:option("--seconds", "time spent sampling each workload", "2"):convert(tonumber)
parser:flag("--rounds", "measure again for each line of standard input")
local args = parser:parse()

local bench = {
  device = args.device,
  is_gpu = args.device ~= "cpu",
  compiled = args.mode == "compile" and tide.compile or function(f) return f end,
}
if bench.is_gpu then
  tide.cuda.allow_tf32({ convolution = true }) -- as PyTorch does by default
end
for _, name in ipairs(#args.workloads > 0 and args.workloads or workloads) do
  tide.manual_seed(0)
  local step = workloads[name](bench)
  repeat
    local line = measure(bench, step, args.seconds)
    line.workload, line.device, line.mode = name, args.device, args.mode
    print(json.encode(line, { keyorder = { "workload", "device", "mode", "ms", "first_step_s", "peak_mb" } }))
    io.stdout:flush()
  until not (args.rounds and io.read())
end
