-- Choices that follow from math.randomseed alone.
local dice = {}

function dice.one_in(count)
  return math.random(count) == 1
end

function dice.pick(list)
  return #list > 0 and list[math.random(#list)] or nil
end

-- Joins from `least` to `most` texts, each from `make(position)`.
function dice.several(least, most, make)
  local texts = {}
  for i = 1, math.random(least, most) do
    texts[i] = make(i)
  end
  return table.concat(texts, ", ")
end

-- The order of `pairs` differs from run to run.
function dice.sorted_keys(map)
  local keys = {}
  for key in next, map do
    keys[#keys + 1] = type(key) == "string" and key or nil
  end
  table.sort(keys)
  return keys
end

return dice
