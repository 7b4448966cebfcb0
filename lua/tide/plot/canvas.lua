---A grid of characters to draw on. Each is a Braille pattern of 2 by 4 dots, counted from 0 at the bottom left.

---@class tide.plot.Canvas
---@field columns integer
---@field rows integer
---@field private dots table<integer, integer> the pattern of each cell
---@field private pens table<integer, integer> which pen last drew in each cell
local Canvas = {}
Canvas.__index = Canvas

local BRAILLE = 0x2800
local BITS = { [0] = { [0] = 0x40, 0x04, 0x02, 0x01 }, { [0] = 0x80, 0x20, 0x10, 0x08 } }

---@param columns integer
---@param rows integer
---@return tide.plot.Canvas
function Canvas.new(columns, rows)
  return setmetatable({ columns = columns, rows = rows, dots = {}, pens = {} }, Canvas)
end

---@param x integer
---@param y integer
---@param pen integer
function Canvas:dot(x, y, pen)
  local cell = y // 4 * self.columns + x // 2
  self.dots[cell], self.pens[cell] = (self.dots[cell] or 0) | BITS[x % 2][y % 4], pen
end

---@param x0 integer
---@param y0 integer
---@param x1 integer
---@param y1 integer
---@param pen integer
function Canvas:line(x0, y0, x1, y1, pen)
  local steps = math.max(math.abs(x1 - x0), math.abs(y1 - y0), 1)
  for step = 0, steps do
    self:dot(math.floor(x0 + (x1 - x0) * step / steps + 0.5), math.floor(y0 + (y1 - y0) * step / steps + 0.5), pen)
  end
end

---@param row integer from 1 at the top
---@param ink fun(pen: integer, pattern: string): string
---@return string
function Canvas:text(row, ink)
  local cells, first = {}, (self.rows - row) * self.columns
  for cell = first, first + self.columns - 1 do
    cells[#cells + 1] = self.dots[cell] and ink(self.pens[cell], utf8.char(BRAILLE + self.dots[cell])) or " "
  end
  return (table.concat(cells):gsub(" +$", ""))
end

return Canvas
