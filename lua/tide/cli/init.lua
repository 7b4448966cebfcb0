---The tide command. Options follow lua5.4's grammar, where everything after the script is the script's own.
local core = require("tide.core")
local script = require("tide.cli.script")

---Each is the module tide.cli.NAME: a function from the remaining words to an exit status.
local COMMANDS = { info = true, records = true, train = true, sweep = true, runs = true, eval = true, predict = true }

local USAGE = [=[
usage: tide [options] [script [arguments]]
       tide train config.lua [key.path=value ...] [--out dir] [--resume]
       tide sweep|runs|eval|predict ...
       tide info
       tide records pack|show|check ...

With no arguments, tide starts the REPL.

options:
  -e code        run code, in which `tide` is already loaded
  -i             start the REPL afterwards, with the locals of the code and script
  -              run standard input as the script
  --             stop reading options
  -v, --version  print the version
  -h, --help     print this text

commands:
  train          run the experiment that a config describes; see tide train --help
  sweep          run one for each combination of values
  runs           compare runs
  eval           measure a run's model on labelled data
  predict        apply a run's model to new files
  info           show the devices, instruction set, threads and libraries
  records        make and inspect OFRecord data sets; see tide records --help
]=]

---@class tide.cli.Request
---@field snippets string[] what each -e gave
---@field script? integer its place among the words
---@field from_input? boolean whether the script is standard input
---@field interactive? boolean
---@field help? boolean
---@field version? boolean

---@param words string[]
---@return tide.cli.Request? request
---@return string? problem
local function parse(words)
  local request, i = { snippets = {} }, 1
  while words[i] and words[i]:find("^%-.") and words[i] ~= "--" do
    local word = words[i]
    if word == "-h" or word == "--help" then
      request.help = true
    elseif word == "-v" or word == "--version" then
      request.version = true
    elseif word == "-i" then
      request.interactive = true
    elseif word:find("^%-e.") then
      table.insert(request.snippets, word:sub(3))
    elseif word == "-e" and words[i + 1] then
      i = i + 1
      table.insert(request.snippets, words[i])
    else
      return nil, word == "-e" and "-e needs code to run" or ("unknown option '%s'"):format(word)
    end
    i = i + 1
  end
  request.from_input = words[i] == "-"
  i = words[i] == "--" and i + 1 or i
  request.script = words[i] and i
  return request
end

---@param request tide.cli.Request
---@param words table<integer, string>
---@return boolean succeeded
local function run(request, words)
  _G.arg = table.move(words, 0, #words, -(request.script or 0), {})
  local session = (request.interactive or #words == 0) and require("tide.repl")()
  local runner, succeeded = session or script, true
  for _, code in ipairs(request.snippets) do
    succeeded = succeeded and runner.run_code(code)
  end
  if succeeded and request.script then
    succeeded = runner.run_file(not request.from_input and words[request.script] or nil, _G.arg)
  end
  if session then
    return session.converse()
  end
  return succeeded
end

---@param words table<integer, string> the command line, with the program at 0
---@return integer status
return function(words)
  if COMMANDS[words[1]] then
    return require("tide.cli." .. words[1])({ table.unpack(words, 2) })
  end
  local request, problem = parse(words)
  if not request then
    io.stderr:write("tide: ", tostring(problem), "\n", USAGE)
    return 1
  elseif request.help then
    io.write(USAGE)
    return 0
  elseif request.version then
    print("tide " .. core.version)
  end
  local hint = request.script == 1 and words[1]:find("^%a+$") and core.suggest(words[1], COMMANDS) or ""
  if hint ~= "" and not require("tide.disk").exists(words[1]) then
    io.stderr:write(("tide: there is no command or script %s%s\n"):format(words[1], hint))
    return 1
  end
  return run(request, words) and 0 or 1
end
