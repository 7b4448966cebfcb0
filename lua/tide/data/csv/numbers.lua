---Numbers as spreadsheets write them, with a decimal point or a decimal comma.
local lpeg = require("lpeg")

local P, R, S = lpeg.P, lpeg.R, lpeg.S

local numbers = {}

local DIGIT = R("09")
local SIGN = (S("+-") + P("\u{2212}") / "-") ^ -1
local SPACER = S(" '") + "\u{A0}" + "\u{202F}" + "\u{2019}"

---@param decimal string
---@param thousands string
---@return any pattern that gives the number
local function notation(decimal, thousands)
  local grouped = R("19") * DIGIT ^ -2 * ((SPACER + thousands) / "" * DIGIT * DIGIT * DIGIT) ^ 1
  local mark = P(decimal) / "."
  local digits = (grouped + DIGIT ^ 1) * (mark * DIGIT ^ 0) ^ -1 + mark * DIGIT ^ 1
  return lpeg.Cs(SIGN * digits * (S("eE") * SIGN * DIGIT ^ 1) ^ -1) * -1 / tonumber
end

local NOTATIONS = { ["."] = notation(".", ","), [","] = notation(",", ".") }
local TRUTHS = { ["true"] = 1, ["false"] = 0 }
local MISSING = { [""] = true, na = true, ["n/a"] = true, ["#n/a"] = true, nan = true, null = true, ["?"] = true }

---@param cell string
---@param decimal string
---@return number?
function numbers.read(cell, decimal)
  return NOTATIONS[decimal]:match(cell) or TRUTHS[cell:lower()]
end

---@param cell string
---@return boolean
function numbers.is_number(cell)
  return (NOTATIONS["."]:match(cell) or NOTATIONS[","]:match(cell)) ~= nil
end

---@param cell string
---@return boolean
function numbers.is_missing(cell)
  return MISSING[cell:lower()] == true
end

---The first cell that is a number in only one notation decides. 1.234 is one in both.
---@param sheet tide.csv.Sheet
---@param layout tide.csv.Layout
---@return string mark
function numbers.find_decimal_mark(sheet, layout)
  local doubt, doubt_at
  for cells, at in sheet:rows(layout.start) do
    for _, column in ipairs(layout.numeric) do
      local cell = cells[column] or ""
      if cell:find("[.,]") then
        local with_point, with_comma = numbers.read(cell, "."), numbers.read(cell, ",")
        if (with_point == nil) ~= (with_comma == nil) then
          return with_point and "." or ","
        elseif with_point and not doubt and (sheet.delimiter ~= "," or cell:find(",")) then
          doubt, doubt_at = cell, at
        end
      end
    end
  end
  if doubt then
    sheet:fail(doubt_at, '"%s" could be %s or %s, and no other cell tells which\n  hint: give decimal as "." or ","',
      doubt, numbers.read(doubt, "."), numbers.read(doubt, ","))
  end
  return "."
end

return numbers
