local core = require("tide.core")
local signature = require("tide.signature")

local parameter_args = signature("Parameter", { { "data", "tensor" }, { "requires_grad", "boolean", default = true } })

---A leaf on the memory of `data`, which a module registers when it is assigned to a field.
---@param ... any data, requires_grad
---@return tide.Tensor
local function Parameter(...)
  local args = parameter_args(...)
  return core.new_parameter(args.data, args.requires_grad)
end

return Parameter
