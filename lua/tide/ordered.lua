---Tables that `pairs` walks in the order their keys were added. The entries are the table's own, so
---to `next`, `rawget` and anything that ignores metatables it is a plain table.

---@param entries table
---@param rank table<any, integer> when each key was last added; rawset leaves no record
---@return fun(): any, any
local function iterate(entries, rank)
  local keys = {}
  for key in next, entries do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    if rank[a] or rank[b] then
      return (rank[a] or math.huge) < (rank[b] or math.huge)
    end
    return tostring(a) < tostring(b)
  end)
  local i = 0
  return function()
    repeat
      i = i + 1
    until keys[i] == nil or entries[keys[i]] ~= nil
    return keys[i], entries[keys[i]]
  end
end

---@return table
local function ordered()
  local rank, count = {}, 0
  return setmetatable({}, {
    is_plain = true,
    __newindex = function(entries, key, value)
      rawset(entries, key, value)
      count = count + 1
      rank[key] = count
    end,
    __pairs = function(entries) return iterate(entries, rank) end,
  })
end

return ordered
