---The keys and values of the tokens that a model has seen, so that each new token costs only its own work.
local errors = require("tide.errors")

---@class tide.models.KeyValueCache
---@field length integer the tokens that it holds; the model advances it once every layer has been extended
---@field private limit integer
---@field private stores table<any, tide.Tensor> by layer, of shape (2, N, heads, capacity, head size)
local KeyValueCache = {}
KeyValueCache.__index = KeyValueCache

local POSITIONS = 4 -- the dim of a store

---@param limit integer the most tokens that it will be given
---@return tide.models.KeyValueCache
function KeyValueCache.new(limit)
  return setmetatable({ length = 0, limit = limit, stores = {} }, KeyValueCache)
end

---Room doubles, so that copying costs a constant for each token.
---@private
---@param layer any
---@param keys tide.Tensor
---@return tide.Tensor store with room for `keys`
function KeyValueCache:reserve(layer, keys)
  local store, batch, heads, count, size = self.stores[layer], table.unpack(keys.shape)
  errors.check(store or self.length == 0, "GPT2: the cache was filled by another model")
  errors.check(not store or store:size(2) == batch, "GPT2: the cache holds %d sequences, but %d were given",
    store and store:size(2), batch)
  if store and self.length + count <= store:size(POSITIONS) then
    return store
  end
  local larger = keys:new_empty({ 2, batch, heads, math.min(2 * (self.length + count), self.limit), size })
  if store then
    larger:narrow(POSITIONS, 1, self.length):copy_(store:narrow(POSITIONS, 1, self.length))
  end
  self.stores[layer] = larger
  return larger
end

---Writes a layer's new keys and values after the first `length`, and returns all of them.
---@param layer any what tells it from the others
---@param keys tide.Tensor shape (N, heads, T, head size)
---@param values tide.Tensor
---@return tide.Tensor keys
---@return tide.Tensor values
function KeyValueCache:extend(layer, keys, values)
  local store, count = self:reserve(layer, keys), keys:size(3)
  local fresh = store:narrow(POSITIONS, self.length + 1, count)
  fresh[1], fresh[2] = keys, values
  local all = store:narrow(POSITIONS, 1, self.length + count)
  return all:select(1, 1), all:select(1, 2)
end

return KeyValueCache
