-- Runs random programs in a process of their own, with a scratch folder as the current one.
local checks = require("spec.support.checks")
local files = require("spec.support.files")

local TIDE = arg[-1]

-- A program that fills Lua's heap, which tide.limit_memory does not count, must not take the machine with it.
local MEGABYTES = 2000
local SANITIZER_OPTIONS = os.getenv("ASAN_OPTIONS")
local LIMITS = SANITIZER_OPTIONS
  and ("export ASAN_OPTIONS='%s:handle_abort=1:hard_rss_limit_mb=%d'"):format(SANITIZER_OPTIONS, MEGABYTES)
  or ("ulimit -d %d"):format(MEGABYTES * 1000)

-- Gives true and a summary, or false and what went wrong, with the program that was running.
return function(seed, calls)
  local scratch <close> = checks.temporary_folder()
  local folder = scratch.path
  local succeeded = os.execute(("%s; OMP_NUM_THREADS=2 %s spec/robustness/fuzzer/worker.lua '%s' %d %d"
    .. " </dev/null >/dev/null 2>'%s/errors'"):format(LIMITS, TIDE, folder, seed, calls, folder)) == true
  local report = succeeded and files.read(folder .. "/summary")
    or files.shell("cd '%s'; tail -n 80 errors; cat journal", folder)
  return succeeded, report
end
