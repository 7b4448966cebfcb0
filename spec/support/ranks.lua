-- Runs the tide command on several ranks.
local ranks = {}

local PROGRAM = arg[-1]
local FOLDER = PROGRAM:match("^.*/") or ""

-- Ranks talk through shared memory alone, and give up their core while they wait.
local MPIRUN = "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca pml ob1"
local ON_ONE_MACHINE = "--mca btl self,vader --mca oob_tcp_if_include lo"

local function succeeds(command)
  return os.execute(command .. " >/dev/null 2>&1") == true
end

ranks.are_available = succeeds("command -v mpirun") and succeeds(("test -f '%slibtide-mpi.so'"):format(FOLDER))
ranks.is_sanitized = os.getenv("ASAN_OPTIONS") ~= nil

-- `it`, or `pending` on a machine without MPI.
function ranks.need_mpi(it, pending)
  return ranks.are_available and it or function(name) pending(name .. " (skipped: Open MPI is not installed)") end
end

-- Returns what the command printed and its status, which is 124 if it hung. Open MPI never frees what it holds.
function ranks.shell(command)
  local pipe = assert(io.popen(("ASAN_OPTIONS=detect_leaks=0 timeout 300 %s 2>&1 </dev/null"):format(command)))
  local output = pipe:read("a")
  return output, select(3, pipe:close())
end

function ranks.command(count, words, network)
  return ("%s %s -n %d %s"):format(MPIRUN, network or ON_ONE_MACHINE, count, words)
end

-- One rank runs without mpirun.
function ranks.run(count, words)
  words = PROGRAM .. " " .. words
  return ranks.shell(count == 1 and words or ranks.command(count, words))
end

-- The same for a run that must succeed.
function ranks.check(count, words)
  local output, status = ranks.run(count, words)
  assert(status == 0, output)
  return output
end

return ranks
