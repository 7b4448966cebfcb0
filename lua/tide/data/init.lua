---Data sets: OFRecord files, one record at a time.
local core = require("tide.core")
local signature = require("tide.signature")

---@class tide.data
local data = {
  RecordWriter = require("tide.data.writer"),
}

local records_args = signature("records", { { "path", "string" } })

---Iterates over the records of one part. Each maps a feature's name to a vector or to an array of strings.
---The file is closed when the loop ends, however it does.
---@param ... any path
---@return fun(): table<string, tide.Tensor|string[]>?
---@return nil
---@return nil
---@return any file which the loop closes
function data.records(...)
  local file = core.open_records(records_args(...).path)
  return function() return (file()) end, nil, nil, file
end

return data
