-- Ranks 0, 1 and 2 each sum with the next. In a "cycle" all start with that, and in a "chain" the last is just late.
local tide = require("tide")

local RANK, way = tide.env.get_rank(), ...

local function sum_with_next(rank)
  local pair = tide.placement("cpu", { rank, (rank + 1) % 3 })
  tide.ones(2, { placement = pair, sbp = tide.sbp.split(1) }):sum():to_global(nil, tide.sbp.broadcast)
end

tide.comm.barrier()
if way == "cycle" and RANK < 3 then
  sum_with_next(RANK)
elseif way == "chain" then
  for _, late in ipairs({ 2, 0 }) do -- the second time, the probes of the first are still about
    os.execute(RANK == late and "sleep 0.5" or "true")
    for rank = 1, 3 do
      sum_with_next(rank % 3)
    end
  end
end
tide.comm.barrier()
