---Gives `fields` more that are made on first use, so that a host pays only for what it touches.
---@generic T: table
---@param fields T
---@param makers table<string, function> each is called with the name
---@return T
return function(fields, makers)
  return setmetatable(fields, {
    __lazy = makers, -- its keys are for the REPL to complete
    __index = function(_, name)
      if makers[name] then
        fields[name] = makers[name](name)
      end
      return rawget(fields, name)
    end,
  })
end
