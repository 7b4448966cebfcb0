---Writing OFRecord data sets.
local core = require("tide.core")
local errors = require("tide.errors")
local options = require("tide.data.options")
local signature = require("tide.signature")
local tensor = require("tide.tensor")

---Deals records to its parts in turn. They replace the folder's data set when the writer is closed; if an
---error leaves its block, or nobody closes it, the folder stays as it was.
---@class tide.data.RecordWriter
---@field private handle userdata
---@field private is_closed boolean?
local RecordWriter = { __name = "tide.data.RecordWriter" }
RecordWriter.__index = RecordWriter

---Records have four kinds of number, and each dtype goes to the narrowest that holds it.
local WIDENED = {
  bool = "int32", uint8 = "int32", int8 = "int32", int16 = "int32", float16 = "float32", bfloat16 = "float32",
}

---"string" or "number" for an array of nothing else, and nil for any other value.
---@param value any
---@return string?
local function item_type(value)
  if type(value) ~= "table" then
    return nil
  end
  local kind, count = type(value[1]) == "number" and "number" or "string", 0
  for _ in pairs(value) do
    count = count + 1
    if type(value[count]) ~= kind then
      return nil
    end
  end
  return kind
end

---@param name string
---@param value any
---@return tide.Tensor|string[] # a tensor is contiguous, on the CPU and of a dtype that records have
local function stored_form(name, value)
  if core.is_tensor(value) then
    return value:detach():to("cpu", WIDENED[value.dtype] or value.dtype):contiguous()
  end
  local list = (type(value) == "string" or type(value) == "number") and { value } or value
  local kind = item_type(list)
  if not kind then
    errors.raise('RecordWriter: feature "%s" is %s\n'
      .. "  a feature is a tensor, a string, a number, or an array of only strings or only numbers",
      name, errors.describe(value))
  end
  return kind == "number" and tensor.tensor(list) or list
end

local write_args = signature("write", { { "record", "table" } })

---Adds a record: a table from each feature's name to a tensor (stored flat), a string, a number or an array.
---@param ... any record
function RecordWriter:write(...)
  local record, names = write_args(...).record, {}
  for name in pairs(record) do
    if type(name) ~= "string" or not utf8.len(name) then
      errors.raise("RecordWriter: a feature's name must be a UTF-8 string, not %s", errors.describe(name))
    end
    names[#names + 1] = name
  end
  table.sort(names) -- so that the bytes do not depend on pairs

  local fields, string_count = {}, 0
  for i, name in ipairs(names) do
    local value = stored_form(name, record[name])
    fields[2 * i - 1], fields[2 * i] = name, value
    string_count = string_count + (core.is_tensor(value) and 0 or #value)
  end
  core.write_record(self.handle, fields, string_count)
end

---Puts the new parts in place and removes the old ones. Closing again does nothing.
function RecordWriter:close()
  if not self.is_closed then
    self.is_closed = true
    core.commit_writer(self.handle)
  end
end

---Closes the writer without changing the folder.
function RecordWriter:discard()
  self.is_closed = true
  core.discard_writer(self.handle)
end

---@param problem any the error that is leaving the block
function RecordWriter:__close(problem)
  if problem == nil then
    self:close()
  else
    self:discard()
  end
end

local writer_args = signature("RecordWriter", {
  { "dir", "string" }, "*", { "parts", "integer", default = 1 }, options.PREFIX, options.SUFFIX_LENGTH,
})

---@param ... any dir, and parts, part_name_prefix and part_name_suffix_length by name
---@return tide.data.RecordWriter
return function(...)
  local args = writer_args(...)
  local handle = core.open_writer(args.dir, args.part_name_prefix, args.parts, options.digits(args))
  return setmetatable({ handle = handle }, RecordWriter)
end
