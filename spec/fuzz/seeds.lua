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

local GRAPHS = {
  ops = [=[
graph(%x : Float(2, 3), %n : int):
  %w : Float(3, 2) = prim::Constant[value={1, 2, 3, 4, 5, -6.5}]()
  %dim : int = prim::Constant[value=1]()
  %size : int[] = prim::Constant[value=[3, 2]]()
  %dtype : string = prim::Constant[value="float64"]()
  %0 = tide::exp(%w), scope: Net/0, at: "a b.lua:1"
  %1 = tide::view(%x, %size)
  %2 = tide::add_(%1, %0)
  %3 : Tensor[] = tide::split(%2, %dim)
  %4, %5, %6 = prim::ListUnpack(%3)
  %7 : Tensor[] = prim::ListConstruct(%4, %6)
  %8 = tide::cat(%7, %dim)
  %9, %10 = tide::max(%8, %dim)
  %11 = tide::to(%9, %dtype)
  %12 = tide::rand_like(%11)
  prim::Guard[dtype="float32", size=[2, 3]](%x)
  return (%12, %n)]=],
  control = [=[
graph(%x : Float(*), %c : bool):
  %n : int = prim::Constant[value=3]()
  %y = prim::Loop(%n, %c, %x)
    block0(%i : int, %v):
      %z = prim::If(%c)
        block0():
          %0 = tide::mul[no_grad=1](%v, %i)
          -> (%0)
        block1():
          %1 = prim::FusionGroup_0(%v)
          -> (%1)
      -> (%c, %z)
  return (%y)
with prim::FusionGroup_0 = graph(%a):
  %k = prim::Constant[value=<Tensor>@1 + 0 : Half(1!)<0>]()
  %b = tide::add(%a, %k)
  return (%b)
with Tensor@1 = {0.5} : Half(1)]=],
  attributes = [=[
graph(%t : (a : Dict[string, t[]], b : Future['item?]), %u : Long(2!, 1, device=cuda:1)<3, 1>):
  %y : None = ^Clip(0.5, "a b")[s=["\x00\n"], e=float[], f=[1, nan], g=[<Graph>@0]](%u), cconv: cdc, ignore_on_export
  return ()
with Graph@0 = graph():
  return ()]=],
}
for name, text in pairs(GRAPHS) do
  files.write(place("graph-text", name), text)
  tide.jit.save(tide.jit.parse(text), place("graph-file", name))
end
