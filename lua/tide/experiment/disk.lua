---Paths, text files and JSON.
local core = require("tide.core")
local errors = require("tide.errors")
local json = require("dkjson")
local lfs = require("lfs")
local nested = require("tide.nested")

local disk = {}

---@param path string
---@return boolean
function disk.exists(path)
  return lfs.attributes(path, "mode") ~= nil
end

---@param path string
---@return boolean
function disk.is_folder(path)
  return lfs.attributes(path, "mode") == "directory"
end

---@param path string
---@return string
function disk.absolute(path)
  return path:find("^/") and path or lfs.currentdir() .. "/" .. path
end

---@param folder string
---@return string[] names in order
function disk.list(folder)
  local names = {}
  for name in lfs.dir(folder) do
    names[#names + 1] = name ~= "." and name ~= ".." and name or nil
  end
  table.sort(names, core.bytes_precede)
  return names
end

---Makes a folder and those above it.
---@param path string
---@return boolean is_new
function disk.make_folder(path)
  local parent = path:match("^(.*[^/])/+[^/]+/*$")
  if parent and not disk.exists(parent) then
    disk.make_folder(parent)
  end
  local is_new, problem = lfs.mkdir(path)
  errors.check(disk.is_folder(path), "cannot make the folder %s: %s", path, problem)
  return is_new == true
end

---@param path string
---@return string
function disk.read(path)
  local file <close>, problem = io.open(path, "rb")
  errors.check(file, "cannot read %s", problem) ---@cast file -?
  local bytes, reason = file:read("a")
  errors.check(bytes, "cannot read %s: %s", path, reason)
  return bytes
end

---@param value any
---@param keys table<any, true>
---@return table<any, true> keys with those of every table in `value`
local function gather_keys(value, keys)
  for key, item in pairs(type(value) == "table" and value or {}) do
    keys[key] = true
    gather_keys(item, keys)
  end
  return keys
end

---@param value any
---@param indent? boolean
---@return string json with its keys in order
function disk.encode(value, indent)
  return json.encode(value, { indent = indent, keyorder = nested.keys(gather_keys(value, {})) }) --[[@as string]]
end

---@param text string
---@return any value nil unless all of the text is JSON
function disk.decode(text)
  local is_sound, value, stop = pcall(json.decode, text, 1, nil, nil, nil)
  if is_sound and not text:find("%S", stop) then
    return value
  end
end

---@param value table
---@param path string
function disk.write_json(value, path)
  core.save_bytes(disk.encode(value, true) .. "\n", path)
end

---@param path string
---@return table
function disk.read_json(path)
  local value = disk.decode(disk.read(path))
  errors.check(type(value) == "table", "%s is damaged: it is not a JSON object", path)
  return value
end

return disk
