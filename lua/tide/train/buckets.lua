---Sums the gradients of local parameters over the ranks, bucket by bucket, while the backward pass goes on. Ranks may
---use different parameters, or have no batch at all, so the buckets are fixed beforehand and always leave in order.
local core = require("tide.core")
local ranks = require("tide.train.ranks")
local tide = require("tide")

-- The first is small, so that the network starts early, and each is twice the last.
local FIRST_BYTES, MOST_BYTES = 1 << 20, 16 << 20

---@class tide.train.Bucket
---@field [integer] tide.Tensor parameters of one dtype and device
---@field flat tide.Tensor? their gradients, once it has left
---@field sum userdata? which is under way
---@field is_stale boolean? a gradient grew after it had left

---@class tide.train.Buckets
---@field [integer] tide.train.Bucket
---@field private sent integer
---@field private complete table<tide.Tensor, tide.Tensor> by parameter, the gradients that this pass has finished
---@field private hooks tide.HookHandle[]
local Buckets = {}
Buckets.__index = Buckets

---For one update. Close it afterwards.
---@param parameters tide.Tensor[] of which the last usually get their gradients first
---@return tide.train.Buckets
function Buckets.new(parameters)
  local self = setmetatable({ sent = 0, complete = {}, hooks = {} }, Buckets)
  local room = 0
  for i = #parameters, 1, -1 do
    local parameter, other = parameters[i], self[#self] and self[#self][1]
    if parameter.requires_grad then
      if room <= 0 or other.dtype ~= parameter.dtype or other.device ~= parameter.device then
        room = math.min(FIRST_BYTES * 2 ^ #self, MOST_BYTES)
        self[#self + 1] = {}
      end
      table.insert(self[#self], parameter)
      room = room - parameter:numel() * parameter:element_size()
    end
  end
  return self
end

---@private
---@param bucket tide.train.Bucket
function Buckets:send(bucket)
  local flat = {}
  for i, parameter in ipairs(bucket) do
    flat[i] = (self.complete[parameter] or parameter.grad or tide.zeros_like(parameter)):detach():flatten()
    self.complete[parameter] = nil
  end
  bucket.flat = tide.cat(flat)
  bucket.sum = core.start_sum(bucket.flat)
end

---@private
function Buckets:send_full()
  for index = self.sent + 1, #self do
    for _, parameter in ipairs(self[index]) do
      if not self.complete[parameter] then
        return
      end
    end
    self:send(self[index])
    self.sent = index
  end
end

---Has the next backward pass, which must be the last of the update, send each bucket as soon as it is full.
function Buckets:watch()
  for _, bucket in ipairs(self) do
    for _, parameter in ipairs(bucket) do
      self.hooks[#self.hooks + 1] = parameter:register_hook(function(grad)
        if bucket.flat then
          bucket.is_stale = true
        else
          self.complete[parameter] = parameter.grad and parameter.grad + grad or grad
          self:send_full()
        end
        core.advance_sums()
      end)
    end
  end
end

---Gives every parameter the sum of its gradients. One that has none on any rank keeps none.
function Buckets:finish()
  self.complete = {}
  local flags = {}
  for index, bucket in ipairs(self) do
    if index > self.sent then
      self:send(bucket)
    end
    flags[#flags + 1] = bucket.is_stale and 1 or 0
    for _, parameter in ipairs(bucket) do
      flags[#flags + 1] = parameter.grad and 1 or 0
    end
  end
  local counts, read = ranks.sum(tide.tensor(flags)):tolist(), 0
  local function on_any_rank()
    read = read + 1
    return counts[read] > 0
  end
  for _, bucket in ipairs(self) do
    core.finish_sum(bucket.sum)
    if on_any_rank() then
      self:send(bucket)
      core.finish_sum(bucket.sum)
    end
    local first = 1
    for _, parameter in ipairs(bucket) do
      if on_any_rank() then
        parameter.grad = parameter.grad or tide.empty_like(parameter)
        parameter.grad:copy_(bucket.flat:narrow(1, first, parameter:numel()):view(parameter.shape))
      end
      first = first + parameter:numel()
    end
  end
end

function Buckets:__close()
  for _, hook in ipairs(self.hooks) do
    hook:remove()
  end
end

return Buckets
