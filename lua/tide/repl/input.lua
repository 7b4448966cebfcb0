---Where entries come from. Each source is an iterator that gives an entry and the number of its first line.
local command = require("tide.command")
local defer = require("tide.defer")
local disk = require("tide.disk")
local entry = require("tide.repl.entry")
local lexer = require("tide.repl.lexer")
local terminal = require("tide.terminal")

local input = {}

local OPERATORS = ". .. : , + - * / % ^ & | ~ < > = and or"

---Whether a line goes on with the statement before it, as `:sum()` does, although that could have ended.
---@param text string
---@param line string
---@return boolean
local function continues(text, line)
  local first = lexer.tokens(line)[1]
  return first ~= nil and (" " .. OPERATORS .. " "):find(" " .. first.kind .. " ", 1, true) ~= nil
    and entry.classify(line) == "lua" and (first.from > 1 or first.kind ~= "-")
    and (load(entry.to_lua(text .. line), "=", "t") ~= nil or entry.is_unfinished(text .. line))
end

---It looks ahead only at input that has arrived, so a program can wait for each answer, and only at lines that may
---continue a statement, so `io.read` gets the others.
---@return fun(): string?, integer?
function input.from_pipe()
  io.stdin:setvbuf("no")
  local count, ahead = 0, nil
  local function read()
    local line = ahead or io.stdin:read("l")
    ahead = nil
    return line
  end
  local function is_continued(text)
    ahead = (command.peek_input() or ""):find("[ \t.:]") and read() or nil
    return ahead and continues(text, ahead .. "\n")
  end

  return function()
    local text, first = "", count + 1
    repeat
      local line = read()
      if not line then
        break
      end
      count = count + 1
      text = text .. (count == 1 and line:find("^#!") and "" or line) .. "\n"
    until not entry.is_unfinished(text) and not is_continued(text)
    return text ~= "" and text or nil, first
  end
end

---@return string # empty if there is nowhere to keep it
local function history_path()
  local chosen, state, home = os.getenv("TIDE_HISTORY"), os.getenv("XDG_STATE_HOME") or "", os.getenv("HOME")
  if chosen or state == "" and not home then
    return chosen or ""
  end
  local folder = (state ~= "" and state or home .. "/.local/state") .. "/tide"
  pcall(disk.make_folder, folder) -- the REPL works without a history
  return folder .. "/history"
end

---Has the terminal mark what is pasted, for as long as the result is open.
---@return table?
local function bracketed_paste()
  if terminal.takes_escapes(io.stdout) then
    io.stdout:write("\27[?2004h")
    return defer(function() io.stdout:write("\27[?2004l"):flush() end)
  end
end

---@param complete fun(code: string): string, string?
---@return fun(): string?, integer?
function input.from_terminal(complete)
  os.setlocale("C.UTF-8", "ctype") -- or libedit drops what is not ASCII
  local editor, paint = command.open_editor(history_path()), terminal.painter(io.stdout)
  local function prompt(text)
    return (text == "" and paint("cyan", "tide>") or paint("faint", "  ...")) .. " "
  end

  ---A paste joins the entry whole, and its last line waits in the editor for Enter.
  ---@return string|false|nil
  local function read_entry()
    local _ <close> = bracketed_paste()
    local text, keys = "", ""
    repeat
      local line, pasted = editor:read(prompt(text):gsub("\27%[%d+m", "\1%0\1"), keys,
        function(before) return complete(text .. before) end)
      if not line then
        io.stdout:write(line == nil and "\n" or "")
        return text == "" and line
      end
      text, keys = text .. line, ""
      if pasted then
        local lines, last = pasted:gsub("\r\n?", "\n"):match("^\n(.-)([^\n]*)$")
        io.stdout:write((lines:gsub("[^\n]*\n", prompt(text) .. "%0")))
        text, keys = text .. lines, last:gsub("%c", "\22%0") -- Ctrl-V has the next key taken as it is
      end
    until not pasted and not entry.is_unfinished(text)
    return text
  end

  return function()
    local text
    repeat
      text = read_entry()
    until text == nil or text and text:find("%S")
    if text and text ~= "exit\n" then
      editor:remember((text:gsub("%s+$", "")))
    end
    return text or nil, 1
  end
end

return input
