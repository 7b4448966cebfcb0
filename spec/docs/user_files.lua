-- Small stand-ins, in the current folder, for the files that the manual supposes its reader to have.
local lfs = require("lfs")
local tide = require("tide")
local files = require("spec.support.files")

local function noise(...)
  return tide.randint(0, 256, { ... }, { dtype = "uint8" })
end

local function write_records(folder, count, record)
  local writer <close> = tide.data.RecordWriter(folder)
  for i = 1, count do
    writer:write(record(i))
  end
end

return function(checkout)
  assert(lfs.link(checkout .. "/examples", "examples", true))
  assert(os.execute("mkdir -p photos/cats photos/dogs imagenet build/fashion-mnist"))

  for _, path in ipairs({ "cat.jpg", "photos/cats/1.jpg", "photos/dogs/1.jpg" }) do
    tide.image.save(noise(30, 40, 3), path)
  end
  write_records("imagenet/train", 4, function(i) return { encoded = files.read("cat.jpg"), ["class/label"] = i } end)

  -- As `make demo` packs it.
  for _, split in ipairs({ "train", "test" }) do
    write_records("build/fashion-mnist/" .. split, 130, function(i)
      return { image = noise(28, 28):tobytes(), ["image/shape"] = { 28, 28 }, label = i % 10 + 1 }
    end)
    files.write(split .. ".csv", "Id,Length,Width,Species\n1,5.1,3.5,setosa\n2,6.3,2.9,virginica\n")
  end
end
