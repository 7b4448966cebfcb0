---What the user enters: Lua whose last statement may be a bare expression, or one of the REPL's own forms.
local lexer = require("tide.repl.lexer")

local entry = {}

---@param text string
---@return string form "lua", "help", "shell", or a word with its "%"
---@return string rest
function entry.classify(text)
  local subject = text:match("^%s*%?+%s*(.-)%s*$") or text:match("^%s*([%a_][%w_.:%[%]]*)%?+%s*$")
  if subject then
    return "help", subject
  elseif text:find("^%s*!") then
    return "shell", text:match("!(.*)")
  end
  local word, rest = text:match("^%s*(%%%w*)(.*)")
  return word or "lua", rest or text
end

---@param code string
---@return string? problem
local function syntax_error(code)
  return select(2, load(code, "=", "t"))
end

---The code before its last statement, and that statement.
---@param code string
---@return string
---@return string
local function split_last(code)
  local statements = lexer.statements(lexer.tokens(code))
  local last = statements[#statements]
  local from = last and last[1].from or #code + 1
  return code:sub(1, from - 1), code:sub(from)
end

---Lua that runs `code`, and returns the values of a final expression. A final ";" hides them.
---@param code string
---@return string
function entry.to_lua(code)
  local before, last = split_last(code)
  local is_hidden = last:find("^;") ~= nil
  if is_hidden then
    before, last = split_last(before)
  end
  if last == "" or syntax_error(before) then
    return code
  elseif not syntax_error("return " .. last) then
    return ("%s;%s __pass(%s\n)"):format(before, is_hidden and "" or "return", last) -- a tail call would lose its line
  end
  local first = lexer.tokens(last)[1].kind
  local is_statement = lexer.KEYWORDS[first] or first == "::" or last:find("[^=~<>]=[^=]")
  return (is_statement or not syntax_error(code)) and code or before .. "return " .. last -- for the apter message
end

---Whether more lines could make it valid.
---@param text string
---@return boolean
function entry.is_unfinished(text)
  local form, code = entry.classify(text)
  if form == "help" or form == "shell" then
    return false
  elseif (syntax_error(code) or ""):find("'[^=]+' expected.*<eof>$") then
    return true -- without reading a long block again for each of its lines
  end
  local before, last = split_last(code)
  local as_expression = not syntax_error(before) and syntax_error("return " .. last) or ""
  local problem = syntax_error(entry.to_lua(code))
  return problem ~= nil and (problem:find("<eof>$") or as_expression:find("<eof>$")) ~= nil
end

return entry
