---Whether a value is a table of data rather than an object. A state dict or a loaded table is one, although it may
---have a metatable to keep its order.
---@param value any
---@return boolean
return function(value)
  if type(value) ~= "table" then
    return false
  end
  local metatable = debug.getmetatable(value)
  return metatable == nil or rawget(metatable, "is_plain") == true
end
