---Figures as text.
local nested = require("tide.nested")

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
  for i, name in ipairs(nested.keys(figures)) do
    words[i] = ("%s %s"):format(name, text.figure(figures[name]))
  end
  return table.concat(words, "  ")
end

return text
