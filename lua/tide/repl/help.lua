---`?name`.
local core = require("tide.core")
local callable = require("tide.repl.callable")
local errors = require("tide.errors")
local lexer = require("tide.repl.lexer")
local manual = require("tide.repl.manual")
local members = require("tide.repl.members")
local reflect = require("tide.repl.reflect")
local terminal = require("tide.terminal")

local help = {}

local OVERVIEW = [[
Enter Lua. tide, nn and F are loaded, and locals last for the session.

  _               the last result; end with ; to hide one
  ?name, name?    the signature and description of a function, op or class
  %time code      run it and show how long it took
  %timeit code    run it many times and show the time of one
  !command        run a shell command
  Tab             complete a name, a method, an option or a path
  Up, Ctrl-R      search the history
  Ctrl-C          stop what is running, or drop the entry
  Ctrl-D, exit    leave

Try: tide.plot(tide.randn(200):cumsum(1))]]

local WIDEST = 100

---Names in columns, ordered downwards.
---@param names string[]
---@return string
function help.in_columns(names)
  local width, lines = 0, {}
  for _, name in ipairs(names) do
    width = math.max(width, terminal.width(name) + 2)
  end
  local rows = math.ceil(#names / math.max(terminal.size(io.stdout) // width, 1))
  for i, name in ipairs(names) do
    local row = (i - 1) % rows + 1
    lines[row] = (lines[row] or "") .. name .. (" "):rep(names[i + rows] and width - terminal.width(name) or 0)
  end
  return table.concat(lines, "\n")
end

---@param text string
---@param indent string
---@return string
local function paragraph(text, indent)
  local words = {}
  for word in text:gmatch("%S+") do
    words[#words + 1] = #words == 0 and indent .. word or word
  end
  return terminal.fill(words, math.min(terminal.size(io.stdout), WIDEST), indent)
end

---@param about tide.repl.Callable
---@return string
function help.usage(about)
  local lines, paint = {}, terminal.painter(io.stdout)
  for i, form in ipairs(about.forms) do
    local words = {}
    for k = 1, math.max(#form.params, 1) do
      words[k] = (k == 1 and paint("bold", form.name) .. "(" or "") .. (form.params[k] or "")
        .. (k < #form.params and "," or ")" .. (form.results or ""))
    end
    lines[i] = terminal.fill(words, math.min(terminal.size(io.stdout), WIDEST), "    ")
  end
  return table.concat(lines, "\n")
end

---@param about tide.repl.Callable
---@return string
local function page(about)
  local lines = { help.usage(about), #about.text > 0 and paragraph(table.concat(about.text, " "), "  ") or nil }
  for _, tag in ipairs(about.tags) do
    lines[#lines + 1] = terminal.painter(io.stdout)("faint", paragraph(tag, "  "))
  end
  return table.concat(lines, "\n")
end

---@param value any
---@return string
local function contents(value)
  local note, names = manual.of_module(value), {}
  for name in pairs(members.list(value)) do
    names[#names + 1] = not name:find("^_") and not name:find("_$") and name or nil
  end
  table.sort(names)
  local class = rawget(debug.getmetatable(value) or {}, "__name")
  local heading = note and paragraph(table.concat(note.text, " "), "") or class and "a " .. class
    or errors.describe(value)
  return heading .. (#names > 0 and "\n" .. help.in_columns(names) or "")
end

---Where a bare name is sought after the session's own.
---@return any[]
local function libraries()
  local tide = require("tide")
  return { tide, tide.nn.functional, tide.nn, core.Tensor, tide.linalg, tide.optim, tide.data }
end

---@param scope tide.repl.Scope
---@param subject string
---@return string? page
---@return string? problem
function help.about(scope, subject)
  local tokens = lexer.tokens((subject:gsub("%(%)$", "")))
  if #tokens == 0 then
    return OVERVIEW
  end
  local name = tokens[#tokens].text:match("[%w_]*$")
  local value = members.resolve(scope, tokens, #tokens)
  for _, library in ipairs(#tokens == 1 and libraries() or {}) do
    if value == nil then
      value = members.get(library, name)
    end
  end
  if value == nil then
    local owner = #tokens > 2 and members.resolve(scope, tokens, #tokens - 2) or require("tide")
    return nil, ("nothing is called %s%s"):format(subject, errors.suggest(name, members.list(owner)))
  end
  local class = type(value) ~= "string" and not reflect.is_class(value) and getmetatable(value)
  local about = callable(reflect.is_class(class) and class or value, name)
  return about and page(about) or contents(value)
end

return help
