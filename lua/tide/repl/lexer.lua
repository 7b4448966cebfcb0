---Lua source as tokens, and where its outermost statements begin. Lua's own parser judges whether it is valid.
local lexer = {}

---@param words string
---@return table<string, true>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

lexer.KEYWORDS = set_of("and break do else elseif end false for function goto if in local nil not or repeat return "
  .. "then true until while")

---@class tide.repl.Token
---@field kind string "name", "number", "string", or else the text of a keyword or symbol
---@field text string
---@field from integer
---@field to integer
---@field is_open? boolean a string that does not end

---@param code string
---@param at integer
---@return integer? last nil unless a long bracket opens at `at`
---@return boolean? is_open
local function long_bracket(code, at)
  local level = code:match("^%[(=*)%[", at)
  if level then
    local _, last = code:find("]" .. level .. "]", at + #level + 2, true)
    return last or #code, not last
  end
end

---@param code string
---@param at integer
---@return integer last
---@return boolean is_open
local function quoted(code, at)
  local stops = "[\\" .. code:sub(at, at) .. "]"
  local stop = code:find(stops, at + 1)
  while stop and code:sub(stop, stop) == "\\" do
    stop = code:find(stops, stop + 2)
  end
  return stop or #code, not stop
end

---@param code string
---@param at integer
---@return string kind "comment" too
---@return integer last
---@return boolean? is_open
local function scan(code, at)
  local function ending(pattern) return (select(2, code:find(pattern, at))) end
  if ending("^%-%-") then
    return "comment", (long_bracket(code, at + 2) or ending("^[^\n]*"))
  elseif ending("^[\"']") then
    return "string", quoted(code, at)
  elseif ending("^%[=*%[") then
    local last, is_open = long_bracket(code, at)
    return "string", assert(last), is_open
  elseif ending("^%.?%d") then
    return "number", ending("^[%w.]*")
  end
  local word = code:match("^[%a_][%w_]*", at)
  local text = word or code:match("^%.+", at) or code:match("^::", at) or code:sub(at, at)
  return word and not lexer.KEYWORDS[word] and "name" or text, at + #text - 1
end

---@param code string
---@return tide.repl.Token[] # without the comments
function lexer.tokens(code)
  local tokens, at = {}, code:find("%S")
  while at do
    local kind, last, is_open = scan(code, at)
    if kind ~= "comment" then
      tokens[#tokens + 1] = { kind = kind, text = code:sub(at, last), from = at, to = last, is_open = is_open }
    end
    at = code:find("%S", last + 1)
  end
  return tokens
end

local OPENERS, CLOSERS = set_of("( [ { function if do repeat"), set_of(") ] } end until")
local CAN_END = set_of("name number string ... true false nil ) ] } end")
local CAN_ONLY_BEGIN = set_of("name number true false nil not # function if repeat")
local ALWAYS_BEGINS = set_of("local for while return goto ; ::")

---@param tokens tide.repl.Token[]
---@param i integer
---@return boolean
local function ends_attribute(tokens, i)
  return i > 2 and tokens[i].kind == ">" and tokens[i - 2].kind == "<"
    and (tokens[i - 1].text == "const" or tokens[i - 1].text == "close")
end

---Splits tokens where one outermost statement is sure to end. One that starts with a bracket or a string stays with
---the statement before it, and the head of a loop is apart from its block.
---@param tokens tide.repl.Token[]
---@return tide.repl.Token[][]
function lexer.statements(tokens)
  local statements, depth = {}, 0
  for i, token in ipairs(tokens) do
    local kind, previous = token.kind, i > 1 and tokens[i - 1].kind or ";"
    local may_have_ended = CAN_END[previous] or ends_attribute(tokens, i - 1)
    if i == 1 or depth == 0 and (previous == ";" or kind == "do" or ALWAYS_BEGINS[kind]
        or may_have_ended and CAN_ONLY_BEGIN[kind]) then
      statements[#statements + 1] = {}
    end
    table.insert(statements[#statements], token)
    depth = depth + (OPENERS[kind] and 1 or CLOSERS[kind] and -1 or 0)
  end
  return statements
end

return lexer
