---The range of values along one side of a plot.
local errors = require("tide.errors")

---@class tide.plot.Axis
---@field low number
---@field high number
---@field private is_log? boolean the values are powers of ten
local Axis = {}
Axis.__index = Axis

local LARGEST = 0x1.fffffffffffffp1023

---@param value number
---@return boolean
function Axis.is_finite(value)
  return value - value == 0
end

---From the least finite value to the greatest, with a margin if those are equal.
---@param all tide.plot.Series[]
---@param name "x"|"y"
---@param is_log? boolean
---@return tide.plot.Axis
function Axis.spanning(all, name, is_log)
  local low, high = math.huge, -math.huge
  for _, one in ipairs(all) do
    for _, value in ipairs(one[name]) do
      if Axis.is_finite(value) then
        low, high = math.min(low, value), math.max(high, value)
      end
    end
  end
  errors.check(low <= high, "plot: there is no %s %s to draw", is_log and "positive" or "finite", name)
  local margin = low < high and 0 or low == 0 and 1 or math.abs(low) / 10
  low, high = math.max(low - margin, -LARGEST), math.min(high + margin, LARGEST)
  return setmetatable({ low = low, high = high, is_log = is_log }, Axis)
end

---Where `value` lies, from 0 to 1. The halves cannot overflow.
---@param value number
---@return number
function Axis:fraction(value)
  local span = self.high / 2 - self.low / 2
  return span > 0 and math.max(0, math.min(1, (value / 2 - self.low / 2) / span)) or 0
end

---The nearest of `count` dots, from 0.
---@param value number
---@param count integer
---@return integer
function Axis:dot(value, count)
  return math.floor(self:fraction(value) * (count - 1) + 0.5)
end

---At most about `most` round values, or the two ends if fewer than two fit.
---@private
---@param most number
---@return number[]
function Axis:round_values(most)
  local least_step = (self.high / 2 - self.low / 2) / math.max(most, 2) * 2
  local unit, values = 10 ^ (math.log(least_step, 10) // 1), {}
  local step = unit * (least_step <= unit and 1 or least_step <= 2 * unit and 2 or least_step <= 5 * unit and 5 or 10)
  if self.is_log and self.high - self.low >= 2 then
    step = math.max(step, 1)
  end
  local first = -((1e-9 - self.low / step) // 1)
  for i = 0, most // 1 + 2 do
    values[#values + 1] = first + i <= self.high / step + 1e-9 and (first + i) * step + 0.0 or nil
  end
  return #values >= 2 and values[1] < values[2] and values or { self.low, self.high }
end

---Labels have just enough digits to differ.
---@param most number
---@return {value: number, label: string}[]
function Axis:ticks(most)
  local values, ticks = self:round_values(most), {}
  for digits = 3, 17 do
    local are_distinct = true
    for i, value in ipairs(values) do
      local shown = self.is_log and 10 ^ value or value
      local is_whole = digits == 3 and math.abs(shown) >= 100 and math.abs(shown) < 1e7
      ticks[i] = { value = value, label = (is_whole and "%.0f" or "%." .. digits .. "g"):format(shown) }
      are_distinct = are_distinct and (i == 1 or ticks[i].label ~= ticks[i - 1].label)
    end
    if are_distinct then
      break
    end
  end
  return ticks
end

return Axis
