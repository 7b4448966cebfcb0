-- Runs every conformance case and compares the failures with unsupported.txt. Any difference fails, in either
-- direction, so a regression shows and the list cannot hide what has since been written.
--   build/tide spec/conformance/run.lua FOLDER [--update]
local folder, is_update = arg[1], arg[2] == "--update"
local LIST = arg[0]:gsub("run%.lua$", "unsupported.txt")
local HEADER = [[
# Files of run.lua and groups of data.lua, each with the number of its cases that need what tide does not have yet.
# `make conformance-update` rewrites this list.
]]

if not io.open(folder .. "/run.lua") then
  print(("Skipping the conformance cases: there is no %s."):format(folder))
  return
end

local failures, reports, passed = {}, {}, 0

-- Returns the output of a script that has run to its end, and the number of failures that it reports.
local function run(script)
  local process <close> = assert(io.popen(("'%s' '%s/%s' 2>&1"):format(arg[-1], folder, script)))
  local output = process:read("a")
  local passes, fails = output:match("(%d+) passed, (%d+) failed\n$")
  assert(passes, ("%s did not finish:\n%s"):format(script, output:sub(-2000)))
  passed = passed + tonumber(passes)
  return output, tonumber(fails)
end

local function record(name, count, report)
  failures[name], reports[name] = (failures[name] or 0) + count, (reports[name] or "") .. report
  return count
end

local output, unexplained = run("run.lua")
for report, count, name in output:gmatch("(FAIL .-\n)  %((%d+) of %d+ failed in (%S+)%.jsonl%)") do
  unexplained = unexplained - record(name, tonumber(count), report)
end
local data_output, data_failures = run("data.lua")
for report, group in data_output:gmatch("(FAIL (%w+)[^\n]*\n)") do
  data_failures = data_failures - record("data/" .. group, 1, report)
end
assert(unexplained == 0 and data_failures == 0, "the scripts count failures that they do not name")

local function sorted_names(...)
  local names, seen = {}, {}
  for _, counts in ipairs({ ... }) do
    for name in pairs(counts) do
      names[#names + 1], seen[name] = not seen[name] and name or nil, true
    end
  end
  table.sort(names)
  return names
end

if is_update then
  local file <close> = assert(io.open(LIST, "w"))
  assert(file:write(HEADER))
  for _, name in ipairs(sorted_names(failures)) do
    assert(file:write(name, " ", failures[name], "\n"))
  end
end

local expected = {}
for line in io.lines(LIST) do
  local name, count = line:match("^([^#]%S*) (%d+)$")
  if name then
    expected[name] = tonumber(count)
  end
end

local failed, unsupported = 0, 0
for _, name in ipairs(sorted_names(failures, expected)) do
  local actual, listed = failures[name] or 0, expected[name] or 0
  failed, unsupported = failed + math.abs(actual - listed), unsupported + math.min(actual, listed)
  if actual > listed then
    print(("%s: %d cases fail, but the list allows %d\n%s"):format(name, actual, listed, reports[name]))
  elseif actual < listed then
    print(("%s: %d cases fail, but the list says %d; run `make conformance-update`"):format(name, actual, listed))
  end
end
print(("%d cases are listed as not supported yet"):format(unsupported))
print(("%d passed, %d failed"):format(passed, failed))
os.exit(failed == 0)
