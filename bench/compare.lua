-- Runs tide and its peers in turn, each workload in a process of its own, and prints a table.
--   build/tide bench/compare.lua --python PYTHON [WORKLOAD...]
local argparse = require("argparse")
local json = require("dkjson")

local here = arg[0]:match("^.*/") or ""
local workloads = dofile(here .. "workloads.lua")

-- What peers/other_peers.py can run.
local HAS_OTHER_PEER = { mlp = true, gpt = true, infer = true }
-- What has nothing to compile.
local HAS_NO_STEP = { op = true, jpeg = true }

local parser = argparse("bench/compare.lua", "Times tide beside PyTorch and the peers that can beat it.")
parser:argument("workloads", "all of them by default"):args("*"):choices(workloads)
parser:option("--python", "an interpreter that has the packages of bench/peers/requirements.txt", "python3")
local args = parser:parse()

local function quoted(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

local has_failed = false

-- The figures that a script prints for one workload, or nil if it fails.
local function figures(interpreter, script, workload, arguments)
  local command = ("%s %s %s"):format(quoted(interpreter), quoted(here .. script), arguments or workload)
  local process = assert(io.popen(command))
  local line = process:read("a"):match("({[^\n]*})%s*$")
  if process:close() and line then
    return json.decode(line)
  end
  has_failed = true
  io.stderr:write(("%s failed on %s\n"):format(script, workload))
end

local function row(...)
  print(("%-8s  %9s  %11s  %-11s  %9s  %10s  %13s  %7s  %7s"):format(...))
  io.stdout:flush()
end

local function milliseconds(result)
  return result and ("%.4g"):format(result.ms) or ""
end

local function ratio(theirs, ours)
  return theirs and ours and ("%.2f"):format(theirs.ms / ours.ms) or ""
end

row("workload", "eager ms", "compiled ms", "peer", "peer ms", "peer/eager", "peer/compiled", "tide MB", "peer MB")
for _, workload in ipairs(#args.workloads > 0 and args.workloads or workloads) do
  local eager = figures(arg[-1], "run.lua", workload)
  local compiled = not HAS_NO_STEP[workload] and figures(arg[-1], "run.lua", workload, "--mode compile " .. workload)
  local function compare(peer, theirs)
    row(workload, milliseconds(eager), milliseconds(compiled), peer, milliseconds(theirs), ratio(theirs, eager),
      ratio(theirs, compiled), eager and eager.peak_mb or "", theirs and theirs.peak_mb or "")
  end

  if workload == "jpeg" then
    local folder = quoted(dofile(here .. "photos.lua").root .. "/images")
    for _, decoder in ipairs({ "torchvision", "pillow" }) do
      compare(decoder, figures(args.python, "peers/torch_jpeg.py", workload, folder .. " --decoder " .. decoder))
    end
  else
    compare("torch eager", figures(args.python, "peers/torch_bench.py", workload))
  end
  if HAS_OTHER_PEER[workload] then
    local theirs = figures(args.python, "peers/other_peers.py", workload)
    compare(theirs and theirs.mode or "other", theirs)
  end
end
os.exit(not has_failed)
