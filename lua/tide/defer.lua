---A value for a `<close>` variable, which calls `f` when it is closed.
---@param f fun()
---@return table
return function(f)
  return setmetatable({}, { __close = f })
end
