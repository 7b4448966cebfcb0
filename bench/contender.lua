-- A process that has one workload set up, and measures it on request. It prints a line of JSON when it starts, and
-- another for each line that it reads.
local json = require("dkjson")

local Contender = {}
Contender.__index = Contender

local function shell_command(words)
  local quoted = {}
  for i, word in ipairs(words) do
    quoted[i] = "'" .. word:gsub("'", [['\'']]) .. "'"
  end
  return table.concat(quoted, " ")
end

-- `command` is a list of words. It starts with the first round.
function Contender.new(name, command)
  return setmetatable({ name = name, command = shell_command(command), times = {} }, Contender)
end

-- Lua's pipes go one way, so the replies come through a named one.
function Contender:start()
  local pipe = os.tmpname()
  assert(os.remove(pipe) and os.execute(shell_command({ "mkfifo", pipe })))
  self.requests = assert(io.popen(self.command .. " > " .. shell_command({ pipe }), "w"))
  self.replies = assert(io.open(pipe))
  os.remove(pipe)
end

function Contender:stop()
  if not self.has_stopped then
    self.has_stopped = true
    self.requests:close()
    self.replies:close()
  end
end

-- Updates `ms`, which is the median of the rounds, and `megabytes`. If the process ends instead, it has neither.
function Contender:run_round()
  if self.has_stopped then
    return
  elseif self.requests then
    self.requests:write("\n"):flush()
  else
    self:start()
  end
  for line in self.replies:lines() do
    if line:sub(1, 1) == "{" then
      local figures, times = json.decode(line), self.times
      table.insert(times, figures.ms)
      table.sort(times)
      self.ms = (times[(#times + 1) // 2] + times[#times // 2 + 1]) / 2
      self.megabytes = figures.peak_mb - (figures.start_mb or 0)
      return
    end
  end
  self.ms, self.megabytes = nil, nil
  self:stop()
end

Contender.shell_command = shell_command

return Contender
