---What the commands of `tide records` share.
local core = require("tide.core")
local dataset = require("tide.data.dataset")
local defer = require("tide.defer")
local record_index = require("tide.data.record_index")
local threaded_feed = require("tide.data.threads")

local shared = {}

---"1 record", "2 records"
---@param count integer
---@param noun string
---@return string
function shared.counted(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param args table<string, any> from the command line
---@return tide.data.RecordIndex
function shared.open_index(args)
  return record_index("tide records",
    { dir = args.dir, part_name_prefix = args.part_name_prefix, part_name_suffix_length = -1 })
end

---Loads samples 1 to `count` on threads, and calls `visit` for each in order, with its fields or with what is wrong.
---@param fields tide.data.Field[]
---@param count integer
---@param locate fun(index: integer): string, integer, integer
---@param visit fun(index: integer, sample: tide.Tensor[]?, problem: string?)
function shared.each_sample(fields, count, locate, visit)
  local threads = core.get_num_threads()
  local feed = threaded_feed({ name = "Sample", fields = fields, locate = locate }, threads, false)
  local _ <close> = defer(feed.close)
  local ahead = 4 * threads
  for index = 1 - ahead, count do
    if index + ahead <= count then
      feed.request({ index + ahead }, 0, 0)
    end
    if index >= 1 then
      local is_sound, batch = pcall(feed.take)
      if is_sound then
        visit(index, dataset.samples_of(batch)[1])
      else
        visit(index, nil, tostring(batch):match("^Sample: (.*)") or error(batch, 0))
      end
    end
  end
end

return shared
