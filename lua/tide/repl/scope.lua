---The locals of a session, which outlive the chunk that declared them.
---
---Each outermost `local` statement is followed, on the same line, by a call that hands over a closure on the variable.
---A later chunk becomes a function inside declarations of the same names, and its upvalues are joined to those
---closures'. So Lua itself does the scoping, and what was declared before an error is kept.
local lexer = require("tide.repl.lexer")

---@class tide.repl.Local
---@field read fun(): any whose one upvalue is the variable, unless that is constant
---@field is_constant? boolean

---@class tide.repl.Scope
---@field locals table<string, tide.repl.Local>
---@field private closables any[]
local Scope = {}
Scope.__index = Scope

---@return tide.repl.Scope
function Scope.new()
  return setmetatable({ locals = {}, closables = {} }, Scope)
end

---@param name string
---@param value any
function Scope:declare(name, value)
  self.locals[name] = { read = function() return value end }
end

---@private
---@param name string
---@param attribute string "const", "close" or ""
---@param read fun(): any
function Scope:keep(name, attribute, read)
  if attribute == "close" and read() then
    local metatable = debug.getmetatable(read())
    if not (metatable and rawget(metatable, "__close")) then
      error(("variable '%s' got a non-closable value"):format(name), 2)
    end
    table.insert(self.closables, read())
  end
  self.locals[name] = { read = read, is_constant = attribute ~= "" }
end

---Closes the newest `<close>` variable that is left, as the end of a script would.
---@return boolean was_any
function Scope:close_one()
  local value <close> = table.remove(self.closables)
  return value ~= nil
end

---The changes to a `local` statement, as text to put in place of each token.
---@param statement tide.repl.Token[]
---@param edits table<tide.repl.Token, string>
local function hand_over(statement, edits)
  local calls, at = "", statement[2].kind == "function" and 3 or 2
  repeat
    local name, attribute = statement[at].text, ""
    if statement[at + 1] and statement[at + 1].kind == "<" then
      attribute, edits[statement[at + 2]] = statement[at + 2].text, "const"
      at = at + 3
    end
    calls = calls .. (" __scope:keep(%q, %q, function() return %s end);"):format(name, attribute, name)
    at = at + 2
  until not statement[at] or statement[at - 1].kind ~= ","
  local last = statement[#statement]
  edits[last] = last.text .. ";" .. calls
end

---@param code string
---@param tokens tide.repl.Token[]
---@return string
local function with_locals_handed_over(code, tokens)
  local edits, pieces, copied = {}, {}, 0
  for _, statement in ipairs(lexer.statements(tokens)) do
    if statement[1].kind == "local" then
      hand_over(statement, edits)
    end
  end
  for _, token in ipairs(tokens) do
    if edits[token] then
      pieces[#pieces + 1], copied = code:sub(copied + 1, token.from - 1) .. edits[token], token.to
    end
  end
  return table.concat(pieces) .. code:sub(copied + 1)
end

---Only the locals that the code mentions are declared, since Lua allows a function 200.
---@private
---@param tokens tide.repl.Token[]
---@return string
function Scope:declarations(tokens)
  local declarations, seen = { "local __scope, __pass = ...;" }, {}
  local function mention(name)
    if self.locals[name] and not seen[name] then
      seen[name] = true
      local form = self.locals[name].is_constant and "local %s <const> = __scope.locals.%s.read();" or "local %s;"
      declarations[#declarations + 1] = form:format(name, name)
    end
  end
  mention("_ENV")
  for _, token in ipairs(tokens) do
    mention(token.text)
  end
  return table.concat(declarations)
end

---Like `load`, for code that sees this scope's locals and adds its own. It may call `__pass`, which returns its
---arguments.
---@param code string
---@param chunk_name string
---@return function?
---@return string? problem
function Scope:load(code, chunk_name)
  local is_valid, problem = load(code, chunk_name, "t")
  if not is_valid then
    return nil, problem
  end
  local tokens = lexer.tokens(code)
  local outer
  outer, problem = load(("%s return function(...) "):format(self:declarations(tokens))
    .. with_locals_handed_over(code, tokens) .. "\nend", chunk_name, "t")
  if not outer then
    return nil, problem
  end
  local chunk = outer(self, function(...) return ... end)
  for i = 1, debug.getinfo(chunk, "u").nups do
    local variable = self.locals[debug.getupvalue(chunk, i)]
    if variable and not variable.is_constant then
      debug.upvaluejoin(chunk, i, variable.read, 1)
    end
  end
  return chunk
end

return Scope
