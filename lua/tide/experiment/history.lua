---A run's figures over time, in metrics.jsonl and in an event file for TensorBoard.
local core = require("tide.core")
local disk = require("tide.disk")
local errors = require("tide.errors")
local json = require("tide.experiment.json")
local nested = require("tide.nested")

local EVENTS = "events.out.tfevents."

---@class tide.experiment.History
---@field rows table<string, number>[]
---@field private metrics_path string
---@field private events_path string
local History = {}
History.__index = History

---The keys that place a row. The others are its figures.
History.PLACES = { step = true, epoch = true, time = true }

---@param row table<string, number>
---@return string
local function as_events(row)
  local records = {}
  for _, name in ipairs(nested.keys(row)) do
    records[#records + 1] = not History.PLACES[name] and core.pack_event(row.time, row.step, name, row[name]) or nil
  end
  return table.concat(records)
end

---@param path string
---@param bytes string
local function append(path, bytes)
  local file <close>, problem = io.open(path, "ab")
  errors.check(file, "cannot write %s", problem) ---@cast file -?
  local is_written, reason = file:write(bytes)
  if is_written then
    is_written, reason = file:flush()
  end
  errors.check(is_written, "cannot write %s: %s", path, reason)
end

---Keeps the rows that a checkpoint knows of. Those after them will be made again.
---@param folder string
---@param count integer
---@return tide.experiment.History
function History.open(folder, count)
  local path, rows, lines, records = folder .. "/metrics.jsonl", {}, {}, { core.pack_event(os.time(), 0) }
  for line in (disk.exists(path) and disk.read(path) or ""):gmatch("[^\n]*\n") do
    local row = #rows < count and json.decode(line)
    if type(row) ~= "table" then
      break
    end
    rows[#rows + 1], lines[#lines + 1], records[#records + 1] = row, line, as_events(row)
  end
  for _, name in ipairs(disk.list(folder)) do
    if name:find(EVENTS, 1, true) == 1 and name:find("%.tide$") then
      os.remove(folder .. "/" .. name)
    end
  end
  local events_path = ("%s/%s%d.tide"):format(folder, EVENTS, os.time())
  core.save_bytes(table.concat(lines), path)
  core.save_bytes(table.concat(records), events_path)
  return setmetatable({ rows = rows, metrics_path = path, events_path = events_path }, History)
end

---@param step integer
---@param epoch integer
---@param figures table<string, any> those that are not finite numbers are left out
function History:add(step, epoch, figures)
  local row = {}
  for name, value in pairs(figures) do
    value = core.is_tensor(value) and value:item() or value
    row[tostring(name)] = type(value) == "number" and math.abs(value) < math.huge and value or nil
  end
  row.step, row.epoch, row.time = step, epoch, os.time()
  append(self.metrics_path, json.encode(row) .. "\n")
  append(self.events_path, as_events(row))
  table.insert(self.rows, row)
end

return History
