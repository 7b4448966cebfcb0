---`tide.placement`: a kind of device and a mesh of ranks. Equal placements are one object.
local core = require("tide.core")
local env = require("tide.env")
local errors = require("tide.errors")
local signature = require("tide.signature")

---@class tide.Placement
---@field type string
---@field ranks table nested as the mesh is
---@field shape integer[] of the mesh
---@field device string what `x.device` is for a tensor on it

local MOST_AXES = 4

---@type table<string, tide.Placement>, table<tide.Placement, string>
local by_device, devices = {}, {}

---Groups `items` by the sizes of the mesh's axes, from the last one in.
---@param items any[]
---@param mesh integer[]
---@param join fun(group: any[]): any
---@return any
local function fold(items, mesh, join)
  for axis = #mesh, 1, -1 do
    local groups = {}
    for first = 1, #items, mesh[axis] do
      groups[#groups + 1] = join(table.move(items, first, first + mesh[axis] - 1, 1, {}))
    end
    items = groups
  end
  return items[1]
end

---@type table<string, fun(device: string): any>
local FIELDS = {
  device = function(device) return device end,
  type = function(device) return device:match("^%a+") end,
  shape = function(device) return setmetatable(core.describe_placement(device), core.Shape) end,
  ranks = function(device)
    local mesh, ranks = core.describe_placement(device)
    return fold(ranks, mesh, function(group) return group end)
  end,
}

local metatable = { __name = "tide.Placement", __metatable = "tide.Placement" }

function metatable:__index(key)
  errors.check(FIELDS[key], 'a placement has no field "%s"%s', key, errors.suggest(tostring(key), FIELDS))
  return FIELDS[key](devices[self])
end

function metatable.__newindex(_, key)
  errors.raise('cannot assign to a placement\'s "%s"', key)
end

function metatable:__tostring()
  local mesh, ranks = core.describe_placement(self.device)
  return ("placement(%q, %s)"):format(self.type,
    fold(ranks, mesh, function(group) return "{" .. table.concat(group, ", ") .. "}" end))
end

local placement = {}

---@param device string
---@return tide.Placement
function placement.named(device)
  if not by_device[device] then
    by_device[device] = setmetatable({}, metatable)
    devices[by_device[device]] = device
  end
  return by_device[device]
end

---@param owner string
---@param value any
---@return tide.Placement
function placement.check(owner, value)
  errors.check(devices[value], "%s: placement must come from tide.placement, but is %s", owner, errors.describe(value))
  return value
end

---This rank's place along each axis, from 0; nil if it is outside.
---@param where tide.Placement
---@return integer[]?
function placement.coordinates(where)
  local mesh, ranks = core.describe_placement(where.device)
  for position, rank in ipairs(ranks) do
    if rank == env.get_rank() then
      local coordinates, left = {}, position - 1
      for axis = #mesh, 1, -1 do
        coordinates[axis], left = left % mesh[axis], left // mesh[axis]
      end
      return coordinates
    end
  end
end

---@param nest any
---@param mesh integer[]
---@param axis integer
---@param ranks integer[] which it adds to
local function collect(nest, mesh, axis, ranks)
  if axis > #mesh then
    errors.check(math.type(nest) and math.tointeger(nest), "placement: a rank must be an integer, not %s",
      errors.describe(nest))
    ranks[#ranks + 1] = math.tointeger(nest)
    return
  end
  errors.check(type(nest) == "table" and #nest == mesh[axis], "placement: the lists of ranks must be equally long")
  for i = 1, #nest do
    collect(nest[i], mesh, axis + 1, ranks)
  end
end

local new_args = signature("placement", { { "type", "string" }, { "ranks", "list" } })

---@param ... any type and ranks
---@return tide.Placement
local function new(...)
  local args = new_args(...)
  errors.check(args.type == "cpu" or args.type == "cuda", 'placement: the type must be "cpu" or "cuda", not "%s"',
    args.type)
  local mesh, ranks, first = {}, {}, args.ranks
  while type(first) == "table" do
    errors.check(#first > 0, "placement: a list of ranks is empty")
    errors.check(#mesh < MOST_AXES, "placement: a mesh has at most %d axes", MOST_AXES)
    mesh[#mesh + 1], first = #first, first[1]
  end
  collect(args.ranks, mesh, 1, ranks)
  return placement.named(core.new_placement(args.type, mesh, ranks))
end

local all_args = signature("placement.all", { { "type", "string", default = "cpu" } })

---Every rank, in order.
---@param ... any type
---@return tide.Placement
function placement.all(...)
  local ranks = {}
  for rank = 0, env.get_world_size() - 1 do
    ranks[rank + 1] = rank
  end
  return new(all_args(...).type, ranks)
end

placement.public = setmetatable({ all = placement.all }, { __call = function(_, ...) return new(...) end })

return placement
