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

---Gives every parameter the sum of its gradients, in one message. One that has none on any rank keeps none.
---@param parameters tide.Tensor[]
function ranks.sum_gradients(parameters)
  if ranks.count == 1 then
    return
  end
  local uses, used, flat = {}, {}, {}
  for i, parameter in ipairs(parameters) do
    uses[i] = parameter.grad and 1 or 0
  end
  for i, count in ipairs(ranks.sum(tide.tensor(uses)):tolist()) do
    if count > 0 then
      local parameter = parameters[i]
      parameter.grad = parameter.grad or tide.zeros_like(parameter)
      used[#used + 1], flat[#flat + 1] = parameter.grad, parameter.grad:flatten()
    end
  end
  local totals, first = ranks.sum(tide.cat(flat)), 1
  for _, grad in ipairs(used) do
    grad:copy_(totals:narrow(1, first, grad:numel()):view(grad.shape))
    first = first + grad:numel()
  end
end

---Gives every rank the values that rank 0 has.
---@param tensors tide.Tensor[]
function ranks.follow_first(tensors)
  for _, x in ipairs(ranks.count > 1 and tensors or {}) do
    tide.comm.broadcast(x, 0)
  end
end

return ranks
