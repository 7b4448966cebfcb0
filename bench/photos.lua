-- The data of the `jpeg` workload, which is made once: the same files as a folder of classes and as records.
local lfs = require("lfs")
local tide = require("tide")

local COUNT, CLASSES, WIDTH, HEIGHT = 512, 8, 500, 375

-- Noise at every scale, as in a photograph, with more of it in brightness than in colour. At this quality a
-- file has about 100 KB, like those of ImageNet.
local function save_photo(path)
  local image = tide.full({ 1, HEIGHT, WIDTH, 3 }, 0.5)
  for _, cells in ipairs({ 4, 8, 16, 32, 64, 128, 256, WIDTH }) do
    local noise = tide.randn(1, cells * 3 // 4, cells, 1) + 0.3 * tide.randn(1, cells * 3 // 4, cells, 3)
    local enlarge = tide.nn.image.Resize({ WIDTH, HEIGHT }, { dtype = "float32", interpolation_type = "bicubic" })
    image:add_(enlarge(noise) * (0.2 * cells ^ -0.35))
  end
  tide.image.save(image[1], path, { quality = 95 })
end

local function make(root)
  lfs.mkdir(root)
  lfs.mkdir(root .. "/images")
  local writer <close> = tide.data.RecordWriter(root .. "/records", { parts = 1 })
  for i = 1, COUNT do
    local folder = ("%s/images/%d"):format(root, i % CLASSES)
    local path = ("%s/%d.jpg"):format(folder, i)
    lfs.mkdir(folder)
    save_photo(path)
    local file <close> = assert(io.open(path, "rb"))
    writer:write({ encoded = { file:read("a") }, label = tide.tensor({ i % CLASSES + 1 }) })
  end
end

-- Beside the tide command, so that `make clean` removes it.
local photos = { root = (arg[-1]:match("^.*/") or "") .. "photos" }

function photos.records()
  if not lfs.attributes(photos.root .. "/records/part-0") then
    make(photos.root)
  end
  return photos.root .. "/records"
end

return photos
