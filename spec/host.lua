-- tide as a guest in the stock interpreter, where nothing else has been loaded.
--   LUA_CPATH='build/?.so' lua5.4 spec/host.lua
local function global_names()
  local names = {}
  for name in pairs(_G) do
    names[#names + 1] = name
  end
  table.sort(names)
  return table.concat(names, " ")
end

local mode = arg[1]
if not mode then
  for _, each in ipairs({ "incremental", "generational" }) do
    assert(os.execute(("%s %s %s"):format(arg[-1], arg[0], each)), "failed with the " .. each .. " collector")
  end
  print('require("tide") works in ' .. arg[-1])
  return
end

collectgarbage(mode)
local globals, path, cpath = global_names(), package.path, package.cpath
local tide = require("tide")

local x = tide.tensor({ 1.0, 2.0, 3.0 }, { requires_grad = true })
tide.nn.functional.relu(x * x):sum():backward()
assert(table.concat(x.grad:tolist(), " ") == "2.0 4.0 6.0", "the gradient of x * x is wrong")
assert(tostring(x):find("3"), "a tensor does not print")

-- Enough to start the threads, which outlive the state, and to make tide drive the collector.
for _ = 1, 50 do
  assert(tide.ones(1 << 20):sum():item() == 1 << 20)
end

local ok, message = pcall(function() return (x + tide.ones(2)) end)
assert(not ok and message:find("host.lua:%d+: add: "), message)

assert(global_names() == globals, "tide set a global")
assert(package.path == path and package.cpath == cpath, "tide changed a search path")
assert(collectgarbage("isrunning"), "tide stopped the collector")
assert(collectgarbage(mode) == mode, "tide changed the collector's mode")
