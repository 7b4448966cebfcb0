-- The tide command on a real pseudo-terminal, which script(1) provides. Nothing here waits for a fixed time: reading
-- blocks until the expected text comes, and a session that hangs is ended after two minutes, which fails the read.
local checks = require("spec.support.checks")

local Terminal = {}
Terminal.__index = Terminal

local ENVIRONMENT = "env -u NO_COLOR -u COLORTERM -u TIDE_HISTORY -u XDG_STATE_HOME -u EDITRC TERM=xterm SHELL=/bin/sh"

-- `options` may have `words` for tide, `environment` as "NAME=value" words, and a `home` to share with another.
function Terminal.open(options)
  options = options or {}
  local folder = checks.temporary_folder()
  local keyboard = folder.path .. "/keyboard"
  assert(os.execute("mkfifo " .. keyboard))
  local command = ("stty cols 80 rows 24; exec %s %s"):format(arg[-1], options.words or "")
  local screen = assert(io.popen(("%s HOME=%s %s timeout 120 script -qec '%s' /dev/null <%s"):format(ENVIRONMENT,
    options.home or folder.path, options.environment or "", command, keyboard)))
  local keys = assert(io.open(keyboard, "r+")) -- as a reader too, so that typing to a dead session raises no SIGPIPE
  return setmetatable({ folder = folder, screen = screen, keyboard = keys, raw = "" }, Terminal)
end

function Terminal:type(keys)
  assert(self.keyboard:write(keys):flush())
end

local function plain(text)
  return (text:gsub("\27%[[%d;?]*%a", ""):gsub("\r", ""))
end

-- Reads up to the first `text`, and returns what came before it, without escape sequences. `raw` keeps those.
function Terminal:await(text)
  local start = #self.raw + 1
  repeat
    local byte = self.screen:read(1)
    self.raw = self.raw .. (byte or error(("expected %q, but the session ended with:\n%s"):format(text, self.raw), 2))
  until byte == text:sub(-1) and plain(self.raw:sub(start)):sub(- #text) == text
  return plain(self.raw:sub(start)):sub(1, - #text - 1)
end

-- Types at the prompt, presses Enter, and returns what is printed between that line and the next prompt.
function Terminal:enter(keys)
  self:type(keys .. "\r")
  self:await("\n")
  return self:await("tide> ")
end

-- Waits for tide to exit. Returns the rest of its output, and its status.
function Terminal:finish()
  local rest = self.screen:read("a")
  self.raw = self.raw .. rest
  return plain(rest), select(3, self.screen:close())
end

function Terminal:__close()
  local _ <close> = self.folder
  local _ <close> = self.keyboard
  if io.type(self.screen) == "file" then
    self:type("\21exit\r") -- Ctrl-U clears the line
    self:finish()
  end
end

return Terminal
