---`tide records check`
local core = require("tide.core")
local errors = require("tide.errors")
local features = require("tide.data.features")
local progress = require("tide.progress")
local recipe = require("tide.image.recipe")
local shared = require("tide.cli.records.shared")

local MOST_LISTED = 100

---Images must decode, and a feature with a stated shape must fill it.
---@param index tide.data.RecordIndex
---@return tide.data.Field[]
local function fields_to_check(index)
  local fields = {}
  for _, feature in ipairs((features.survey(index))) do
    local raw = feature.shape and core.raw_decoder(feature.name, feature.shape, "uint8", false, false, "Check")
    if raw or feature.is_image then
      fields[#fields + 1] = { feature.name, raw, feature.is_image and recipe("Check", { dtype = "uint8" }) or nil }
    end
  end
  return fields
end

---@param index tide.data.RecordIndex
---@return string[] listed
---@return integer count
local function find_problems(index)
  local listed = table.move(index.problems, 1, math.min(#index.problems, MOST_LISTED), 1, {})
  local count = #index.problems
  local bar <close> = progress(index.length, "checking", { unit = "records" })
  local function locate(position)
    return index:locate(position)
  end
  shared.each_sample(fields_to_check(index), index.length, locate, function(_, _, problem)
    count = count + (problem and 1 or 0)
    listed[#listed + 1] = #listed < MOST_LISTED and problem or nil
    bar:advance()
  end)
  return listed, count
end

---@param args table<string, any>
return function(args)
  local index = shared.open_index(args)
  local listed, count = find_problems(index)
  for _, problem in ipairs(listed) do
    print(problem)
  end
  errors.check(count == 0, "%s has %s%s", args.dir, shared.counted(count, "damaged record"),
    count > #listed and (", of which the first %d are listed"):format(#listed) or "")
  errors.check(index.length > 0, "%s has no records: every part is empty", args.dir)
  print(("%s: %s in %s, none damaged"):format(args.dir, shared.counted(index.length, "record"),
    shared.counted(#index.paths, "part")))
end
