-- Packs Fashion-MNIST's IDX files into two OFRecord data sets, FOLDER/train and FOLDER/test. Each record
-- has an "image" of 28x28 bytes and a "label" from 1 to 10.
local argparse = require("argparse")
local tide = require("tide")

local parser = argparse("pack.lua", "Pack Fashion-MNIST into OFRecord parts.")
parser:argument("folder", "Where the records go.")
parser:option("--source", "The folder of gzipped IDX files.", "/usr/share/datasets/fashion-mnist")
local args = parser:parse()

-- An IDX file of bytes is a magic number that ends in the rank, a size for each dim, and the values.
local function read_idx(name)
  local path = ("%s/%s.gz"):format(args.source, name)
  local gzip = assert(io.popen(("gzip -dc < '%s'"):format(path:gsub("'", [['\'']]))))
  local bytes = gzip:read("a")
  if not gzip:close() or bytes:sub(1, 3) ~= "\0\0\8" then
    parser:error(path .. " is missing or damaged; Debian's dataset-fashion-mnist provides it")
  end

  local shape = { string.unpack(">" .. ("I4"):rep(bytes:byte(4)), bytes, 5) }
  local values = bytes:sub(table.remove(shape)) -- unpack's last result is where it stopped
  return tide.frombuffer(values, { dtype = "uint8" }):view(shape)
end

local function pack(split, stem, parts)
  local images = read_idx(stem .. "-images-idx3-ubyte")
  local labels = read_idx(stem .. "-labels-idx1-ubyte"):long() + 1 -- classes count from 1
  assert(#images == #labels, "every image needs one label")

  local writer <close> = tide.data.RecordWriter(args.folder .. "/" .. split, { parts = parts })
  local bar <close> = tide.progress(#images, "packing " .. split, { unit = "images" })
  for i = 1, #images do
    writer:write({ image = images[i]:tobytes(), label = labels[i] })
    bar:advance()
  end
end

pack("train", "train", 16)
pack("test", "t10k", 1)
