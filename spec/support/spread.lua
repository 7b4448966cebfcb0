-- Makes global tensors in every layout from a tensor that all ranks have.
local tide = require("tide")

local B, P, S = tide.sbp.broadcast, tide.sbp.partial_sum, tide.sbp.split

local spread = {}

-- The layouts of a tensor with `ndim` dims on `placement`, each a list with an sbp for each axis.
function spread.layouts(placement, ndim)
  local kinds, layouts = { B, P }, { {} }
  for dim = 1, ndim do
    kinds[#kinds + 1] = S(dim)
  end
  for axis = 1, #placement.shape do
    local longer = {}
    for _, layout in ipairs(layouts) do
      for _, kind in ipairs(kinds) do
        longer[#longer + 1] = table.move(layout, 1, axis - 1, 1, { [axis] = kind })
      end
    end
    layouts = longer
  end
  return layouts
end

-- This rank's index along each axis, from 1; nil outside the placement.
local function find(nest)
  if type(nest) == "number" then
    return nest == tide.env.get_rank() and {} or nil
  end
  for i, inner in ipairs(nest) do
    local path = find(inner)
    if path then
      return { i, table.unpack(path) }
    end
  end
end

-- Terms that differ from rank to rank, and whose sum is exact in any order.
local FACTORS = { { 1 }, { 2, -1 }, { 1, -1, 1 }, { 1, -1, 0, 1 } }

-- What this rank should hold, by plain ops alone.
function spread.piece(x, placement, layout)
  for axis, index in ipairs(find(placement.ranks) or {}) do
    local kind, parts = layout[axis], placement.shape[axis]
    if kind == P then
      x = x.dtype == "bool" and x & (index == parts) or x * FACTORS[parts][index]
    elseif kind.dim then
      local least, longer = x:size(kind.dim) // parts, x:size(kind.dim) % parts
      local first = 1 + (index - 1) * least + math.min(index - 1, longer)
      x = x:narrow(kind.dim, first, least + (index <= longer and 1 or 0))
    end
  end
  return x
end

function spread.over(x, placement, layout)
  return spread.piece(x, placement, layout):to_global(placement, layout, { copy = true })
end

-- A local tensor with all of the value, on every rank.
function spread.gather(x)
  return x:detach():to_global(tide.placement.all("cpu"), B):to_local()
end

-- Converts the matrix `x` between every two placements and layouts, which must keep its value and give each rank its
-- piece. Each result must also satisfy `inspect`, if that is given.
function spread.check_conversions(x, placements, inspect)
  for _, from in ipairs(placements) do
    for _, before in ipairs(spread.layouts(from, 2)) do
      local source = spread.over(x, from, before)
      for _, to in ipairs(placements) do
        for _, after in ipairs(spread.layouts(to, 2)) do
          local y = source:to_global(to, after)
          local what = ("%s %s to %s %s"):format(from, source.sbp, to, y.sbp)
          assert(y.placement == to and y.sbp == after and y.shape == x.shape, what)
          assert(tide.equal(spread.gather(y), x), what)
          if to == placements[1] and after[1] ~= P then
            assert(tide.equal(y:to_local():cpu(), spread.piece(x, to, after)), what)
          end
          assert(not inspect or inspect(y), what)
        end
      end
    end
  end
end

function spread.describe(layout)
  local names = {}
  for axis, kind in ipairs(layout) do
    names[axis] = tostring(kind)
  end
  return table.concat(names, "+")
end

return spread
