---`tide records show`
local columns = require("tide.columns")
local core = require("tide.core")
local errors = require("tide.errors")
local features = require("tide.data.features")
local lfs = require("lfs")
local progress = require("tide.progress")
local recipe = require("tide.image.recipe")
local shared = require("tide.cli.records.shared")

local MOST_CLASSES_LISTED = 20
local SHEET_IMAGES, THUMBNAIL = 64, { size = 112, crop = "center", crop_fraction = 1, dtype = "uint8" }

-- Tallying --------------------------------------------------------------------------------------------------------

---@class tide.cli.Tally
---@field dtype string
---@field records integer
---@field least integer values in a record, or bytes in its one string
---@field most integer

---@class tide.cli.Census
---@field tallies table<string, tide.cli.Tally>
---@field classes table<integer, {label: integer, name: string, records: integer}>
---@field read integer
---@field damaged integer

---@param census tide.cli.Census
---@param record table<string, any>
local function count_record(census, record)
  for name, value in pairs(record) do
    local dtype = core.is_tensor(value) and value.dtype or #value == 1 and "bytes" or "strings"
    local size = dtype == "bytes" and #value[1] or #value
    local tally = census.tallies[name] or { dtype = dtype, records = 0, least = size, most = size }
    tally.dtype = tally.dtype == dtype and dtype or "mixed"
    tally.records, tally.least, tally.most = tally.records + 1, math.min(tally.least, size), math.max(tally.most, size)
    census.tallies[name] = tally
  end

  local labels, names = record.label or record["class/label"], record["label/name"] or record["class/text"] or {}
  if core.is_tensor(labels) and #labels == 1 and not labels:is_floating_point() then
    local label, name = labels:item(), core.is_tensor(names) and "" or names[1]
    local class = census.classes[label] or { label = label, name = name, records = 0 }
    class.records, census.classes[label] = class.records + 1, class
  end
end

---@param index tide.data.RecordIndex
---@param limit integer
---@return tide.cli.Census
local function take_census(index, limit)
  local positions = index:spread(limit)
  local census = { tallies = {}, classes = {}, read = #positions, damaged = #index.problems }
  local bar <close> = progress(#positions, "reading", { unit = "records" })
  for _, position in ipairs(positions) do
    local record = index:try_read(position)
    count_record(census, record or {})
    census.damaged = census.damaged + (record and 0 or 1)
    bar:advance()
  end
  return census
end

-- Printing --------------------------------------------------------------------------------------------------------

---The last column is to the right.
---@param rows any[][]
local function print_table(rows)
  print("\n" .. table.concat(columns(rows, #rows[1] - 1), "\n"))
end

---@param census tide.cli.Census
---@param surveyed table<string, tide.data.Feature>
local function print_features(census, surveyed)
  local rows = {}
  for name, tally in pairs(census.tallies) do
    local feature = surveyed[name] or {}
    local size = tally.least == tally.most and tally.least or tally.least .. ".." .. tally.most
    local shape = feature.is_image and size .. " bytes" or "[" .. table.concat(feature.shape or { size }, ", ") .. "]"
    rows[#rows + 1] = { name, feature.is_image and "image" or tally.dtype, shape, tally.records }
  end
  table.sort(rows, function(a, b) return core.bytes_precede(a[1], b[1]) end)
  table.insert(rows, 1, { "feature", "type", "shape", "records" })
  print_table(rows)
end

---@param census tide.cli.Census
local function print_classes(census)
  local rows = {}
  for _, class in pairs(census.classes) do
    rows[#rows + 1] = { class.label, class.name or "", class.records }
  end
  table.sort(rows, function(a, b) return a[1] < b[1] end)
  if rows[1] then
    print_table(table.move(rows, 1, MOST_CLASSES_LISTED, 2, { { "label", "name", "records" } }))
  end
  if #rows > MOST_CLASSES_LISTED then
    print(("and %d more, up to %d"):format(#rows - MOST_CLASSES_LISTED, rows[#rows][1]))
  end
end

-- The contact sheet -----------------------------------------------------------------------------------------------

---@param surveyed tide.data.Feature[]
---@return tide.data.Field?
local function picture_field(surveyed)
  for _, feature in ipairs(surveyed) do
    if feature.is_image then
      return { feature.name, nil, recipe("Show", THUMBNAIL) }
    elseif feature.shape and (#feature.shape == 2 or #feature.shape == 3) then
      local dtype = feature.dtype and "float32" or "uint8"
      return { feature.name, core.raw_decoder(feature.name, feature.shape, dtype, false, false, "Show") }
    end
  end
end

---@param index tide.data.RecordIndex
---@param field tide.data.Field
---@param path string
local function save_sheet(index, field, path)
  local image, positions, pictures = require("tide.image"), index:spread(SHEET_IMAGES), {}
  local function locate(i)
    return index:locate(positions[i])
  end
  shared.each_sample({ field }, #positions, locate, function(_, sample)
    pictures[#pictures + 1] = sample and sample[1]
  end)
  errors.check(pictures[1], "none of the %d images chosen for the sheet decodes", #positions)
  image.save(image.make_grid(pictures, { normalize = pictures[1].dtype ~= "uint8" }), path)
  print(("\n%s: %s"):format(path, shared.counted(#pictures, "image")))
end

---@param args table<string, any>
return function(args)
  local index = shared.open_index(args)
  local list, by_name = features.survey(index)
  local field = args.sheet and picture_field(list)
  errors.check(field or not args.sheet, "%s has no images for a sheet", args.dir)
  local census, bytes = take_census(index, args.limit), 0
  for _, path in ipairs(index.paths) do
    bytes = bytes + lfs.attributes(path, "size")
  end

  print(("%s: %s in %s, %.1f MB%s"):format(args.dir, shared.counted(index.length, "record"),
    shared.counted(#index.paths, "part"), bytes / 1e6,
    census.read < index.length and ("; the counts are of %d"):format(census.read) or ""))
  print_features(census, by_name)
  print_classes(census)
  if field then
    save_sheet(index, field, args.sheet)
  end
  errors.check(census.damaged == 0, "%s could not be read\n  hint: `tide records check` lists the damage",
    shared.counted(census.damaged, "record"))
end
