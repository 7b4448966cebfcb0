---Paths, folders and whole files.
local core = require("tide.core")
local errors = require("tide.errors")
local lfs = require("lfs")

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

return disk
