---A rank's share of the batches of a reader or a loader that has a placement.
local core = require("tide.core")
local errors = require("tide.errors")
local global = require("tide.global")
local placement = require("tide.global.placement")
local sbp = require("tide.global.sbp")

---@class tide.data.RankShare
---@field placement tide.Placement
---@field sbp tide.Sbp[]
---@field is_outside boolean this rank goes through the motions with the first one's share
---@field index integer from 0, among the different shares
---@field count integer of those
---@field private cuts {index: integer, parts: integer}[] for each axis that splits
local Share = {}
Share.__index = Share

local share = {}

---@param owner string
---@param args {placement: any, sbp: any, rank: integer?, world_size: integer?}
---@return tide.data.RankShare? # nil without a placement
function share.new(owner, args)
  errors.check(args.placement or not args.sbp, "%s: an sbp needs a placement", owner)
  if not args.placement then
    return nil
  end
  errors.check((args.world_size or 1) == 1, "%s: give either a placement, or rank and world_size", owner)
  local where = placement.check(owner, args.placement)
  local mesh, own = where.shape, placement.coordinates(where)
  local layout = args.sbp and sbp.list(owner, args.sbp)
  errors.check(not layout or #layout == #mesh, "%s: the sbp needs one item for each axis of %s", owner, where)
  local self = { placement = where, sbp = {}, is_outside = not own, index = 0, count = 1, cuts = {} }
  for axis, parts in ipairs(mesh) do
    local kind, index = layout and layout[axis] or sbp.public.split(1), own and own[axis] or 0
    errors.check(kind.dim == 1 or kind == sbp.public.broadcast, "%s: a batch is split(1) or broadcast, not %s", owner,
      kind)
    self.sbp[axis] = kind
    if kind.dim then
      table.insert(self.cuts, { index = index, parts = parts })
      self.index, self.count = self.index * parts + index, self.count * parts
    end
  end
  return setmetatable(self, Share)
end

---@param length integer of the whole batch
---@return integer before how many samples come before this rank's
---@return integer count
function Share:of(length)
  local before = 0
  for _, cut in ipairs(self.cuts) do
    local least, longer = length // cut.parts, length % cut.parts
    before = before + cut.index * least + math.min(cut.index, longer)
    length = least + (cut.index < longer and 1 or 0)
  end
  return before, length
end

---The batch of which `piece` is this rank's share.
---@param piece tide.Tensor
---@return tide.Tensor
function Share:join(piece)
  return global.to_global(piece, self.placement, self.sbp)
end

-- Through OneFlow's modules -------------------------------------------------------------------------------------------

---For each batch that they have made, its share and the piece of it. Records and buffers are their own piece.
---@type table<any, {share: tide.data.RankShare, piece: tide.Tensor?}>
local made = setmetatable({}, { __mode = "k" })

---Makes tensors global, and marks records and buffers as this rank's pieces.
---@param ... any
---@return any ...
function Share:give(...)
  local results = table.pack(...)
  for i, result in ipairs(results) do
    local piece = core.is_tensor(result) and result or nil
    results[i] = piece and self:join(piece) or result
    made[results[i]] = { share = self, piece = self.is_outside and piece or nil }
  end
  return table.unpack(results, 1, results.n)
end

---@param value any
---@return boolean
local function is_global(value)
  return core.is_tensor(value) and core.is_global(value)
end

---The layout in which each rank has whole samples: any but broadcast becomes `split(1)`.
---@param layout tide.Sbp[]
---@return tide.Sbp[]
local function by_samples(layout)
  for axis, kind in ipairs(layout) do
    layout[axis] = kind == sbp.public.broadcast and kind or sbp.public.split(1)
  end
  return layout
end

---Has a module that works sample by sample take a shared batch, and give one.
---@param class any
function share.pass_through(class)
  local forward = class.forward
  function class:forward(batch, ...)
    local own = made[batch] and made[batch].share
      or is_global(batch) and share.new(class.__name, { placement = batch.placement, sbp = by_samples(batch.sbp) })
    if not own then
      return forward(self, batch, ...)
    end
    local args = table.pack(batch, ...)
    for i = 1, args.n do
      local arg = args[i]
      if is_global(arg) then
        local piece = global.to_global(arg, own.placement, own.sbp):to_local()
        args[i] = own.is_outside and made[arg] and made[arg].piece or piece
      end
    end
    return own:give(forward(self, table.unpack(args, 1, args.n)))
  end
end

return share
