-- Assertions that the specs share.
local assert = require("luassert")
local core = require("tide.core")
local tide = require("tide")

local checks = {}

local function compare(expected, actual, tolerance, path)
  if type(expected) == "table" then
    assert.equal("table", type(actual), "at " .. path)
    assert.equal(#expected, #actual, "the length at " .. path)
    for i, item in ipairs(expected) do
      compare(item, actual[i], tolerance, ("%s[%d]"):format(path, i))
    end
  elseif expected ~= actual and not (expected ~= expected and actual ~= actual) then
    assert.near(expected, actual, tolerance, "at " .. path)
  end
end

-- `expected` and `actual` are numbers, nested lists or tensors. NaN matches NaN.
function checks.near(expected, actual, tolerance)
  expected = tide.is_tensor(expected) and expected:tolist() or expected
  compare(expected, tide.is_tensor(actual) and actual:tolist() or actual, tolerance or 1e-5, "result")
end

-- `f` must raise an error that points into the spec that defines it and holds every given text.
function checks.fails(f, ...)
  local ok, message = pcall(f)
  assert.is_false(ok, "expected an error")
  local source = debug.getinfo(f, "S").short_src
  assert.equal(source .. ":", message:sub(1, #source + 1), message)
  for _, text in ipairs({ ... }) do
    assert.truthy(message:find(text, 1, true), ("expected %q in: %s"):format(text, message))
  end
  return message
end

-- A new folder that is removed, with its contents, when it is closed: `local folder <close> = ...`.
function checks.temporary_folder()
  local maker <close> = assert(io.popen("mktemp -d"))
  return setmetatable({ path = assert(maker:read("l")) }, {
    __close = function(self) os.execute(("rm -rf '%s'"):format(self.path)) end,
  })
end

-- What loading gives after `value` has been saved.
function checks.through_file(value)
  local folder <close> = checks.temporary_folder()
  tide.save(value, folder.path .. "/value")
  return tide.load(folder.path .. "/value")
end

-- Inside a `describe`: each test gets such a folder, and `prepare` is first called with its path.
function checks.with_folder_for_each(prepare)
  local busted, folder = require("busted"), nil
  busted.before_each(function()
    folder = checks.temporary_folder()
    prepare(folder.path)
  end)
  busted.after_each(function() local _ <close> = folder end)
end

-- Inside a `describe`: each test may change the number of threads and the instruction set, which are then put back.
function checks.with_settings_restored()
  local threads, isa = tide.get_num_threads(), core.get_isa()
  require("busted").after_each(function()
    tide.set_num_threads(threads)
    core.set_isa(isa)
  end)
end

-- Runs Lua code in a new process of the interpreter that runs the specs, after the shell words in `prefix`.
-- Returns what it printed and its exit status.
function checks.run(code, prefix)
  local folder <close> = checks.temporary_folder()
  local script = folder.path .. "/script.lua"
  assert(assert(io.open(script, "w")):write(code)):close()
  local process = assert(io.popen(("%s %s %s 2>&1"):format(prefix or "", arg[-1], script)))
  local output = process:read("a")
  return output, select(3, process:close())
end

return checks
