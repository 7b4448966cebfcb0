---The strides of a gapless row-major layout.
---@param size any[] what is not an integer is refused later
---@return integer[]
return function(size)
  local strides, stride = {}, 1
  for dim = #size, 1, -1 do
    strides[dim], stride = stride, stride * math.max(math.tointeger(size[dim]) or 1, 1)
  end
  return strides
end
