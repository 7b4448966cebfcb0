---Figures and tables for a terminal.
local disk = require("tide.experiment.disk")

local text = {}

---@param value any
---@return string
function text.figure(value)
  if math.type(value) ~= "float" then
    return value == nil and "-" or tostring(value)
  end
  local size = math.abs(value)
  return (size >= 0.01 and size < 1e4 and "%.4f" or "%.3g"):format(value)
end

---"accuracy 0.9120  loss 0.2468"
---@param figures table<string, any>
---@return string
function text.figures(figures)
  local words = {}
  for i, name in ipairs(disk.sorted_keys(figures)) do
    words[i] = ("%s %s"):format(name, text.figure(figures[name]))
  end
  return table.concat(words, "  ")
end

---Names from files and configs must not break a line or steer the terminal.
---@param value any
---@return string
function text.printable(value)
  return (tostring(value):gsub("%c", "?"))
end

---@param cell string
---@return integer
local function width_of(cell)
  return utf8.len(cell) or #cell
end

---@param rows string[][]
function text.print_table(rows)
  local widths = {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      widths[column] = math.max(widths[column] or 0, width_of(cell))
    end
  end
  for _, row in ipairs(rows) do
    local cells = {}
    for column, cell in ipairs(row) do
      cells[column] = text.printable(cell) .. (" "):rep(column < #row and widths[column] - width_of(cell) or 0)
    end
    print(table.concat(cells, "  "))
  end
end

return text
