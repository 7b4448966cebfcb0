---The REPL: see docs/repl.md.
local command = require("tide.command")
local core = require("tide.core")
local Scope = require("tide.repl.scope")
local entry = require("tide.repl.entry")
local input = require("tide.repl.input")
local inspect = require("tide.repl.inspect")
local script = require("tide.cli.script")
local terminal = require("tide.terminal")
local tide = require("tide")
local timing = require("tide.repl.timing")

local SECONDS_WORTH_TELLING = 2

---@param text string
local function remark(text)
  print(terminal.painter(io.stdout)("faint", text))
end

---A failure that needs no traceback.
---@param problem string?
local function refuse(problem)
  error(setmetatable({}, { __tostring = function() return tostring(problem) end }))
end

---A traceback that has only the entry itself adds nothing to the message.
---@param problem any
---@return string
local function explain(problem)
  return (script.explain(problem):gsub("\n\t%[C%]: [^\n]*", ""):gsub("\nstack traceback:\n\t[^\n]*$", "")
    :gsub(" in function <stdin:1>$", " in main chunk"))
end

---Runs `f` so that Ctrl-C stops it, and reports a failure.
---@param f fun(): any
---@return boolean succeeded
---@return any result
local function attempt(f)
  local succeeded, result = command.call_interruptibly(f, explain)
  io.stdout:flush()
  if not succeeded then
    local headline, rest = tostring(result):match("([^\n]*)(.*)")
    local paint = terminal.painter(io.stderr)
    local is_after_ctrl_c = headline:find("interrupted!$") and core.terminal_columns(io.stderr)
    io.stderr:write(is_after_ctrl_c and "\n" or "", paint("red", headline), rest, "\n")
  end
  return succeeded, result
end

---@param scope tide.repl.Scope
---@param code string
---@param chunk_name string
---@return function
local function compile(scope, code, chunk_name)
  local chunk, problem = scope:load(code, chunk_name)
  return chunk or refuse(problem) --[[@as function]]
end

---@param scope tide.repl.Scope
---@param ... any
local function show(scope, ...)
  if select("#", ...) > 0 then
    if ... ~= nil then
      scope:declare("_", (...))
    end
    print(inspect(table.pack(...), io.stdout))
  end
end

---What each form of entry does. `chunk` compiles `rest`.
---@type table<string, fun(scope: tide.repl.Scope, rest: string, chunk: fun(): function)>
local FORMS = {
  lua = function(scope, _, chunk) show(scope, chunk()()) end,
  shell = function(_, rest) os.execute(rest) end,
  help = function(scope, rest)
    local page, problem = require("tide.repl.help").about(scope, rest)
    print(page or refuse(problem))
  end,
  ["%time"] = function(scope, _, chunk)
    local f = chunk()
    local start, processor_start = core.time(), os.clock()
    local results = table.pack(f())
    local seconds, processor_seconds = core.time() - start, os.clock() - processor_start
    show(scope, table.unpack(results, 1, results.n))
    remark(("%s (%s of processor time)"):format(timing.show(seconds), timing.show(processor_seconds)))
  end,
  ["%timeit"] = function(_, _, chunk) print(timing.repeatedly(chunk())) end,
}

---@param scope tide.repl.Scope
---@param text string
---@param first_line integer
local function evaluate(scope, text, first_line)
  local form, rest = entry.classify(text)
  if not FORMS[form] then
    refuse(("there is no %s; there are %%time and %%timeit"):format(form))
  end
  FORMS[form](scope, rest, function()
    return compile(scope, ("\n"):rep(first_line - 1) .. entry.to_lua(rest), "=stdin")
  end)
end

---The word that `text` consists of, bar a pair of brackets, unless it names a variable.
---@param scope tide.repl.Scope
---@param text string
---@return string? word
---@return string? argument
local function free_word(scope, text)
  local word, argument = text:match("^%s*(%l+)%s*$")
  if not word then
    word, argument = text:match("^%s*(%l+)%(([%w_.:]*)%)%s*$")
  end
  if word and not scope.locals[word] and rawget(_G, word) == nil then
    return word, argument
  end
end

---@param scope tide.repl.Scope
---@return boolean succeeded false if an entry from a pipe failed
local function converse(scope)
  local is_terminal = core.terminal_columns(io.stdin) and core.terminal_columns(io.stdout)
  local entries = is_terminal and input.from_terminal(function(code)
    return require("tide.repl.complete")(scope, code)
  end) or input.from_pipe()
  if is_terminal then
    command.ignore_interrupts()
    remark(("tide %s, %s. Enter ? for help, and Ctrl-D to leave."):format(core.version, _VERSION))
  end

  local all_succeeded = true
  for text, first_line in entries do
    local word, argument = free_word(scope, text)
    if word == "exit" or word == "quit" then
      break
    end
    local start = core.time()
    all_succeeded = attempt(function()
      evaluate(scope, word == "help" and "?" .. (argument or "") or text, first_line)
    end) and all_succeeded
    if is_terminal and core.time() - start >= SECONDS_WORTH_TELLING and entry.classify(text) == "lua" then
      remark("took " .. timing.show(core.time() - start))
    end
  end
  repeat
    local is_closed, was_any = attempt(function() return scope:close_one() end)
    all_succeeded = all_succeeded and is_closed
  until not was_any
  return all_succeeded or is_terminal ~= nil
end

---@param path string? nil for standard input
---@return string # with a first line that starts with "#" made a comment
local function read_script(path)
  local file <close>, problem = io.open(path or "/dev/stdin")
  local code = file and file:read("a") or refuse("cannot open " .. (problem or path))
  return (code:gsub("^\u{FEFF}", ""):gsub("^#", "--"))
end

---Starts a session, which can run code as `tide.cli.script` does before it converses.
---@return {run_code: (fun(code: string): boolean), run_file: (fun(path: string?, arguments: string[]): boolean), converse: fun(): boolean}
return function()
  local scope = Scope.new()
  command.follow_coroutines()
  _G.tide, _G.nn, _G.F = tide, tide.nn, tide.nn.functional
  return {
    run_code = function(code)
      return (attempt(function() compile(scope, code, "=(command line)")() end))
    end,
    run_file = function(path, arguments)
      return (attempt(function()
        compile(scope, read_script(path), path and "@" .. path or "=stdin")(table.unpack(arguments))
      end))
    end,
    converse = function() return converse(scope) end,
  }
end
