-- What the specs in spec/cuda share.
local checks = require("spec.support.checks")
local tide = require("tide")
local trials = require("spec.support.trials")

local gpu = {}

-- Every kernel takes a twentieth of a second to compile, so by default the specs try fewer combinations.
gpu.is_thorough = os.getenv("TIDE_THOROUGH") ~= nil

-- `describe`, or `pending` on a machine without a GPU.
function gpu.need(describe, pending)
  return tide.cuda.is_available() and describe or function(name) pending(name .. " (skipped: there is no GPU)") end
end

function gpu.is_simulated()
  return tide.cuda.get_device_capability() == 99
end

-- Checks that f(device) returns the same tensors for "cuda" as for "cpu".
function gpu.check_same(f)
  local function run(device)
    tide.manual_seed(1)
    local seen = {}
    for i, x in ipairs({ f(device) }) do
      assert(x.device:find(device), ("result %d is on %s"):format(i, x.device))
      seen[i] = { name = "result " .. i, value = x:detach():cpu() }
    end
    assert(#seen > 0, "there is nothing to compare")
    return seen
  end
  local problem = trials.first_mismatch(run("cpu"), run("cuda"))
  assert(not problem, problem)
end

-- Runs code in a new process, and returns what the simulated driver counted (see simulator.h). A real one counts
-- nothing, so there the test is made `pending`.
function gpu.count(pending, code)
  local folder <close> = checks.temporary_folder()
  local path = folder.path .. "/counts"
  local output, status = checks.run('local tide = require("tide")\n' .. code, "TIDE_SIMULATOR_COUNTS=" .. path)
  assert(status == 0, output)
  local counts = loadfile(path)
  return counts and counts() or pending("only the simulator counts calls")
end

return gpu
