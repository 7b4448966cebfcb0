---`tide.cond` and `tide.while_loop`. tide/jit/blocks.lua has what they do under a trace.
local core = require("tide.core")
local errors = require("tide.errors")

local control_flow = {}

---@param condition any
---@param owner string
---@return boolean
function control_flow.holds(condition, owner)
  if type(condition) == "boolean" then
    return condition
  end
  errors.check(core.is_tensor(condition) and condition:numel() == 1,
    "%s: the condition must be a boolean or a tensor of one element, not %s", owner, errors.describe(condition))
  local value = condition:item()
  return value ~= false and value ~= 0
end

---@param condition any
---@return boolean
local function is_traced(condition)
  return core.is_tensor(condition) and core.traced_graph() ~= nil
end

---`f(...)` if `pred` holds, and otherwise `g(...)`. A trace keeps both.
---@param pred boolean|tide.Tensor
---@param f any
---@param g any
---@param ... any
---@return any ...
function control_flow.cond(pred, f, g, ...)
  errors.check_callable(f, "cond")
  errors.check_callable(g, "cond")
  if is_traced(pred) then
    return require("tide.jit.blocks").cond(pred --[[@as tide.Tensor]], f, g, ...)
  end
  return (control_flow.holds(pred, "cond") and f or g)(...)
end

---Replaces the values by `body(values)` for as long as `cond(values)` holds, and returns them. A trace keeps the loop.
---@param cond any
---@param body any
---@param ... any the first values
---@return any ...
function control_flow.while_loop(cond, body, ...)
  errors.check_callable(cond, "while_loop")
  errors.check_callable(body, "while_loop")
  local condition = cond(...)
  if is_traced(condition) then
    return require("tide.jit.blocks").while_loop(condition, cond, body, ...)
  elseif not control_flow.holds(condition, "while_loop") then
    return ...
  end
  return control_flow.while_loop(cond, body, body(...))
end

return control_flow
