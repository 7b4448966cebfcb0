---This process's place among those that `mpirun` started. None of these communicates, and without a launcher they
---describe a world of one.
local core = require("tide.core")

local rank, world_size, local_rank = core.world()

local env = {}

---@return integer rank from 0, as MPI's
function env.get_rank()
  return rank
end

---@return integer
function env.get_world_size()
  return world_size
end

---@return integer rank among those on this machine, from 0
function env.get_local_rank()
  return local_rank
end

return env
