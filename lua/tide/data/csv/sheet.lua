---A CSV file as rows of cells.
local core = require("tide.core")
local disk = require("tide.disk")
local errors = require("tide.errors")
local lpeg = require("lpeg")

local P, S = lpeg.P, lpeg.S

---A comma comes last, because the other kinds of file may have commas in their numbers.
local DELIMITERS = { "\t", ";", "|", "," }
local ROWS_JUDGED = 100
local NEWLINE = P("\r\n") + S("\r\n")

---@class tide.csv.Sheet
---@field path string
---@field delimiter string
---@field package text string
---@field package start integer where the first row is
local Sheet = {}
Sheet.__index = Sheet

---Matches one row, and gives its cells without surrounding blanks and where the next row starts.
---@param delimiter string
---@return any
local function row_pattern(delimiter)
  local blank = S(" \t") + "\u{A0}" - delimiter
  local blanks = blank ^ 0
  local quoted = '"' * blanks * lpeg.Cs((blanks * (P('""') / '"' + (1 - blank - '"')) ^ 1) ^ 0) * blanks * '"'
  local plain = -P('"') * lpeg.C((blanks * (1 - blank - delimiter - NEWLINE)) ^ 0)
  local usual = lpeg.C((lpeg.R("#~") - delimiter) ^ 1) * #(delimiter + NEWLINE) -- a plain one, found faster
  local cell = usual + blanks * (quoted + plain) * blanks
  return lpeg.Ct(cell * (delimiter * cell) ^ 0) * (NEWLINE + -1) * lpeg.Cp()
end

---Raises an error about the row that starts at byte `at`.
---@param at integer
---@param format string
---@param ... any
function Sheet:fail(at, format, ...)
  local _, breaks = self.text:sub(1, at - 1):gsub("\r\n?", "\n"):gsub("\n", "")
  errors.raise("CSVDataset: %s: line %d: %s", self.path, breaks + 1, format:format(...))
end

---@param cells string[]
---@return integer
function Sheet.count_filled(cells)
  local count = 0
  for _, cell in ipairs(cells) do
    count = count + (cell == "" and 0 or 1)
  end
  return count
end

---Iterates over the rows that are not blank, with the place of each and of the one after it.
---@param at? integer
---@return fun(): string[]?, integer, integer
function Sheet:rows(at)
  local pattern, next_at = row_pattern(self.delimiter), at or self.start
  return function()
    while next_at <= #self.text do
      local start, cells, after = next_at, pattern:match(self.text, next_at)
      next_at = after
      if not cells then
        self:fail(start, 'a quoted cell does not end where its quote does\n  within quotes, write " as ""')
      elseif cells[1] ~= "" or Sheet.count_filled(cells) > 0 then
        return cells, start, next_at
      end
    end
    return nil, next_at, next_at
  end
end

---How many of the first rows a delimiter cuts into the same number of cells, which must be more than one.
---@param sheet tide.csv.Sheet
---@param delimiter string
---@return integer
local function agreement(sheet, delimiter)
  local pattern, at, rows_by_width, most = row_pattern(delimiter), sheet.start, {}, 0
  for _ = 1, ROWS_JUDGED do
    local cells
    cells, at = pattern:match(sheet.text, at)
    if not cells then
      break
    elseif #cells > 1 then
      rows_by_width[#cells] = (rows_by_width[#cells] or 0) + 1
      most = math.max(most, rows_by_width[#cells])
    end
  end
  return most
end

---@param sheet tide.csv.Sheet
---@return string
local function likeliest_delimiter(sheet)
  local best, most = ",", 0
  for _, delimiter in ipairs(DELIMITERS) do
    local rows = agreement(sheet, delimiter)
    if rows > most then
      best, most = delimiter, rows
    end
  end
  return best
end

---@param path string
---@param encoding string
---@param delimiter? string
---@return tide.csv.Sheet
return function(path, encoding, delimiter)
  errors.check(delimiter == nil or delimiter:find('^[^"\r\n]$'),
    'CSVDataset: delimiter must be one character, such as ";" or "\\t", not "%s"', delimiter)
  local text, is_whole = core.to_utf8(disk.read(path), encoding)
  errors.check(text, 'CSVDataset: there is no encoding "%s"\n  hint: `iconv --list` names them', encoding)
  local sheet = setmetatable({ path = path, text = text }, Sheet)
  local zero = sheet.text:find("\0", 1, true)
  if zero or not is_whole then
    sheet:fail(zero or #text + 1, 'the file is not %s text\n  hint: save it as "CSV UTF-8", or give its encoding: '
      .. '"utf-16" for Excel\'s "Unicode Text", "windows-1252" for its plain "CSV"', encoding)
  end

  local preamble = P("\u{FEFF}") ^ 0 * (P('"') ^ -1 * "sep=" * lpeg.C(1) * P('"') ^ -1 * NEWLINE + lpeg.Cc(false))
  local stated
  stated, sheet.start = (preamble * lpeg.Cp()):match(text) -- Excel reads a first line such as "sep=;"
  sheet.delimiter = delimiter or stated or likeliest_delimiter(sheet)
  return sheet
end
