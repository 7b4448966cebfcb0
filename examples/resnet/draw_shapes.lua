-- Draws a small data set for fine_tune.lua, for those who have no pictures at hand.
local argparse = require("argparse")
local lfs = require("lfs")
local tide = require("tide")

local SIDE, PICTURES_PER_CLASS = 128, { train = 16, val = 8 }

local parser = argparse("draw_shapes.lua", "Draw discs, squares and crosses into FOLDER/train and FOLDER/val.")
parser:argument("folder", "Where the pictures go.")
local args = parser:parse()

-- Each says which points are inside, given their distances from the middle along the two axes.
local SHAPES = {
  { "cross", function(x, y) return x:minimum(y):lt(0.25) & x:maximum(y):lt(1) end },
  { "disc", function(x, y) return (x * x + y * y):lt(1) end },
  { "square", function(x, y) return x:maximum(y):lt(0.9) end },
}

-- A light shape on a dark ground, in any colours, of any size and anywhere.
local function draw(is_inside)
  local across, down, size = table.unpack(tide.rand(3):tolist())
  local ruler, radius = tide.linspace(-1, 1, SIDE), 0.35 + 0.2 * size
  local x, y = (ruler - 0.6 * (across - 0.5)):abs() / radius, (ruler - 0.6 * (down - 0.5)):abs() / radius
  local ink, ground = 0.5 + tide.rand(3, 1, 1) / 2, tide.rand(3, 1, 1) / 2
  return tide.where(is_inside(x, y:unsqueeze(2)), ink, ground) + 0.05 * tide.randn(3, SIDE, SIDE)
end

tide.manual_seed(1)
lfs.mkdir(args.folder)
for _, split in ipairs({ "train", "val" }) do
  lfs.mkdir(args.folder .. "/" .. split)
  for _, shape in ipairs(SHAPES) do
    local name, is_inside = table.unpack(shape)
    local folder = table.concat({ args.folder, split, name }, "/")
    lfs.mkdir(folder)
    for i = 1, PICTURES_PER_CLASS[split] do
      tide.image.save(draw(is_inside), ("%s/%d.jpg"):format(folder, i))
    end
  end
end
