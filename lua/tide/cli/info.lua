---`tide info`: what this build finds on this machine.
local core = require("tide.core")

local USAGE = [=[
Usage: tide info [-h]

Show the version, devices, instruction set, threads and libraries. An optional library that cannot
be loaded is marked MISSING.
]=]

---The paths of the shared libraries in this process, which is the only way to tell which build of each was found.
---@return string[]
local function loaded_libraries()
  local paths, seen = {}, {}
  for line in io.lines("/proc/self/maps") do
    local path = line:match("%s(/.*/lib[^/]*%.so[.%d]*)$")
    if path and not seen[path] then
      paths[#paths + 1], seen[path] = path, true
    end
  end
  table.sort(paths)
  return paths
end

---@param label string
---@param text any
local function show(label, text)
  print(("%-17s%s"):format(label, text))
end

local function show_optional_libraries()
  for i = 1, math.maxinteger do
    local name, is_loaded, outcome = core.load_library(i)
    if not name then
      return
    end
    show(i == 1 and "on first use" or "", ("%s: %s%s"):format(name, is_loaded and "" or "MISSING: ", outcome))
  end
end

---@param words string[]
---@return integer status
return function(words)
  if words[1] == "-h" or words[1] == "--help" then
    io.write(USAGE)
    return 0
  elseif #words > 0 then
    io.stderr:write(("tide info: takes no arguments, but got '%s'\n"):format(words[1]))
    return 1
  end
  local isa, available = core.get_isa()
  show("version", ("%s (%s)"):format(core.version, _VERSION))
  show("devices", "cpu")
  for index = 0, core.cuda_device_count() - 1 do
    local name, major, minor, _, bytes = core.cuda_properties(index)
    show("", ("cuda:%d (%s, compute capability %d.%d, %.1f GB)"):format(index, name, major, minor, bytes / 1e9))
  end
  show("instruction set", ("%s (available: %s)"):format(isa, table.concat(available, ", ")))
  show("threads", core.get_num_threads())
  for i, path in ipairs(loaded_libraries()) do
    show(i == 1 and "libraries" or "", path)
  end
  show_optional_libraries()
  return 0
end
