---The tide command.

---@param words table<integer, string> the command line, with the program at 0
---@return integer status
return function(words)
  _G.arg = table.move(words, 0, #words, -1, {})
  local chunk, problem
  if words[1] == "-e" then
    chunk, problem = load('local tide = require("tide"); ' .. words[2], "=(command line)")
  else
    chunk, problem = loadfile(words[1])
  end
  local ok = chunk ~= nil
  if chunk then
    ok, problem = xpcall(chunk, debug.traceback, table.unpack(words, 2))
  end
  if not ok then
    io.stderr:write("tide: ", tostring(problem), "\n")
  end
  return ok and 0 or 1
end
