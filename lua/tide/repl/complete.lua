---Tab.
local lfs = require("lfs")
local callable = require("tide.repl.callable")
local help = require("tide.repl.help")
local lexer = require("tide.repl.lexer")
local members = require("tide.repl.members")
local terminal = require("tide.terminal")

local DTYPES = { "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64" }

---From each word that could be meant, to what follows it once it is the only one.
---@alias tide.repl.Choices table<string, string>

---@param choices tide.repl.Choices
---@param start string
---@return string[] # sorted; private names only if they are asked for
local function matching(choices, start)
  local words = {}
  for word in pairs(choices) do
    words[#words + 1] = word:sub(1, #start) == start and (start ~= "" or not word:find("^[_.]")) and word or nil
  end
  table.sort(words)
  return words
end

---@param tokens tide.repl.Token[] ending in an open string
---@return tide.repl.Choices
---@return string start
local function in_string(tokens)
  local text, choices = tokens[#tokens].text:sub(2), {}
  local cue = tokens[#tokens - 2]
  if cue and (cue.text == "dtype" or cue.text == "to") then
    for _, dtype in ipairs(DTYPES) do
      choices[dtype] = tokens[#tokens].text:sub(1, 1)
    end
    return choices, text
  end
  local folder, start = text:match("^(.-)([^/]*)$")
  local is_readable, entries, listing = pcall(lfs.dir, folder == "" and "." or folder)
  for name in is_readable and entries or function() end, listing do
    choices[name] = lfs.attributes(folder .. name, "mode") == "directory" and "/" or ""
  end
  return choices, start
end

---The function whose arguments the bracket at `opening` begins.
---@param scope tide.repl.Scope
---@param tokens tide.repl.Token[]
---@param opening? integer
---@return tide.repl.Callable?
local function callee(scope, tokens, opening)
  local name = opening and tokens[opening - 1]
  return name and name.kind == "name" and callable(members.resolve(scope, tokens, opening - 1), name.text) or nil
end

---@param scope tide.repl.Scope
---@param tokens tide.repl.Token[] those before the word
---@return tide.repl.Choices
local function option_keys(scope, tokens)
  local choices, previous, brace = {}, tokens[#tokens], members.enclosing(tokens, #tokens + 1)
  if not brace or tokens[brace].kind ~= "{" or previous.kind ~= "{" and previous.kind ~= "," then
    return choices
  end
  local is_argument = brace > 1 and (tokens[brace - 1].kind == "(" or tokens[brace - 1].kind == ",")
  local about = callee(scope, tokens, is_argument and members.enclosing(tokens, brace) or brace)
  for _, name in ipairs(about and about.options or {}) do
    choices[name] = " = "
  end
  for i = brace + 1, #tokens - 1 do
    if tokens[i + 1].kind == "=" then
      choices[tokens[i].text] = nil
    end
  end
  return choices
end

---@param scope tide.repl.Scope
---@param tokens tide.repl.Token[] those before the word
---@param start string
---@return tide.repl.Choices
local function names(scope, tokens, start)
  local choices, previous = {}, tokens[#tokens] and tokens[#tokens].kind
  if previous == "." or previous == ":" then
    local owner = members.resolve(scope, tokens, #tokens - 1)
    for name, kind in pairs(members.list(owner)) do
      choices[name] = (previous == "." or kind == "function") and "" or nil
    end
    -- After a dot, an object's methods would bury its fields.
    local fields = {}
    for name, kind in pairs(previous == "." and type(owner) == "userdata" and members.list(owner) or {}) do
      fields[name] = kind == "field" and "" or nil
    end
    return #matching(fields, start) > 0 and fields or choices
  end
  choices = option_keys(scope, tokens)
  if #matching(choices, start) == 0 then
    for _, source in ipairs({ scope.locals, members.list(_G), lexer.KEYWORDS }) do
      for name in pairs(source) do
        choices[name] = ""
      end
    end
  end
  return choices
end

---@param words string[] sorted
---@return string
local function common_start(words)
  local first, last, length = words[1], words[#words], 0
  while length < #first and first:byte(length + 1) == last:byte(length + 1) do
    length = length + 1
  end
  while first:find("^[\128-\191]", length + 1) do
    length = length - 1
  end
  return first:sub(1, length)
end

---@param words string[]
---@return string
local function listing(words)
  local _, rows = terminal.size(io.stdout)
  local shown = words
  while select(2, help.in_columns(shown):gsub("\n", "")) > math.max(rows - 4, 0) do
    shown = table.move(shown, 1, #shown * 9 // 10, 1, {})
  end
  return help.in_columns(shown) .. (#shown < #words and ("\n... and %d more"):format(#words - #shown) or "")
end

---@param scope tide.repl.Scope
---@param code string the entry, up to the cursor
---@return string insertion
---@return string? listing
return function(scope, code)
  if code:find("^%s*$") or code:find("\n[ \t]*$") then
    return "  "
  end
  local tokens = lexer.tokens(code)
  local last = tokens[#tokens]
  local choices, start
  if not last then
    return ""
  elseif last.is_open then
    choices, start = in_string(tokens)
  else
    local about = last.kind == "(" and callee(scope, tokens, #tokens)
    if about then
      return "", help.usage(about)
    end
    start = last.to == #code and last.text:find("^[%a_]") and table.remove(tokens).text or ""
    choices = names(scope, tokens, start)
  end

  local words = matching(choices, start)
  if #words <= 1 then
    return words[1] and words[1]:sub(#start + 1) .. choices[words[1]] or ""
  end
  local insertion = common_start(words):sub(#start + 1)
  return insertion, insertion == "" and listing(words) or nil
end
