---What data parallelism needs from the other processes. With one process, nothing happens.
local tide = require("tide")

local ranks = { own = tide.env.get_rank(), count = tide.env.get_world_size() }

---@param x tide.Tensor of one shape on every rank
---@return tide.Tensor x now the total
function ranks.sum(x)
  return ranks.count == 1 and x or tide.comm.all_reduce(x)
end

---@param ... number
---@return number ... the total of each
function ranks.sum_numbers(...)
  if ranks.count == 1 then
    return ...
  end
  return table.unpack(ranks.sum(tide.tensor({ ... }, { dtype = "float64" })):tolist())
end

---Gives every rank the values that rank 0 has.
---@param tensors tide.Tensor[]
function ranks.follow_first(tensors)
  for _, x in ipairs(ranks.count > 1 and tensors or {}) do
    tide.comm.broadcast(x, 0)
  end
end

return ranks
