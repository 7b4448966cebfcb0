---Draws curves, points or a histogram in the terminal: `tide.plot(y)` or `tide.plot(x, y)`. A matrix or a table
---holds several series. Values that are not finite leave gaps.
local Axis = require("tide.plot.axis")
local Canvas = require("tide.plot.canvas")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local series = require("tide.plot.series")
local terminal = require("tide.terminal")

local COLORS = { "cyan", "yellow", "magenta", "green", "red", "blue" }
local MARKS = { "•", "x", "o", "+", "#", "*" } -- which tell series apart where there is no colour
local WIDEST, TALLEST, ROWS_PER_TICK, COLUMNS_PER_TICK = 100, 16, 2, 9

---@param y tide.plot.Axis
---@param rows integer
---@return table<integer, string> by_row
---@return integer width of the longest
local function y_labels(y, rows)
  local by_row, width = {}, 0
  for _, tick in ipairs(y:ticks(rows / ROWS_PER_TICK)) do
    by_row[rows - y:dot(tick.value, 4 * rows) // 4] = tick.label
  end
  for _, label in pairs(by_row) do
    width = math.max(width, #label)
  end
  return by_row, width
end

---@param x tide.plot.Axis
---@param columns integer
---@return string rule
---@return string labels
local function x_labels(x, columns)
  local rule, line = "", ""
  for i, tick in ipairs(x:ticks(columns / COLUMNS_PER_TICK)) do
    local column = x:dot(tick.value, 2 * columns) // 2
    local start = math.max(0, math.min(column - #tick.label // 2, columns - #tick.label))
    if i == 1 or start > #line then
      rule = rule .. ("─"):rep(column - terminal.width(rule)) .. "┬"
      line = line .. (" "):rep(start - #line) .. tick.label
    end
  end
  return rule .. ("─"):rep(columns - terminal.width(rule)), line
end

---@param canvas tide.plot.Canvas
---@param all tide.plot.Series[]
---@param axes {x: tide.plot.Axis, y: tide.plot.Axis}
---@param is_joined boolean
local function draw(canvas, all, axes, is_joined)
  for pen, one in ipairs(all) do
    local last_x, last_y
    for i, value in ipairs(one.y) do
      local x, y
      if Axis.is_finite(one.x[i]) and Axis.is_finite(value) then
        x, y = axes.x:dot(one.x[i], 2 * canvas.columns), axes.y:dot(value, 4 * canvas.rows)
        canvas:line(is_joined and last_x or x, is_joined and last_y or y, x, y, pen)
      end
      last_x, last_y = x, y
    end
  end
end

---@param least integer
---@return tide.nn.Rule
local function extent(least)
  return { text = ("from %d to 1000"):format(least), test = function(n) return n >= least and n <= 1000 end }
end

local plot_args = layer.parser("plot", {
  { "data", "tensor|table" }, { "y", "tensor|list", optional = true }, "*",
  { "x", "tensor|list", optional = true },
  { "kind", "string", default = "line", rule = layer.one_of("line", "scatter", "histogram") },
  { "bins", "integer", default = 20, rule = extent(1) },
  { "log", "boolean", default = false },
  { "title", "string", optional = true },
  { "width", "integer", optional = true, rule = extent(20) },
  { "height", "integer", optional = true, rule = extent(2) },
  { "stream", "any", optional = true },
})

---@param args table<string, any>
---@return tide.plot.Series[]
local function prepare(args)
  errors.check(not (args.x and args.y), "plot: x is given both by position and by name")
  errors.check(args.kind ~= "histogram" or not (args.x or args.y), "plot: a histogram takes no x")
  local all = series.read(args.y or args.data, args.y and args.data or args.x)
  if args.kind == "histogram" then
    series.count(all, args.bins)
  end
  for _, one in ipairs(args.log and all or {}) do
    for i, value in ipairs(one.y) do
      one.y[i] = math.log(value, 10)
    end
  end
  return all
end

return function(...)
  local args = plot_args(...)
  local stream, all = terminal.check_stream("plot", args.stream), prepare(args)
  local paint, has_marks = terminal.painter(stream), #all > 1 and not terminal.has_color(stream)
  local function ink(pen, pattern)
    return has_marks and MARKS[(pen - 1) % #MARKS + 1] or paint(COLORS[(pen - 1) % #COLORS + 1], pattern)
  end

  local columns, rows = terminal.size(stream)
  columns, rows = args.width or math.min(columns, WIDEST), args.height or math.max(math.min(rows - 6, TALLEST), 2)
  local axes = { x = Axis.spanning(all, "x"), y = Axis.spanning(all, "y", args.log) }
  local ticks, margin = y_labels(axes.y, rows)
  local canvas = Canvas.new(math.max(columns - margin - 2, 2), rows)
  draw(canvas, all, axes, args.kind ~= "scatter")

  local indent, legend = (" "):rep(margin + 2), {}
  local lines = { args.title and indent .. paint("bold", args.title) }
  for row = 1, rows do
    local tick = ticks[row] and ticks[row] .. " ┤" or " │"
    lines[#lines + 1] = (" "):rep(margin + 2 - terminal.width(tick)) .. tick .. canvas:text(row, ink)
  end
  local rule, numbers = x_labels(axes.x, canvas.columns)
  lines[#lines + 1] = (" "):rep(margin + 1) .. "└" .. rule .. "\n" .. indent .. numbers
  for pen, one in ipairs(all) do
    legend[#legend + 1] = one.name and ("%s %s "):format(ink(pen, "──"), one.name)
  end
  lines[#lines + 1] = #legend > 0 and indent .. terminal.fill(legend, columns - #indent, indent):gsub(" $", "") or nil
  stream:write(table.concat(lines, "\n"), "\n"):flush()
end
