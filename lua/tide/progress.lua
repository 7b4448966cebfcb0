---Progress bars: one line that is redrawn on a terminal, and an occasional plain line in a log. Only rank 0 draws.
local core = require("tide.core")
local env = require("tide.env")
local errors = require("tide.errors")
local signature = require("tide.signature")
local terminal = require("tide.terminal")

local SECONDS_BETWEEN_REDRAWS, SECONDS_BETWEEN_LINES = 0.1, 10
local WIDEST_BAR, NARROWEST_BAR = 30, 5

---@class tide.Progress
---@field private options table<string, any>
---@field private columns integer? of the terminal; nil in a log
---@field private done integer
---@field private figures table<string, any>
---@field private started_at number
---@field private drawn_at number
---@field private is_closed boolean?
local Progress = { __name = "tide.Progress" }
Progress.__index = Progress

---"1:05", or "2:01:05"
---@param seconds number
---@return string
local function clock(seconds)
  local whole = math.floor(math.min(seconds, 1e9) + 0.5)
  local hours, minutes = whole // 3600, whole // 60 % 60
  return (hours > 0 and ("%d:%02d"):format(hours, minutes) or minutes) .. (":%02d"):format(whole % 60)
end

---@param value any
---@return string
local function show_figure(value)
  value = core.is_tensor(value) and value:item() or value
  return math.type(value) == "float" and ("%.4g"):format(value) or tostring(value)
end

---A global tensor is read now, by all ranks: rank 0 could not do so alone when it draws.
---@param value any
---@return any
local function keep_figure(value)
  if not core.is_tensor(value) then
    return value
  elseif core.is_global(value) then
    return value:item()
  end
  return value:detach()
end

---@param fraction number
---@param width integer
---@param has_color boolean
---@return string
local function bar(fraction, width, has_color)
  local filled = math.floor(fraction * width)
  if not has_color then
    return ("━"):rep(filled) .. ("╌"):rep(width - filled)
  end
  return "\27[36m" .. ("━"):rep(filled) .. "\27[90m" .. ("━"):rep(width - filled) .. "\27[0m"
end

---"120/469  6012 images/s  0:07 left  loss 0.4123"
---@private
---@param elapsed number
---@return string
function Progress:status(elapsed)
  local total, rate = self.options.total, self.done / math.max(elapsed, 1e-9)
  local left = math.max(total - self.done, 0) / math.max(rate, 1e-9)
  local words = {
    ("%" .. #tostring(total) .. "d/%d"):format(self.done, total),
    (rate < 100 and "%.2f %s/s" or "%.0f %s/s"):format(rate, self.options.unit),
    self.is_closed and "in " .. clock(elapsed) or clock(left) .. " left",
  }
  local figures = {}
  for name, value in pairs(self.figures) do
    figures[#figures + 1] = ("%s %s"):format(name, show_figure(value))
  end
  table.sort(figures)
  return table.concat(table.move(figures, 1, #figures, #words + 1, words), "  ")
end

---@private
---@param now number
function Progress:draw(now)
  self.drawn_at = now
  if env.get_rank() ~= 0 then
    return
  end
  local label, stream = self.options.label and self.options.label .. "  " or "", self.options.stream
  local status = self:status(now - self.started_at)
  if self.columns then
    local width = math.min(WIDEST_BAR, self.columns - #label - #status - 3)
    local fraction = math.min(self.done / math.max(self.options.total, 1), 1)
    local line = width >= NARROWEST_BAR and label .. bar(fraction, width, terminal.has_color(stream)) .. "  " .. status
      or (label .. status):sub(1, self.columns - 1) -- a line that wrapped could not be redrawn
    stream:write("\r", line, "\27[K", self.is_closed and "\n" or "")
  else
    stream:write(label, status, "\n")
  end
  stream:flush()
end

local advance_args = signature("advance", { { "count", "integer", default = 1 } })

---Counts work as done.
---@param count? integer 1 if left out
---@param figures? table<string, any> shown by name from now on; a local tensor is read only when it is drawn
function Progress:advance(count, figures)
  if type(count) == "table" and figures == nil then
    count, figures = nil, count
  end
  self.done = self.done + advance_args(count).count
  errors.check(figures == nil or type(figures) == "table", "advance: figures must be a table")
  for name, value in pairs(figures or {}) do
    self.figures[name] = keep_figure(value)
  end
  local now, pause = core.time(), self.columns and SECONDS_BETWEEN_REDRAWS or SECONDS_BETWEEN_LINES
  if not self.is_closed and now - self.drawn_at >= pause then
    self:draw(now)
  end
end

---Leaves a last line, with the time taken. Closing again does nothing.
function Progress:close()
  if not self.is_closed then
    self.is_closed = true
    self:draw(core.time())
  end
end

Progress.__close = Progress.close

local progress_args = signature("progress", {
  { "total", "integer" }, { "label", "string", optional = true }, "*",
  { "unit", "string", default = "steps" }, { "stream", "any", optional = true },
})

---Starts a bar: `local bar <close> = tide.progress(#items, "packing")`, then `bar:advance()`.
---@param ... any total and label, and unit and stream (a file; standard error if left out) by name
---@return tide.Progress
return function(...)
  local options, now = progress_args(...), core.time()
  errors.check(options.total >= 0, "progress: total must not be negative, but is %d", options.total)
  options.stream = terminal.check_stream("progress", options.stream or io.stderr)
  local columns = terminal.takes_escapes(options.stream) and terminal.size(options.stream) or nil
  return setmetatable(
    { options = options, columns = columns, done = 0, figures = {}, started_at = now, drawn_at = now }, Progress)
end
