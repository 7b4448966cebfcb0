---What the features of a data set hold, judged from a few of its records.
local core = require("tide.core")

local features = {}

local RECORDS_JUDGED = 32
local IMAGE_SIGNATURES = { "^\xFF\xD8\xFF", "^\x89PNG", "^RIFF....WEBP" }

---@class tide.data.Feature
---@field name string
---@field dtype string? of its numbers; nil for strings
---@field is_single boolean whether every record has exactly one value
---@field is_image boolean
---@field shape integer[]? as the feature NAME/shape states it
---@field is_note boolean whether it is NAME/something, and NAME is a feature too

---@param bytes any
---@return boolean
local function is_image(bytes)
  for _, start in ipairs(IMAGE_SIGNATURES) do
    if type(bytes) == "string" and bytes:find(start) then
      return true
    end
  end
  return false
end

---@param feature tide.data.Feature
---@param record table<string, any>
local function observe(feature, record)
  local value, shape = record[feature.name], record[feature.name .. "/shape"]
  feature.dtype = feature.dtype or core.is_tensor(value) and value.dtype or nil
  feature.is_single = feature.is_single and #value == 1
  feature.shape = feature.shape or core.is_tensor(shape) and shape:tolist() or nil
  feature.is_image = not (feature.shape or feature.dtype) and (feature.is_image or is_image(value[1]))
  feature.is_note = record[feature.name:match("^(.*)/")] ~= nil
end

---@param index tide.data.RecordIndex
---@return tide.data.Feature[] list in order of name
---@return table<string, tide.data.Feature> by_name
function features.survey(index)
  local list, by_name = {}, {}
  for _, position in ipairs(index:spread(RECORDS_JUDGED)) do
    local record = index:try_read(position) or {}
    for name in pairs(record) do
      if not by_name[name] then
        by_name[name] = { name = name, is_single = true }
        list[#list + 1] = by_name[name]
      end
      observe(by_name[name], record)
    end
  end
  table.sort(list, function(a, b) return core.bytes_precede(a.name, b.name) end)
  return list, by_name
end

return features
