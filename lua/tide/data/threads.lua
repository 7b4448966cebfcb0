---Feeds whose samples are read and decoded by the runtime's threads, which never touch Lua.
local core = require("tide.core")

---A feature's name, and a raw decoder or an image recipe unless it is wanted as stored.
---@class tide.data.Field
---@field [1] string
---@field [2] userdata?
---@field [3] any?
---@field finish? fun(item: tide.Tensor): any applied in Lua to each sample's tensor

---@class tide.data.ThreadedSource
---@field name string starts the messages
---@field fields tide.data.Field[]
---@field locate fun(index: integer): string, integer, integer a sample's path, record from 0 and offset

---@param column tide.Tensor|tide.Tensor[]
---@param finish fun(item: tide.Tensor): any
---@return any[]
local function finished(column, finish)
  local items = {}
  for i = 1, #column do
    items[i] = finish(column[i] --[[@as tide.Tensor]])
  end
  return items
end

---@param source tide.data.ThreadedSource
---@param threads integer
---@param skips boolean
---@param pins? boolean
---@return tide.data.Feed
return function(source, threads, skips, pins)
  local loader, is_stacked = core.open_loader(source.fields, threads, skips, pins)
  local feed, requests = {}, {}

  function feed.request(indices, seed, stream)
    local samples = {}
    for i, index in ipairs(indices) do
      samples[3 * i - 2], samples[3 * i - 1], samples[3 * i] = source.locate(index)
    end
    core.request_batch(loader, samples, seed, stream)
    table.insert(requests, indices)
  end

  function feed.take()
    local requested = table.remove(requests, 1)
    local list, indices, columns = core.take_batch(loader, source.name), {}, {}
    for i, position in ipairs(list[1]:tolist()) do
      indices[i] = requested[position]
    end
    local used, count = 1, #indices
    for i, field in ipairs(source.fields) do
      local column = is_stacked[i] and list[used + 1] or table.move(list, used + 1, used + count, 1, {})
      columns[i] = field.finish and finished(column, field.finish) or column
      used = used + (is_stacked[i] and 1 or count)
    end
    return { columns = columns, count = count, indices = indices }
  end

  function feed.close()
    core.close_loader(loader)
  end

  return feed
end
