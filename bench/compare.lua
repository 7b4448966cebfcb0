-- Runs tide and its peers in turns, each in a process of its own, and prints a table.
--   build/tide bench/compare.lua --python PYTHON [--device cuda] [--limits PROGRAM] [WORKLOAD...]
local argparse = require("argparse")
local json = require("dkjson")

local here = arg[0]:match("^.*/") or ""
local Contender = dofile(here .. "contender.lua")
local floor_of = dofile(here .. "floors.lua")
local workloads = dofile(here .. "workloads.lua")

-- The peer's time over tide's. The peer is the fastest, except that on a GPU eager meets eager.
local CPU_TARGETS = {
  op = 5, mlp = 2, cnn = 1.8, cnn3d = 1.3, bn3d = 1.6, resnet = 1.4, infer = 1.15, gpt = 2.2, jpeg = 2,
}
local GPU_TARGETS = {
  eager = { op = 1.5, mlp = 2, cnn = 1.5, cnn3d = 1, bn3d = 1, resnet = 1, infer = 1.5, gpt = 1 },
  compile = { mlp = 1.5, cnn = 1.5, cnn3d = 1, bn3d = 1, resnet = 1, infer = 1, gpt = 1 },
}

-- What peers/other_peers.py runs.
local OTHER_PEERS = { mlp = "jax", gpt = "jax", infer = "onnxruntime" }
-- What has nothing to compile.
local HAS_NO_STEP = { op = true, jpeg = true }
-- A peer that takes this many times as long as another is not timed again.
local HOPELESS = 1.5

local parser = argparse("bench/compare.lua", "Times tide beside PyTorch and the peers that can beat it.")
parser:argument("workloads", "all of them by default"):args("*"):choices(workloads)
parser:option("--python", "an interpreter that has the packages of bench/peers/requirements.txt", "python3")
parser:option("--device", nil, "cpu"):choices({ "cpu", "cuda" })
parser:option("--limits", "bench/limits.c, built; it gives the floors")
parser:option("--rounds", "turns that each takes on the CPU", "5"):convert(tonumber)
parser:flag("--no-torch-compile", "leave out torch.compile, which takes minutes to start")
local args = parser:parse()

-- A GPU's speed does not drift, and its memory would not hold all the contenders at once.
local is_gpu = args.device == "cuda"
local rounds, seconds = is_gpu and 1 or args.rounds, is_gpu and "2" or "0.4"

local function tide_contenders(workload)
  local contenders = {}
  for i, mode in ipairs(HAS_NO_STEP[workload] and { "eager" } or { "eager", "compile" }) do
    contenders[i] = Contender.new(mode, {
      arg[-1], here .. "run.lua", "--rounds", "--seconds", seconds, "--device", args.device, "--mode", mode, workload,
    })
  end
  return contenders
end

-- The first is PyTorch's plain way, whose memory tide's is compared with.
local function peer_contenders(workload)
  local peers = {}
  local function add(name, ...)
    table.insert(peers, Contender.new(name, { args.python, here .. "rounds.py", seconds, ... }))
  end

  if workload == "jpeg" then
    local photos = dofile(here .. "photos.lua")
    add("torchvision", "torch_jpeg.py", photos.root .. "/images", "--decoder", "torchvision")
    add("pillow", "torch_jpeg.py", photos.root .. "/images", "--decoder", "pillow")
    return peers
  end
  local modes = (HAS_NO_STEP[workload] or args.no_torch_compile) and { "eager" }
    or { "eager", "compile", is_gpu and "graphs" or nil }
  for _, mode in ipairs(modes) do
    add("torch " .. mode, "torch_bench.py", "--device", args.device, "--mode", mode, workload)
  end
  if OTHER_PEERS[workload] and not is_gpu then
    add(OTHER_PEERS[workload], "other_peers.py", workload)
  end
  return peers
end

local function fastest_of(peers)
  local fastest = peers[1]
  for _, peer in ipairs(peers) do
    fastest = (peer.ms or math.huge) < (fastest.ms or math.huge) and peer or fastest
  end
  return fastest
end

-- Short turns, because a shared host's speed drifts within minutes.
local function race(ours, peers)
  local everyone = table.move(peers, 1, #peers, #ours + 1, { table.unpack(ours) })
  for round = 1, rounds do
    for _, contender in ipairs(everyone) do
      contender:run_round()
      if round == rounds then
        contender:stop()
      end
    end
    for _, peer in ipairs(peers) do
      if peer.ms and peer.ms > HOPELESS * fastest_of(peers).ms then
        peer:stop()
      end
    end
  end
  return everyone
end

local function measure_limits()
  local process <close> = assert(io.popen(Contender.shell_command({ args.limits })))
  local limits = assert(json.decode(process:read("a")))
  print(("%d cores: %.0f GFLOP/s in float32, %.0f GB/s\n"):format(limits.cores, limits.flops / 1e9,
    limits.bandwidth / 1e9))
  return limits
end

local function row(...)
  print(("%-8s  %-7s  %8s  %-13s  %8s  %6s  %-11s  %8s  %8s  %7s  %8s"):format(...))
  io.stdout:flush()
end

local function cell(format, value)
  return value and format:format(value) or ""
end

local function report(workload, ours, peers, floor)
  local peer = is_gpu and ours.name == "eager" and peers[1] or fastest_of(peers)
  local target = (is_gpu and GPU_TARGETS[ours.name] or CPU_TARGETS)[workload]
  local ratio = ours.ms and peer.ms and peer.ms / ours.ms
  row(workload, ours.name, cell("%.4g", ours.ms), peer.name, cell("%.4g", peer.ms), cell("%.2f", ratio),
    ("%.2f %s"):format(target, ratio and ratio >= target and "met" or "MISSED"), cell("%.3g", floor),
    cell("%.0f%%", floor and ours.ms and 100 * floor / ours.ms), cell("%d", ours.megabytes),
    cell("%d", workload ~= "jpeg" and peers[1].megabytes)) -- there it leaves out the loader's processes
end

local limits = args.limits and not is_gpu and measure_limits()
local has_failed = false
row("workload", "mode", "tide ms", "peer", "peer ms", "ratio", "target", "floor ms", "of floor", "tide MB", "torch MB")
for _, workload in ipairs(#args.workloads > 0 and args.workloads or workloads) do
  if not is_gpu or GPU_TARGETS.eager[workload] then
    local ours, peers = tide_contenders(workload), peer_contenders(workload)
    for _, contender in ipairs(race(ours, peers)) do
      if not contender.ms then
        io.stderr:write(("failed: %s\n"):format(contender.command))
        -- tide is compared with the fastest mode that runs, and torch.compile needs compilers that may be missing.
        has_failed = has_failed or not (contender.name == "torch compile" or contender.name == "torch graphs")
      end
    end
    for _, contender in ipairs(ours) do
      report(workload, contender, peers, limits and floor_of(workload, limits))
    end
  end
end
os.exit(not has_failed)
