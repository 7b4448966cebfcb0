---What a stream can show.
local core = require("tide.core")
local errors = require("tide.errors")

local terminal = {}

---@param owner string
---@param stream any what the caller was given
---@return file* # the default output for nil
function terminal.check_stream(owner, stream)
  stream = stream or io.output()
  errors.check(io.type(stream) == "file", "%s: stream must be an open file, not %s", owner, errors.describe(stream))
  return stream
end

---@param stream file*
---@return boolean
function terminal.takes_escapes(stream)
  return os.getenv("TERM") ~= "dumb" and core.terminal_columns(stream) ~= nil
end

---@param stream file*
---@return boolean
function terminal.has_color(stream)
  return (os.getenv("NO_COLOR") or "") == "" and terminal.takes_escapes(stream)
end

---80 by 24 for anything but a terminal.
---@param stream file*
---@return integer columns
---@return integer rows
function terminal.size(stream)
  local columns, rows = core.terminal_columns(stream)
  return columns or 80, rows or 24
end

local STYLES = { bold = 1, faint = 2, red = 31, green = 32, yellow = 33, blue = 34, magenta = 35, cyan = 36 }

---@alias tide.Painter fun(style: string, text: string): string

---A function that gives text a style, if the stream has colour.
---@param stream file*
---@return tide.Painter
function terminal.painter(stream)
  local has_color = terminal.has_color(stream)
  return function(style, text)
    return has_color and ("\27[%dm%s\27[0m"):format(STYLES[style], text) or text
  end
end

---Names from files and configs must not break a line or steer the terminal.
---@param value any
---@return string # UTF-8 without control codes
function terminal.printable(value)
  local text = tostring(value):gsub("%c", "?")
  return utf8.len(text) and text or (text:gsub("[\128-\255]", "?"))
end

---How many columns a line takes, at one for each character.
---@param line string
---@return integer
function terminal.width(line)
  local shown = line:gsub("\27%[[%d;]*m", "")
  return utf8.len(shown) or #shown
end

---Joins words with spaces, starting a new line with `indent` before one that would pass `columns`.
---@param words string[]
---@param columns integer
---@param indent string
---@return string
function terminal.fill(words, columns, indent)
  local lines = {}
  for _, word in ipairs(words) do
    if #lines > 0 and terminal.width(lines[#lines]) + 1 + terminal.width(word) <= columns then
      lines[#lines] = lines[#lines] .. " " .. word
    else
      lines[#lines + 1] = (#lines > 0 and indent or "") .. word
    end
  end
  return table.concat(lines, "\n")
end

return terminal
