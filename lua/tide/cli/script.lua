---Running the user's Lua, and reporting its errors without tide's own frames.
local script = {}

local OWN_SOURCE = "^@%[tide%]/"
local MOST_FRAMES = 20

---Whether a frame runs the user's code, or a C function that the user's code called.
---@param level integer counted from this function's caller
---@return boolean? is_users nil past the end of the stack
local function is_users(level)
  local frame = debug.getinfo(level + 1, "S")
  if not frame then
    return nil
  end
  while frame and frame.what == "C" do
    level = level + 1
    frame = debug.getinfo(level + 1, "S")
  end
  return frame ~= nil and not frame.source:find(OWN_SOURCE)
end

---The message handler.
---@param problem any
---@return string
function script.explain(problem)
  local metatable = debug.getmetatable(problem)
  if metatable and metatable.__tostring then
    return tostring(problem)
  elseif type(problem) ~= "string" and type(problem) ~= "number" then
    problem = ("(error object is a %s value)"):format(type(problem))
  end

  local path = require("tide.core").module_path()
  if not tostring(problem):find(path, 1, true) then -- tide's own errors have it already
    problem = problem .. path
  end

  local frames = {}
  for level = 2, math.maxinteger do
    local is_shown = is_users(level)
    if is_shown == nil then
      break
    elseif is_shown and #frames == MOST_FRAMES then
      frames[#frames + 1] = "\n\t..."
      break
    elseif is_shown then
      frames[#frames + 1] = debug.traceback("", level):match("\n\t[^\n]*")
    end
  end
  return problem .. (#frames > 0 and "\nstack traceback:" .. table.concat(frames) or "")
end

---@param arguments string[]
---@param chunk function?
---@param problem string? why there is no chunk
---@return boolean succeeded
local function run(arguments, chunk, problem)
  local ok = false
  if chunk then
    ok, problem = xpcall(chunk, script.explain, table.unpack(arguments))
  end
  if not ok then
    io.stdout:flush()
    local rank, world_size = require("tide.core").world()
    -- In one piece, so that the messages of ranks do not mingle.
    io.stderr:write(("tide: %s%s\n"):format(world_size > 1 and ("rank %d: "):format(rank) or "", problem))
  end
  return ok
end

---Runs `code` with the local `tide` in scope.
---@param code string
---@return boolean succeeded
function script.run_code(code)
  return run({}, load('local tide = require("tide"); ' .. code, "=(command line)"))
end

---@param path string? nil for standard input
---@param arguments string[]
---@return boolean succeeded
function script.run_file(path, arguments)
  return run(arguments, loadfile(path))
end

return script
