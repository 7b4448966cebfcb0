---The streams of records behind an OFRecordReader. A batch is a stretch of each stream, one after another. A new
---reader has a stream for each rank; one that resumes keeps those that were saved, however many ranks there are now,
---and reads the ones that its own part of the batch reaches. So it gives the batches that the saved one would have.
local core = require("tide.core")

local ops = core.functions

---@class tide.data.Stream
---@field handle userdata
---@field index integer from 0
---@field skipped integer how many records of each stretch come before this rank's
---@field count integer how many are this rank's

---@class tide.data.Streams
---@field [integer] tide.data.Stream those that this rank reads
---@field total integer of all ranks together
---@field private open fun(size: integer, index: integer?, total: integer?): userdata
---@field private batch_size integer
---@field private share tide.data.RankShare?
local Streams = {}
Streams.__index = Streams

---@param open fun(size: integer, index: integer?, total: integer?): userdata
---@param batch_size integer
---@param share tide.data.RankShare?
---@param total? integer by default, one for each different share
---@return tide.data.Streams
function Streams.new(open, batch_size, share, total)
  local shares, before, count = share and share.count or 1, 0, batch_size
  if share then
    before, count = share:of(batch_size)
  end
  local self = setmetatable({ open = open, batch_size = batch_size, share = share, total = total or shares }, Streams)
  if self.total == shares then
    local index = share and share.index
    self[1] = { handle = open(count, index, share and shares), index = index or 0, skipped = 0, count = count }
    return self
  end
  local start = 0
  for index = 0, self.total - 1 do
    local size = batch_size // self.total + (index < batch_size % self.total and 1 or 0)
    local first, stop = math.max(before, start), math.min(before + count, start + size)
    if first < stop then
      self[#self + 1] = {
        handle = open(size, index, self.total), index = index, skipped = first - start, count = stop - first,
      }
    end
    start = start + size
  end
  return self
end

---After an error, the same batch comes again.
---@return userdata records this rank's part of the next batch
function Streams:next()
  for _, stream in ipairs(self) do
    core.await_batch(stream.handle)
  end
  local batch
  for _, stream in ipairs(self) do
    batch = core.next_batch(stream.handle, stream.skipped, stream.count, batch)
  end
  return batch
end

---@return integer
function Streams:count_skipped()
  local count = 0
  for _, stream in ipairs(self) do
    count = count + core.count_skipped(stream.handle)
  end
  return count
end

---With a placement or several streams, it has a row for each stream, which starts with its length.
---@return tide.Tensor
function Streams:save()
  if not self.share and self.total == 1 then
    return core.save_reader(self[1].handle)
  end
  local function from_all(own)
    return self.share and ops.stack(require("tide.comm").all_gather({}, own)):amax(1) or own
  end
  local positions, lengths = {}, ops.zeros(self.total, { dtype = "int64" })
  for i, stream in ipairs(self) do
    positions[i] = core.save_reader(stream.handle)
    lengths[stream.index + 1] = #positions[i]
  end
  local rows = lengths:new_full({ self.total, 1 + from_all(lengths):max():item() }, math.mininteger)
  for i, stream in ipairs(self) do
    rows[{ stream.index + 1, 1 }] = #positions[i]
    rows[{ stream.index + 1, { 2, 1 + #positions[i] } }] = positions[i]
  end
  return from_all(rows)
end

---@param saved any
---@return tide.data.Streams? streams new ones, at that position
---@return string? problem
function Streams:restored(saved)
  local has_rows = core.is_tensor(saved) and saved.ndim == 2 and saved.dtype == "int64" and saved:numel() > 0
  local total = has_rows and #saved or 1
  if total > self.batch_size then
    return nil, ("a batch of %d is too small for the %d ranks that saved it"):format(self.batch_size, total)
  end
  local streams = Streams.new(self.open, self.batch_size, self.share, total)
  for _, stream in ipairs(streams) do
    local position = has_rows and saved[stream.index + 1] or saved
    if has_rows then
      local length = position[1]:item()
      if length < 0 or length >= #position then
        return nil, "the saved position is damaged"
      end
      position = position[{ { 2, 1 + length } }]
    end
    local problem = core.restore_reader(stream.handle, position)
    if problem then
      return nil, problem
    end
  end
  return streams
end

return Streams
