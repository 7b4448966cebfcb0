---Whether a value is a function, or an object that acts as one, as a module does.
---@param value any
---@return boolean
return function(value)
  local metatable = debug.getmetatable(value)
  return type(value) == "function" or metatable ~= nil and rawget(metatable, "__call") ~= nil
end
