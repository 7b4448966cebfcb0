---Hyper-parameters, declared with their ranges.
local errors = require("tide.errors")
local signature = require("tide.signature")

local settings = {}

---@class tide.Range
---@field holds fun(value: any): boolean
---@field text string

---A parameter for `tide.signature` whose value, or each item of it, must lie in a range.
---@class tide.Setting: tide.Param
---@field range? tide.Range

---@param text string what a value must be
---@param test fun(value: number): boolean
---@return tide.Range
function settings.numbers(text, test)
  return { text = text, holds = function(value) return type(value) == "number" and test(value) end }
end

---@param first string
---@param second string
---@return tide.Range
function settings.either(first, second)
  return {
    text = ('"%s" or "%s"'):format(first, second),
    holds = function(value) return value == first or value == second end,
  }
end

settings.NOT_NEGATIVE = settings.numbers("finite and at least 0", function(x) return x >= 0 and x < math.huge end)
settings.POSITIVE = settings.numbers("finite and above 0", function(x) return x > 0 and x < math.huge end)
settings.FRACTION = settings.numbers("from 0 to 1", function(x) return x >= 0 and x <= 1 end)
settings.BELOW_ONE = settings.numbers("at least 0 and below 1", function(x) return x >= 0 and x < 1 end)

---@param owner string
---@param setting tide.Setting
---@param value any
local function check_range(owner, setting, value)
  local is_list = type(value) == "table"
  for i, item in ipairs(is_list and value or { value }) do
    if not setting.range.holds(item) then
      local name = is_list and ("%s[%d]"):format(setting[1], i) or setting[1]
      errors.raise("%s: %s is %s\n  it must be %s", owner, name, errors.describe(item), setting.range.text)
    end
  end
end

---Like `tide.signature`, and checks the ranges.
---@param owner string
---@param declared (tide.Setting|"*")[]
---@return fun(...: any): table<string, any>
function settings.signature(owner, declared)
  local read = signature(owner, declared)
  return function(...)
    local args = read(...)
    for _, setting in ipairs(declared) do
      if type(setting) == "table" and setting.range then
        check_range(owner, setting, args[setting[1]])
      end
    end
    return args
  end
end

return settings
