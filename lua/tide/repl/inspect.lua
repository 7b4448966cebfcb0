---Any value as text that fits a screen, however large or tangled the value is.
local core = require("tide.core")
local lexer = require("tide.repl.lexer")
local reflect = require("tide.repl.reflect")
local terminal = require("tide.terminal")

local MOST_ITEMS, MOST_FIELDS, MOST_VALUES, DEEPEST = 100, 40, 400, 4
local LONGEST_STRING, LONGEST_NESTED_STRING, LARGEST_NESTED_TENSOR = 10000, 200, 6

---@class tide.repl.Inspection
---@field paint tide.Painter
---@field columns integer
---@field open table<table, true> the tables around the present value
---@field values_left integer

local ESCAPES = { ["\n"] = "\\n", ["\t"] = "\\t", ["\r"] = "\\r", ['"'] = '\\"', ["\\"] = "\\\\" }

---@param text string
---@param limit integer
---@return string
local function quote(text, limit)
  local is_text = utf8.len(text) ~= nil
  local shown = text:sub(1, is_text and (utf8.offset(text, limit + 1) or 0) - 1 or math.min(limit, 200))
  local escaped = shown:gsub(is_text and '[%c"\\]' or '[%c"\\\128-\255]', function(byte)
    return ESCAPES[byte] or ("\\x%02x"):format(byte:byte())
  end)
  return '"' .. escaped .. '"' .. (#shown < #text and ("... (%d bytes)"):format(#text) or "")
end

---@param f function
---@return string
local function show_function(f)
  local ops = reflect.ops_of(f)
  return ops and "op " .. ops[1].name .. (ops.is_in_place and "_" or "")
    or ("function(%s)"):format(table.concat(reflect.parameters(f), ", "))
end

---@param x tide.Tensor
---@return string
local function show_nested_tensor(x)
  local text = core.describe(x)
  if x.ndim <= 1 and x:numel() <= LARGEST_NESTED_TENSOR and not x.is_sparse then
    return text .. " " .. (tostring(x):gsub("%s+", " "):match("^tensor%((.-), dtype") or "")
  end
  return text
end

local RANKS = { number = 1, string = 2 }

---The keys outside 1..`length`: in the order of `__pairs` if there is one, or else sorted.
---@param t table
---@param length integer
---@return any[] keys the first few
---@return table values
---@return integer count
local function fields_of(t, length)
  local metatable, keys, values, count = debug.getmetatable(t) or {}, {}, {}, 0
  local is_ordered, is_object = rawget(metatable, "__pairs") ~= nil, rawget(metatable, "__name") ~= nil
  for key, value in pairs(t) do
    local is_item = math.type(key) == "integer" and key >= 1 and key <= length
    if not is_item and not (is_object and type(key) == "string" and key:find("^_")) then
      count = count + 1
      if count <= 100 * MOST_FIELDS then
        keys[count], values[key] = key, value
      end
    end
  end
  if not is_ordered then
    table.sort(keys, function(a, b)
      local rank, other = RANKS[type(a)] or 3, RANKS[type(b)] or 3
      return rank < other or rank == other and rank < 3 and a < b
    end)
  end
  return keys, values, count
end

---On one line if they fit; otherwise plain items fill lines, and others get one each.
---@param state tide.repl.Inspection
---@param parts string[]
---@param depth integer
---@param are_plain boolean
---@return string
local function enclose(state, parts, depth, are_plain)
  local line, indent = "{ " .. table.concat(parts, ", ") .. " }", ("  "):rep(depth + 1)
  if #parts == 0 then
    return "{}"
  elseif not line:find("\n") and terminal.width(line) + (depth > 0 and #indent + 16 or 0) <= state.columns then
    return line
  end
  for i, part in ipairs(parts) do
    parts[i] = (i == 1 and indent or "") .. part .. (i < #parts and "," or "")
  end
  local body = are_plain and terminal.fill(parts, state.columns, indent) or table.concat(parts, "\n" .. indent)
  return "{\n" .. body .. "\n" .. ("  "):rep(depth) .. "}"
end

local show

---@param state tide.repl.Inspection
---@param t table
---@param depth integer
---@return string
local function show_table(state, t, depth)
  local length, parts, are_plain = 0, {}, true
  while rawget(t, length + 1) ~= nil do
    length = length + 1
  end
  local keys, values, count = fields_of(t, length)
  local function add(total, limit, part)
    for i = 1, total do
      if i > limit or state.values_left <= 0 then
        parts[#parts + 1] = state.paint("faint", ("... %d more"):format(total - i + 1))
        break
      end
      parts[#parts + 1] = part(i)
    end
  end
  add(length, MOST_ITEMS, function(i)
    are_plain = are_plain and type(t[i]) ~= "table" and type(t[i]) ~= "userdata"
    return show(state, t[i], depth + 1)
  end)
  add(count, MOST_FIELDS, function(i)
    local key = keys[i]
    local is_name = type(key) == "string" and key:find("^[%a_][%w_]*$") and not lexer.KEYWORDS[key]
    return (is_name and key or "[" .. show(state, key, DEEPEST) .. "]") .. " = " .. show(state, values[key], depth + 1)
  end)
  return enclose(state, parts, depth, are_plain and count == 0)
end

---@param state tide.repl.Inspection
---@param value any
---@param depth integer
---@return string
function show(state, value, depth)
  state.values_left = state.values_left - 1
  local kind, metatable = type(value), debug.getmetatable(value) or {}
  if kind == "string" then
    local is_prose = depth == 0 and value:find("\n") and #value <= LONGEST_STRING and utf8.len(value)
      and not value:find("[%z\1-\8\11-\31]")
    local limit = depth == 0 and LONGEST_STRING or LONGEST_NESTED_STRING
    return is_prose and value or state.paint("green", quote(value, limit))
  elseif kind == "function" then
    return state.paint("blue", show_function(value))
  elseif depth > 0 and core.is_tensor(value) and pcall(core.Tensor.numel, value) then
    return show_nested_tensor(value)
  elseif kind == "userdata" or rawget(metatable, "__tostring") then
    return (tostring(value):gsub("\n$", ""):gsub("\n", "\n" .. ("  "):rep(depth)))
  elseif kind ~= "table" then
    return state.paint(kind == "number" and "cyan" or "yellow", tostring(value))
  elseif state.open[value] then
    return state.paint("faint", "<cycle>")
  elseif reflect.is_class(value) then
    return state.paint("blue", "class " .. value.__name)
  end
  local name = type(rawget(metatable, "__name")) == "string" and metatable.__name .. " " or ""
  if depth >= DEEPEST then
    return name .. (next(value) == nil and "{}" or "{...}")
  end
  state.open[value] = true
  local text = show_table(state, value, depth)
  state.open[value] = nil
  return name .. text
end

---@param values {n: integer, [integer]: any}
---@param stream file* where the text is to go
---@return string # on one line if that fits, or else one below the other
return function(values, stream)
  local texts, columns = {}, math.min(terminal.size(stream), 100)
  for i = 1, math.min(values.n, MOST_ITEMS) do
    local state = { paint = terminal.painter(stream), columns = columns, open = {}, values_left = MOST_VALUES }
    texts[i] = show(state, values[i], 0)
  end
  texts[#texts + 1] = values.n > MOST_ITEMS and ("... %d more"):format(values.n - MOST_ITEMS) or nil
  local line = table.concat(texts, "\t")
  return not line:find("\n") and terminal.width(line) <= columns and line or table.concat(texts, "\n")
end
