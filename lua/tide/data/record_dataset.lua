---An OFRecord data set whose records can be read in any order.
local core = require("tide.core")
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local features = require("tide.data.features")
local options = require("tide.data.options")
local recipe = require("tide.image.recipe")
local record_index = require("tide.data.record_index")
local signature = require("tide.signature")
local threaded_feed = require("tide.data.threads")

local field_args = signature("RecordDataset's field", {
  { "name", "string" }, "*", { "shape", "list", optional = true }, { "dtype", "string", optional = true },
  { "truncate", "boolean", default = false }, { "image", "table", optional = true },
  { "text", "boolean", default = false },
})

---@param entry any a name, or a table of the name and options
---@return table<string, any>
local function read_entry(entry)
  if type(entry) ~= "table" then
    return field_args(entry)
  end
  local named = {}
  for key, value in pairs(entry) do
    named[key] = key ~= 1 and value or nil
  end
  local args = field_args(entry[1], named)
  local kinds = ((args.shape or args.dtype) and 1 or 0) + (args.image and 1 or 0) + (args.text and 1 or 0)
  errors.check(kinds <= 1, 'RecordDataset: field "%s" can have only one of image, text, and shape or dtype', args.name)
  return args
end

---What the user leaves open is taken from what the feature holds.
---@param args table<string, any> of the field
---@param feature tide.data.Feature
---@param image table the data set's options for images
---@return tide.data.Field
local function field_for(args, feature, image)
  if args.text then
    return { args.name, finish = core.Tensor.tobytes }
  elseif args.image or feature.is_image and not (args.shape or args.dtype) then
    return { args.name, nil, recipe("RecordDataset", args.image or image) }
  end
  local shape = args.shape or feature.shape or feature.dtype and feature.is_single and {} or nil
  local dtype = args.dtype or feature.dtype == "int32" and "int64" or feature.dtype or "uint8"
  if shape then
    return { args.name, core.raw_decoder(args.name, shape, dtype, args.truncate, args.truncate, "RecordDataset") }
  end
  return { args.name, finish = dtype ~= (feature.dtype or "uint8") and function(x) return x:to(dtype) end or nil }
end

---@param args table<string, any>
---@param index tide.data.RecordIndex
---@return tide.data.Field[] fields
---@return string[] names
local function choose_fields(args, index)
  local list, by_name = features.survey(index)
  errors.check(list[1], "RecordDataset: %s has no records%s", args.dir, index.length > 0 and " that can be read" or "")
  local entries, fields, names = args.fields or {}, {}, {}
  for _, feature in ipairs(args.fields and {} or list) do
    entries[#entries + 1] = not feature.is_note and feature.name or nil
  end
  errors.check(entries[1], "RecordDataset: fields is empty")
  for i, entry in ipairs(entries) do
    local field = read_entry(entry)
    errors.check(by_name[field.name], 'RecordDataset: %s has no feature "%s"%s', args.dir, field.name,
      errors.suggest(field.name, by_name))
    fields[i], names[i] = field_for(field, by_name[field.name], args.image), field.name
  end
  return fields, names
end

---The names that `tide records pack` lists in the first record, as a note on a feature that is in use.
---@param first table<string, any>
---@param names string[] of the fields
---@param feature string
---@param note string
---@return string[]?
local function listed_names(first, names, feature, note)
  for _, name in ipairs(names) do
    local list = name == feature and first[feature .. "/" .. note]
    if type(list) == "table" then
      return list
    end
  end
end

---@class tide.data.RecordDataset
---@field dir string
---@field fields string[] the features that make a sample, in order
---@field classes string[]? what each `label` stands for
---@field columns string[]? the names of the numbers in `features`
---@field skipped integer parts that a wrong length cuts short
---@field package length integer
---@field package source tide.data.ThreadedSource
---@field package skips boolean
local RecordDataset = { sample = dataset.fetch }

local metatable = dataset.class("RecordDataset", RecordDataset, function(records, threads, may_skip, pins)
  return threaded_feed(records.source, threads, may_skip and records.skips, pins)
end)

local dataset_args = signature("RecordDataset", {
  { "dir", "string" }, { "fields", "list", optional = true }, "*", { "image", "table", default = {} },
  options.ON_ERROR, options.PART_COUNT, options.PREFIX, options.SUFFIX_LENGTH,
})

---Sample i is some features of record i.
---@param ... any dir and fields, and the options in docs/data.md
---@return tide.data.RecordDataset
return function(...)
  local args = dataset_args(...)
  local skips, index = options.skips("RecordDataset", args), record_index("RecordDataset", args)
  errors.check(skips or not index.problems[1], "RecordDataset: %s", index.problems[1])
  local fields, names = choose_fields(args, index)
  local function locate(position)
    return index:locate(position)
  end
  local first = index:try_read(1) or {}
  return setmetatable({
    classes = listed_names(first, names, "label", "classes"),
    columns = listed_names(first, names, "features", "columns"),
    dir = args.dir, fields = names, length = index.length, skips = skips, skipped = #index.problems,
    source = { name = "RecordDataset", fields = fields, locate = locate },
  }, metatable)
end
