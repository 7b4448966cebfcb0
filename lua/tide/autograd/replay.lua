---Whether a checkpointed function is being called for the second time, when layers must not count its batch again.
---That call cannot yield, so one count serves all coroutines.
local defer = require("tide.defer")

local replay = { depth = 0 }

local scope = defer(function() replay.depth = replay.depth - 1 end)

---@return table scope for a `<close>` variable
function replay.open()
  replay.depth = replay.depth + 1
  return scope
end

return replay
