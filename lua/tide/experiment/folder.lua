---Run folders, which docs/formats.md describes.
local core = require("tide.core")
local disk = require("tide.disk")
local errors = require("tide.errors")
local json = require("tide.experiment.json")
local lfs = require("lfs")

local folder = { VERSION = 1, ROOT = "runs" }

local LOCK, UNFINISHED = ".lock", "^%.tide%-%x+%.tmp$"

---@param path string
---@return boolean
function folder.is_run(path)
  return disk.exists(path .. "/run.json")
end

---@param config_path string
---@return string
function folder.name_for(config_path)
  return (config_path:match("[^/]*$"):gsub("%.lua$", ""))
end

---Makes a folder that nobody has used: runs/NAME-20250131-235959, with a number after it if that is taken.
---@param name string
---@return string path
function folder.make_new(name)
  local stem = ("%s/%s-%s"):format(folder.ROOT, name, os.date("%Y%m%d-%H%M%S"))
  local path, number = stem, 1
  while not disk.make_folder(path) do
    number = number + 1
    path = ("%s-%03d"):format(stem, number)
  end
  return path
end

---@param name string
---@return string? path the last that `make_new` gave
function folder.latest(name)
  local found
  for _, entry in ipairs(disk.is_folder(folder.ROOT) and disk.list(folder.ROOT) or {}) do
    if entry:sub(1, #name) == name and entry:find("^%-" .. ("%d"):rep(8) .. "%-[-%d]+$", #name + 1) then
      found = folder.ROOT .. "/" .. entry
    end
  end
  return found
end

---Raises unless a new run can go here without replacing anything.
---@param path string
function folder.check_unused(path)
  errors.check(not folder.is_run(path), "%s already holds a run\n  hint: add --resume, or choose another --out", path)
  for _, name in ipairs(disk.is_folder(path) and disk.list(path) or {}) do
    errors.check(name == LOCK or name:find(UNFINISHED), "%s is not empty, and is not a run's folder", path)
  end
end

---Keeps other processes out until the result is closed, and clears what a killed one was writing.
---@param path string
---@return file* lock
function folder.claim(path)
  disk.make_folder(path)
  local lock, problem = io.open(path .. "/" .. LOCK, "a")
  errors.check(lock, "cannot write %s", problem)
  local is_ours, reason = lfs.lock(lock, "w")
  errors.check(is_ours, "cannot lock %s: %s\n  another process may be training there", path, reason)
  for _, name in ipairs(disk.list(path)) do
    if name:find(UNFINISHED) then
      os.remove(path .. "/" .. name)
    end
  end
  return lock --[[@as file*]]
end

---@class tide.experiment.Summary run.json
---@field version integer
---@field status string
---@field config table<string, any> as `configs.describe` gives it
---@field sources string[]
---@field overrides string[]
---@field directory string
---@field data tide.experiment.Facts
---@field [string] any

---@param path string
---@return tide.experiment.Summary
function folder.read(path)
  errors.check(folder.is_run(path), "%s is not a run's folder: it has no run.json", path)
  local summary = json.read(path .. "/run.json")
  errors.check(summary.version == folder.VERSION, "%s has version %s, but this tide reads version %d",
    path .. "/run.json", summary.version, folder.VERSION)
  for _, key in ipairs({ "config", "sources", "overrides", "data" }) do
    errors.check(type(summary[key]) == "table", "%s/run.json is damaged: it has no %s", path, key)
  end
  if summary.status == "running" then
    local lock <close> = io.open(path .. "/" .. LOCK, "r")
    summary.status = lock and not lfs.lock(lock, "r") and "running" or "killed"
  end
  return summary
end

---@param path string
---@param place integer
---@return string
local function source_path(path, place)
  return ("%s/config%s.lua"):format(path, place == 1 and "" or "-base-" .. place - 1)
end

---@param path string
---@param layers tide.experiment.Layer[]
function folder.write_layers(path, layers)
  for place, layer in ipairs(layers) do
    core.save_bytes(layer.text, source_path(path, place))
  end
end

---@param path string
---@param summary tide.experiment.Summary
---@return tide.experiment.Layer[]
function folder.read_layers(path, summary)
  local layers = {}
  for place, original in ipairs(summary.sources) do
    layers[place] = { path = original, text = disk.read(source_path(path, place)) }
  end
  return layers
end

return folder
