local archives = require("spec.support.archives")
local checks = require("spec.support.checks")
local files = require("spec.support.files")
local refusals = require("spec.support.refusals")
local tide = require("tide")

local npy, zip = archives.npy, archives.zip

describe("loading NumPy's files", function()
  local folder = checks.temporary_folder()
  local path = folder.path .. "/array"
  teardown(function() local _ <close> = folder end)

  local function refuses(...) refusals.check(path, ...) end
  local function loaded(bytes) return tide.load(files.write(path, bytes)) end

  it("swaps big-endian elements, and keeps Fortran's order as strides", function()
    local x = tide.load("spec/io/samples/array.npy")
    assert.same({ "float32", { { 0, 1, 2 }, { 3, 4, 5 } }, { 1, 2 } },
      { x.dtype, x:tolist(), { x:stride(1), x:stride(2) } })
    assert.same({ -2, 258 }, loaded(npy("'>i2'", "2,", "\255\254\1\2")):tolist())
    assert.equal(9007199254740993, loaded(npy("'>i8'", "", string.pack(">i8", 9007199254740993))):item())
  end)

  it("reads a compressed archive with zip64 records, in its order", function()
    local arrays, names = tide.load("spec/io/samples/arrays.npz"), {}
    for name in pairs(arrays) do names[#names + 1] = name end
    assert.same({ "ramp", "mask", "half" }, names)
    assert.same({ "int16", 4500 }, { arrays.ramp.dtype, arrays.ramp:sum():item() })
    assert.same({ { false, false, false }, { true, true, true } }, arrays.mask:tolist())
    assert.same({ "float16", 1.5 }, { arrays.half.dtype, arrays.half:tolist() })
    assert.same({}, loaded(zip({})))
  end)

  it("takes the header as other programs spell it", function()
    local header = '{"shape":(1L, 2L),"fortran_order":False,"descr":"u1"}'
    assert.same({ { 7, 8 } }, loaded("\x93NUMPY\3\0" .. string.pack("<s4", header) .. "\7\8"):tolist())
  end)

  it("names a dtype that tide lacks", function()
    refuses(npy("'<c8'", "1,", "12345678"), '"<c8"')
    refuses(npy("'|O'", "1,", "\x80\2N."), '"|O"')
    refuses(npy("[('a', '<f4')]", "1,", "1234"), "named fields")
  end)

  it("refuses a damaged header or body before it allocates", function()
    refuses("\x93NUMPY\4\0\0\0", "version 4")
    refuses("\x93NUMPY\2\0\255\255\255\255", "the limit is")
    refuses("\x93NUMPY\1\0" .. string.pack("<s2", "{'descr': 'u1', 'descr': 'u1'}"), "repeated")
    refuses(npy("'u1'", "-1,", ""), "a size")
    refuses(npy("'u1'", ("1,"):rep(13), "x"), "12 dims")
    refuses(npy("'u1'", "99999999999999999999999,", "x"), "overflows")
    refuses(npy("'u1'", "1000000000000,", "x"), "cut off")
    refuses(npy("'u1'", "1,", "xyz"), "2 more bytes")
    refuses(npy("'b1'", "2,", "\1\2"), "element 2 is 2")
  end)

  it("refuses an archive that is damaged, foreign or a bomb", function()
    local array = npy("'u1'", "1000,", ("x"):rep(1000))
    refuses(zip({ { "a.npy", array, crc = 1 } }), '"a.npy"', "CRC")
    refuses(zip({ { "a.npy", array }, { "notes.txt", "hello" } }), '"notes.txt"')
    refuses(zip({ { "a.npy", "hello, world" } }), '"a.npy"', "not a NumPy array")
    refuses(zip({ { "a.npy", array, method = 12 } }), "method 12")
    refuses(zip({ { "a.npy", array, method = 8, size = 1 << 31 } }), "more than the file can hold")
    refuses(zip({ { "a.npy", array }, { "b.npy", array, offset = 0 } }), '"b.npy"', "more than the file can hold")
  end)

  it("gives a value or names the file, whichever bytes are changed", function()
    refusals.survives_damage(path, files.read("spec/io/samples/array.npy"))
    refusals.survives_damage(path, files.read("spec/io/samples/arrays.npz"))
  end)
end)
