-- Image files and records for the specs.
local files = require("spec.support.files")
local tide = require("tide")

local images = {}

-- The bytes of a file in spec/image/files, all of which Pillow wrote.
function images.sample(name)
  return files.read("spec/image/files/" .. name)
end

-- A uint8 image of one channel, from its rows.
function images.grey(rows)
  return tide.tensor(rows, { dtype = "uint8" }):unsqueeze(3)
end

-- An RGB image whose red is the row and whose green is the column, from 0, so that a crop shows where it was.
function images.ruler(height, width)
  local image = tide.zeros(height, width, 3, { dtype = "uint8" })
  image[{ {}, {}, 1 }] = tide.arange(height):view(height, 1)
  image[{ {}, {}, 2 }] = tide.arange(width)
  return image
end

-- The bytes that tide.image.save writes.
function images.encode(folder, image, ending)
  local path = folder.path .. "/encoded." .. ending
  tide.image.save(image, path)
  return files.read(path)
end

-- A JPEG with an EXIF segment that holds nothing but this orientation.
function images.with_orientation(jpeg, orientation)
  local exif = "Exif\0\0MM" .. string.pack(">I2I4I2 I2I2I4I2xx I4", 42, 8, 1, 0x112, 3, 1, orientation, 0)
  return jpeg:sub(1, 2) .. "\xFF\xE1" .. string.pack(">I2", #exif + 2) .. exif .. jpeg:sub(3)
end

-- A data set whose record i has the ith file as `encoded`, and i as `label`.
function images.records(folder, list)
  local path = folder.path .. "/records"
  local writer <close> = tide.data.RecordWriter(path)
  for i, bytes in ipairs(list) do
    writer:write({ encoded = bytes, label = i })
  end
  return path
end

return images
