---`tide.profiler`: where the time and the memory go.
local columns = require("tide.columns")
local core = require("tide.core")
local errors = require("tide.errors")
local json = require("dkjson")
local signature = require("tide.signature")
local terminal = require("tide.terminal")

local profiler = {}

---One op, one op's gradient, or one stage of compiled code.
---@class tide.ProfileEvent
---@field name string
---@field module string such as "Net/features/3", or ""
---@field is_backward boolean
---@field is_compiled boolean
---@field start number in seconds, from the start of the profile
---@field seconds number
---@field own_seconds number without the events within it
---@field bytes integer allocated less freed, likewise

---@class tide.ProfileRow
---@field name string
---@field calls integer
---@field forward number seconds
---@field backward number seconds
---@field bytes integer

---`tostring` gives the tables of ops and of modules.
---@class tide.Profile
---@field events tide.ProfileEvent[] in the order in which they ended
---@field seconds number
local Profile = { __name = "tide.Profile" }
Profile.__index = Profile

---For each way of grouping, the rows that an event counts in.
---@type table<string, fun(event: tide.ProfileEvent): string[]>
local GROUPINGS = {
  op = function(event) return { event.is_compiled and "[" .. event.name .. "]" or event.name } end,
  module = function(event)
    local names = {}
    for step in event.module:gmatch("[^/]+") do
      names[#names + 1] = names[1] and names[#names] .. "/" .. step or step
    end
    return names[1] and names or { "(no module)" }
  end,
}

local BY = { "by", "string", default = "op" }
local totals_args = signature("totals", { BY })

---A row for each op, or for each module with all that is inside it. The slowest comes first.
---@param ... any by: "op" or "module"
---@return tide.ProfileRow[]
function Profile:totals(...)
  local by = totals_args(...).by
  errors.check(GROUPINGS[by], 'by must be "op" or "module", not "%s"', by)
  local rows, named = {}, {}
  for _, event in ipairs(self.events) do
    local phase = event.is_backward and "backward" or "forward"
    for _, name in ipairs(GROUPINGS[by](event)) do
      if not named[name] then
        named[name] = { name = name, calls = 0, forward = 0, backward = 0, bytes = 0 }
        rows[#rows + 1] = named[name]
      end
      local row = named[name]
      row.calls, row[phase], row.bytes = row.calls + 1, row[phase] + event.own_seconds, row.bytes + event.bytes
    end
  end
  table.sort(rows, function(a, b)
    local lead = (a.forward + a.backward) - (b.forward + b.backward)
    return lead > 0 or lead == 0 and a.name < b.name
  end)
  return rows
end

local table_args = signature("table", { BY, { "row_limit", "integer", default = 20, optional = true } })

---@param ... any by, and row_limit, which is false for all rows
---@return string
function Profile:table(...)
  local args = table_args(...)
  local totals = self:totals(args.by)
  local rows = { { args.by == "op" and "Op" or "Module", "Calls", "Forward ms", "Backward ms", "Share", "MB" } }
  for i = 1, math.min(#totals, args.row_limit or #totals) do
    local row = totals[i]
    rows[i + 1] = {
      row.name, tostring(row.calls), ("%.3f"):format(1e3 * row.forward), ("%.3f"):format(1e3 * row.backward),
      ("%.1f%%"):format(100 * (row.forward + row.backward) / self.seconds), ("%.2f"):format(row.bytes / 1e6),
    }
  end
  local lines = columns(rows, 1)
  lines[#lines + 1] = #rows <= #totals and ("and %d more"):format(#totals - #rows + 1) or nil
  return table.concat(lines, "\n")
end

---@return string
function Profile:__tostring()
  local in_events = 0
  for _, event in ipairs(self.events) do
    in_events = in_events + event.own_seconds
  end
  return ("%s\n\n%s\n\n%.3f ms, of which %.3f ms outside these rows"):format(self:table("op"), self:table("module"),
    1e3 * self.seconds, 1e3 * (self.seconds - in_events))
end

local export_args = signature("export_chrome_trace", { { "path", "string" } })

---Writes the events in the Trace Event Format, which Perfetto and chrome://tracing open.
---@param ... any path
function Profile:export_chrome_trace(...)
  local path, events = export_args(...).path, {}
  for i, event in ipairs(self.events) do
    events[i] = {
      name = GROUPINGS.op(event)[1],
      cat = event.is_backward and "backward" or "forward",
      ph = "X",
      ts = 1e6 * event.start,
      dur = 1e6 * event.seconds,
      pid = 1,
      tid = 1,
      args = { module = terminal.printable(event.module), bytes = event.bytes },
    }
  end
  core.save_bytes(json.encode({ traceEvents = events }) --[[@as string]], path)
end

---Calls `f(...)`, and returns its profile followed by its results.
---@param f any a function or a module
---@param ... any
---@return tide.Profile
---@return any ...
function profiler.profile(f, ...)
  errors.check_callable(f, "profile")
  local session <close> = core.start_profile()
  local results = table.pack(f(...))
  local events, seconds = core.stop_profile(session)
  return setmetatable({ events = events, seconds = seconds }, Profile), table.unpack(results, 1, results.n)
end

return profiler
