local assert = require("luassert")
local files = require("spec.support.files")
local tide = require("tide")

local refusals = {}

-- A file with these bytes must fail to load, with its path and every text in the message, and leave no memory in use.
function refusals.check(path, bytes, ...)
  files.write(path, bytes)
  local before = tide.memory_stats().allocated
  local ok, message = pcall(tide.load, path)
  assert.is_false(ok, "expected an error")
  for _, text in ipairs({ path, ... }) do
    assert.truthy(message:find(text, 1, true), ("expected %q in: %s"):format(text, message))
  end
  assert.is_true(tide.memory_stats().allocated <= before)
end

-- Whichever bytes of a sound file are changed, it must give a value or an error that names it.
function refusals.survives_damage(path, sound)
  math.randomseed(1)
  for _ = 1, 300 do
    local ok, result = pcall(tide.load, files.write(path, files.mutate(sound)))
    assert.truthy(ok or result:find(path, 1, true), result)
  end
end

return refusals
