-- A new list of f(item, position) for each item.
return function(list, f)
  local mapped = {}
  for i, item in ipairs(list) do
    mapped[i] = f(item, i)
  end
  return mapped
end
