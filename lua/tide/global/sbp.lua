---`tide.sbp`: how a tensor lies along one axis of a placement. There is one object for each way.
local errors = require("tide.errors")
local signature = require("tide.signature")

---@class tide.Sbp
---@field dim integer? the one that is split

---One for each axis.
---@alias tide.Layout tide.Sbp|tide.Sbp[]

local BROADCAST, PARTIAL_SUM = 0, -1 -- as the runtime spells them; a split is its dim

---@type table<tide.Sbp, {name: string, dim: integer?, code: integer?}>, table<integer, tide.Sbp>
local facts, splits = {}, {}

local metatable = {
  __name = "tide.Sbp",
  __metatable = "tide.Sbp",
  __index = function(self, key) return key == "dim" and facts[self].dim or nil end,
  __newindex = function(_, key) errors.raise('cannot assign to an sbp\'s "%s"', key) end,
  __tostring = function(self) return facts[self].name end,
  __call = function(self) return self end, -- OneFlow also writes broadcast()
}

---@param about {name: string, dim: integer?, code: integer?}
---@return tide.Sbp
local function new(about)
  local kind = setmetatable({}, metatable)
  facts[kind] = about
  return kind
end

local split_args = signature("split", { { "dim", "integer" } })

local public = {
  broadcast = new({ name = "broadcast", code = BROADCAST }),
  partial_sum = new({ name = "partial_sum", code = PARTIAL_SUM }),
}

---@param ... any dim, from 1; -1 is the last
---@return tide.Sbp
function public.split(...)
  local dim = split_args(...).dim
  errors.check(dim ~= 0, "split: dim is 0\n  dims count from 1, and -1 is the last")
  splits[dim] = splits[dim] or new({ name = ("split(%d)"):format(dim), dim = dim })
  return splits[dim]
end

local sbp = { public = public }

---@param owner string
---@param layout any
---@return tide.Sbp[]
function sbp.list(owner, layout)
  local list = facts[layout] and { layout } or layout
  local is_list = type(list) == "table" and getmetatable(list) ~= "tide.Placement" and #list >= 1 and #list <= 4
  for i = 1, is_list and #list or 0 do
    is_list = is_list and facts[list[i]] ~= nil
  end
  errors.check(is_list, "%s: sbp must be one of tide.sbp's, or a list of one for each axis, not %s", owner,
    errors.describe(layout))
  return list
end

---@param owner string
---@param layout any
---@param x tide.Tensor which a dim from the end refers to
---@return integer[] codes
function sbp.encode(owner, layout, x)
  local codes = {}
  for axis, kind in ipairs(sbp.list(owner, layout)) do
    local dim = kind.dim
    errors.check(not dim or dim >= -x.ndim, "%s: cannot split dim %s of %s", owner, dim, errors.describe(x))
    codes[axis] = facts[kind].code or dim > 0 and dim or x.ndim + 1 + dim
  end
  return codes
end

---A layout prints, and compares by content.
local Layout = { __name = "tide.Layout" }

function Layout:__tostring()
  local names = {}
  for axis, kind in ipairs(self) do
    names[axis] = tostring(kind)
  end
  return "{" .. table.concat(names, ", ") .. "}"
end

function Layout.__eq(a, b)
  a, b = facts[a] and { a } or a, facts[b] and { b } or b
  for axis = 1, math.max(#a, #b) do
    if not rawequal(a[axis], b[axis]) then
      return false
    end
  end
  return true
end

---@param codes integer[]
---@return tide.Sbp[]
function sbp.decode(codes)
  local layout = {}
  for axis, code in ipairs(codes) do
    layout[axis] = code == BROADCAST and public.broadcast or code == PARTIAL_SUM and public.partial_sum
      or public.split(code)
  end
  return setmetatable(layout, Layout)
end

return sbp
