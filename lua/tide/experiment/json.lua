---JSON as a run's files have it.
local core = require("tide.core")
local disk = require("tide.disk")
local dkjson = require("dkjson")
local errors = require("tide.errors")
local nested = require("tide.nested")

local json = {}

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
function json.encode(value, indent)
  return dkjson.encode(value, { indent = indent, keyorder = nested.keys(gather_keys(value, {})) }) --[[@as string]]
end

---@param text string
---@return any value nil unless all of the text is JSON
function json.decode(text)
  local is_sound, value, stop = pcall(dkjson.decode, text, 1, nil, nil, nil)
  if is_sound and not text:find("%S", stop) then
    return value
  end
end

---@param value table
---@param path string
function json.write(value, path)
  core.save_bytes(json.encode(value, true) .. "\n", path)
end

---@param path string
---@return table
function json.read(path)
  local value = json.decode(disk.read(path))
  errors.check(type(value) == "table", "%s is damaged: it is not a JSON object", path)
  return value
end

return json
