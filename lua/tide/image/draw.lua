---Pixels as text: two to a character in colour, and shades of grey without.
local core = require("tide.core")
local errors = require("tide.errors")
local terminal = require("tide.terminal")

local SHADES = { " ", "░", "▒", "▓", "█" }
local SMALLEST_SIDE, MOST_PIXELS = 16, 1 << 22

---The nearest in xterm's palette, which has a cube of 6 x 6 x 6 colours from 16, and 24 greys from 232.
---@param rgb integer[]
---@return integer
local function palette_number(rgb)
  local least, most = math.min(table.unpack(rgb)), math.max(table.unpack(rgb))
  if most - least < 12 and most > 3 and least < 247 then
    return 232 + math.max(0, math.min(23, ((least + most) // 2 - 3) // 10))
  end
  local number = 0
  for _, value in ipairs(rgb) do
    number = number * 6 + (value < 48 and 0 or value < 115 and 1 or (value - 35) // 40)
  end
  return 16 + number
end

---@param layer integer 38 for the foreground and 48 for the background
---@param rgb integer[]
---@return string
local function color(layer, rgb)
  local depth = os.getenv("COLORTERM")
  if depth == "truecolor" or depth == "24bit" then
    return ("\27[%d;2;%d;%d;%dm"):format(layer, table.unpack(rgb))
  end
  return ("\27[%d;5;%dm"):format(layer, palette_number(rgb))
end

---@param upper integer[]
---@param lower? integer[]
---@return string
local function half_blocks(upper, lower)
  return color(38, upper) .. (lower and color(48, lower) or "") .. "▀"
end

---@param upper integer[]
---@param lower? integer[]
---@return string
local function shade(upper, lower)
  local function luma(rgb) return (0.299 * rgb[1] + 0.587 * rgb[2] + 0.114 * rgb[3]) / 255 end
  return SHADES[math.floor((luma(upper) + luma(lower or upper)) / 2 * (#SHADES - 1) + 0.5) + 1]
end

---@param pixels tide.Tensor
---@param scale number
---@return integer[][][]
local function resized(pixels, scale)
  local height, width = table.unpack(pixels.shape)
  errors.check(height * width * scale ^ 2 <= MOST_PIXELS, "image.show: %.0f by %.0f pixels are too many to draw",
    width * scale, height * scale)
  local size = { math.max(1, math.floor(height * scale + 0.5)), math.max(1, math.floor(width * scale + 0.5)) }
  local planes = pixels:permute(3, 1, 2):unsqueeze(1):float()
  planes = core.functional.interpolate(planes, { size = size, mode = scale < 1 and "area" or "nearest" })
  return planes:squeeze(1):permute(2, 3, 1):round():to("uint8"):tolist()
end

---@param pixels tide.Tensor uint8 of shape (H, W, 3)
---@param columns? integer if nil, a large image shrinks to fit the terminal, and a tiny one grows
---@param stream? file*
return function(pixels, columns, stream)
  stream = terminal.check_stream("image.show", stream)
  local height, width = table.unpack(pixels.shape)
  local most_columns, most_rows = terminal.size(stream)
  local rows = resized(pixels, columns and columns / width or math.min(most_columns / width,
    2 * math.max(most_rows - 2, 1) / height, math.ceil(SMALLEST_SIDE / math.max(height, width))))

  local has_color = terminal.has_color(stream)
  for y = 1, #rows, 2 do
    local cells = {}
    for x, upper in ipairs(rows[y]) do
      cells[x] = (has_color and half_blocks or shade)(upper, rows[y + 1] and rows[y + 1][x])
    end
    stream:write(table.concat(cells), has_color and "\27[0m\n" or "\n")
  end
  stream:flush()
end
