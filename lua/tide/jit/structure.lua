---A graph passes only tensors. A structure is all else about some arguments or results, as a list of words that a
---node can hold: `x, { mask = m }, 2` is `Tensor`, `{`, `"mask"`, `Tensor`, `}`, `2`.
local core = require("tide.core")
local errors = require("tide.errors")
local is_plain = require("tide.is_plain")
local nested = require("tide.nested")

local structure = {}

local TENSOR, OPEN, CLOSE = "Tensor", "{", "}"
local WORDS = { ["true"] = true, ["false"] = false, ["(0/0)"] = 0 / 0 }

---@param value any
---@return string?
local function word_for(value)
  if type(value) == "string" then
    return '"' .. value .. '"'
  elseif type(value) == "number" and tonumber(tostring(value)) == value then
    return tostring(value)
  elseif type(value) == "number" or type(value) == "boolean" or value == nil then
    return ("%q"):format(value)
  end
end

---@param words string[]
---@param value any
---@param depth integer
---@param what string
local function append(words, value, depth, what)
  local is_table = is_plain(value) or getmetatable(value) == core.Shape
  local word = core.is_tensor(value) and TENSOR or is_table and OPEN or word_for(value)
  errors.check(word, "%s hold %s%s\n  a graph passes tensors, numbers, strings, booleans and plain tables of them",
    what, errors.describe(value), type(value) == "table" and " with a metatable" or "")
  words[#words + 1] = word
  if is_table then
    errors.check(depth < nested.DEEPEST, "%s are nested more than %d tables deep", what, depth - 1)
    for _, key in ipairs(nested.keys(value)) do
      words[#words + 1] = word_for(key) or errors.raise("%s hold a table with %s as a key", what, errors.describe(key))
      append(words, value[key], depth + 1, what)
    end
    words[#words + 1] = CLOSE
  end
end

---Leaves out any nils at the end.
---@param values tide.Packed
---@param what string starts an error's message: "trace: the results"
---@return string[]
function structure.of(values, what)
  local words = {}
  for i = 1, values.n do
    append(words, values[i], 1, what)
  end
  while words[#words] == "nil" do
    words[#words] = nil
  end
  return words
end

---@param words string[]
---@return string
function structure.show(words)
  return "(" .. table.concat(words, " ") .. ")"
end

---@param a string[]
---@param b string[]
---@return boolean
function structure.equal(a, b)
  for i = 1, math.max(#a, #b) do
    if a[i] ~= b[i] then
      return false
    end
  end
  return true
end

---Whether it is nothing but tensors.
---@param words string[]
---@return boolean
function structure.is_flat(words)
  for _, word in ipairs(words) do
    if word ~= TENSOR then
      return false
    end
  end
  return true
end

---The values that `words` describe, which may have come from a file.
---@param words string[]
---@param tensors tide.Tensor[]
---@return any ...
function structure.fill(words, tensors)
  local at, taken = 0, 0
  local function read(depth)
    at = at + 1
    local word = words[at]
    errors.check(word and depth <= nested.DEEPEST, "the graph's prim::Signature is damaged")
    if word == TENSOR then
      taken = taken + 1
      return tensors[taken]
    elseif word ~= OPEN then
      return word:match('^"(.*)"$') or tonumber(word) or WORDS[word]
    end
    local filled = {}
    while words[at + 1] ~= CLOSE do
      local key = read(depth + 1)
      errors.check(key ~= nil and key == key, "the graph's prim::Signature is damaged")
      filled[key] = read(depth + 1)
    end
    at = at + 1
    return filled
  end
  local values = { n = 0 }
  while at < #words do
    values.n = values.n + 1
    values[values.n] = read(1)
  end
  errors.check(taken == #tensors, "the graph gives %d tensors, but its prim::Signature has room for %d", #tensors,
    taken)
  return table.unpack(values, 1, values.n)
end

return structure
