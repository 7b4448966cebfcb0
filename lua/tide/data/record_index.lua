---Where each record of a data set lies, at 8 bytes a record.
local core = require("tide.core")
local errors = require("tide.errors")
local options = require("tide.data.options")

---@class tide.data.RecordIndex
---@field length integer
---@field paths string[] of the parts
---@field problems string[] one for each part that a wrong length cuts short
---@field private offsets string[] for each part
---@field private before integer[] the records in the parts before each
local RecordIndex = {}
RecordIndex.__index = RecordIndex

---@param position integer from 1
---@return string path
---@return integer index in that part, from 0
---@return integer offset
function RecordIndex:locate(position)
  local low, high, before = 1, #self.paths, self.before
  while low < high do
    local middle = (low + high + 1) // 2
    if before[middle] < position then
      low = middle
    else
      high = middle - 1
    end
  end
  local index = position - 1 - before[low]
  return self.paths[low], index, (string.unpack("i8", self.offsets[low], 8 * index + 1))
end

---@param position integer
---@return table<string, tide.Tensor|string[]>? record nil if it is damaged
function RecordIndex:try_read(position)
  local path, index, offset = self:locate(position)
  local file <close> = core.open_records(path)
  core.seek_record(file, index, offset)
  local is_sound, record = pcall(file)
  if not is_sound and not tostring(record):find(path, 1, true) then
    error(record, 0)
  end
  return is_sound and record or nil
end

---At most `most` positions, evenly spread.
---@param most integer
---@return integer[]
function RecordIndex:spread(most)
  local count, positions = math.min(most, self.length), {}
  for i = 1, count do
    positions[i] = (i - 1) * self.length // count + 1
  end
  return positions
end

---Goes through the parts without parsing them.
---@param owner string
---@param args table<string, any> dir, and the options that name parts
---@return tide.data.RecordIndex
return function(owner, args)
  local count = args.data_part_num
  errors.check(count == nil or count >= 1, "%s: data_part_num must be at least 1, not %s", owner, count)
  local index = { length = 0, paths = {}, problems = {}, offsets = {}, before = {} }
  local paths = core.list_parts(args.dir, args.part_name_prefix, count or 0, options.digits(args)):tobytes()
  for path in paths:gmatch("[^\0]+") do
    local part, offsets, problem = #index.paths + 1, core.record_offsets(path)
    index.paths[part], index.offsets[part], index.before[part] = path, offsets, index.length
    index.problems[#index.problems + 1] = problem
    index.length = index.length + #offsets // 8
  end
  return setmetatable(index, RecordIndex)
end
