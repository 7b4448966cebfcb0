---This process's place among those that `mpirun` started. None of these communicates, and without a launcher they
---describe a world of one.
local core = require("tide.core")

local rank, world_size, local_rank = core.world()

local env = {}

---This process's number among those that were launched together, from 0 as MPI's is.
---@return integer
function env.get_rank()
  return rank
end

---How many processes were launched together.
---@return integer
function env.get_world_size()
  return world_size
end

---This process's number on its own machine, from 0.
---@return integer
function env.get_local_rank()
  return local_rank
end

return env
