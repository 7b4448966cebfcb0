-- tide spec/fuzz/seeds.lua FOLDER: writes sound files to start from, into a subfolder for each format.
local archives = require("spec.support.archives")
local files = require("spec.support.files")
local tide = require("tide")

local function place(format, name)
  assert(os.execute(("mkdir -p '%s/%s'"):format(arg[1], format)))
  return ("%s/%s/%s"):format(arg[1], format, name)
end

local function sample(name) return files.read("spec/io/samples/" .. name) end

local weight = tide.ones(2, 3)
tide.save({ a = weight, tied = weight, mask = weight:bool() }, place("safetensors", "flat"))
tide.save({ w = weight:half(), { 1, 0.5, "\255", 1 / 0, true }, [7] = {} }, place("safetensors", "nested"))

files.write(place("npy", "fortran"), sample("array.npy"))
files.write(place("npy", "bools"), archives.npy("'|b1'", "2,", "\0\1"))

files.write(place("zip", "compressed"), sample("arrays.npz"))
files.write(place("zip", "stored"), archives.zip({ { "a.npy", sample("array.npy"), crc = 0 } }))
for _, name in ipairs({ "checkpoint.pt", "checkpoint_protocol_5.pt" }) do
  files.write(place("zip", name), sample(name))
  files.write(place("pickle", name), sample(name):match("data%.pkl.-(\x80[\2\5].-)PK\7\8"))
end

files.write(place("records", "kinds"), files.record({ "bytes", 1, "abcd" }, { "floats", 2, string.pack("<ff", 1, 2) })
  .. files.record({ "doubles", 3, string.pack("<d", 0.5) }, { "ints", 4, "\1\2\3\4" }, { "longs", 5, "\255\1" }))
