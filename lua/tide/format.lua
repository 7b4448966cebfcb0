---Tensors as text.
local format = {}

---@param x tide.Tensor
---@return string
function format.tensor(x)
  return require("tide.errors").describe(x)
end

return format
