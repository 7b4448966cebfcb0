local checks = require("spec.support.checks")
local files = require("spec.support.files")
local refusals = require("spec.support.refusals")
local tide = require("tide")

describe("load", function()
  local folder, path
  checks.with_folder_for_each(function(new) folder, path = new, new .. "/weights" end)

  local function entry(name, dtype, shape, offsets)
    return ('"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s]}'):format(name, dtype, shape, offsets)
  end

  local function safetensors(members, data)
    return string.pack("<s8", "{" .. members .. "}") .. (data or "")
  end

  local function described(description, version)
    return ('"__metadata__":{"tide.version":"%s","tide.value":%q}'):format(version or 1, description)
  end

  local function refuses(...) refusals.check(path, ...) end

  it("reads another program's file, whatever order its data is in", function()
    files.write(path, safetensors('"__metadata__":{"format":"pt"},' .. entry("w", "F32", "1,2", "2,10") .. ","
      .. entry("0", "I16", "", "0,2"), string.pack("<i2ff", -3, 0.5, 4)))
    local loaded = tide.load(path, { device = "cpu" })
    assert.same({ { { 0.5, 4 } }, -3, "int16" }, { loaded.w:tolist(), loaded["0"]:item(), loaded["0"].dtype })
  end)

  it("takes no more memory for tensors than they have", function()
    tide.save({ a = tide.ones(1 << 20), b = tide.ones(1 << 20) }, path)
    tide.reset_peak_memory_stats()
    local before = tide.memory_stats().allocated
    assert.equal(1 << 20, #tide.load(path).b)
    assert.is_true(tide.memory_stats().peak - before <= 8 << 20)
  end)

  it("names a file or a device that is not there", function()
    checks.fails(function() tide.load(folder .. "/absent") end, "absent", "No such file")
    checks.fails(function() tide.load(folder) end, "a folder")
    checks.fails(function() tide.load(path, { device = "tpu" }) end, "tpu")
  end)

  it("tells formats by their content, and runs nothing", function()
    refuses("", "empty")
    refuses("\x93NUMPY\1\0", "cut off")
    refuses("\x80\2}.", "a Python pickle")
    refuses("PK\3\4\20\0", "zip archive")
    refuses("ran_as_code = true", "format is unknown")
    assert.is_nil(rawget(_G, "ran_as_code"))
  end)

  it("refuses a damaged header", function()
    refuses(string.pack("<I8", 100000001) .. "{}", "the limit is 100000000")
    refuses(string.pack("<I8", 50) .. "{}", "cut off")
    refuses(safetensors('"a":'), "not valid JSON")
    refuses(safetensors('"a":' .. ("["):rep(1e5)), "not valid JSON")
    refuses(safetensors(entry("a", "U8", "0", "0,0") .. "," .. entry("a", "U8", "0", "0,0")), "duplicate")
    refuses(safetensors('"__metadata__":{"epoch":3}'), '"epoch" is not a string')
    refuses(safetensors('"a":{"dtype":"U8"}'), 'tensor "a"', "needs a dtype, a shape")
  end)

  it("refuses a tensor that cannot be", function()
    refuses(safetensors(entry("a", "F8_E4M3", "1", "0,1"), "x"), 'tensor "a"', "F8_E4M3")
    refuses(safetensors(entry("a", "U8", "-1", "0,0")), "negative")
    refuses(safetensors(entry("a", "U8", "1.5", "0,1"), "x"), "not an integer")
    refuses(safetensors(entry("a", "U8", "4294967296,4294967296", "0,0")), "overflows")
    refuses(safetensors(entry("a", "U8", ("1,"):rep(12) .. "1", "0,1"), "x"), "13 dims")
    refuses(safetensors(entry("a", "F32", "2", "0,4"), "1234"), "takes 8 bytes")
    refuses(safetensors(entry("a", "U8", "1", "0,1") .. "," .. entry("b", "BOOL", "2", "1,3"), "x\1\2"),
      'tensor "b": element 2 is 2')
  end)

  it("refuses data that the tensors do not cover exactly", function()
    refuses(safetensors(entry("a", "U8", "2", "0,2") .. "," .. entry("b", "U8", "2", "1,3"), "xyz"), '"b"', "overlap")
    refuses(safetensors(entry("a", "U8", "1", "1,2"), "xy"), "gaps")
    refuses(safetensors(entry("a", "U8", "1", "0,1"), "xy"), "take 1 bytes, but 2 follow")
    refuses(safetensors(entry("a", "U8", "1000000000000", "0,1000000000000"), "x"), "cut off")
  end)

  it("refuses a newer version of tide's description, and a damaged one", function()
    refuses(safetensors(described("[]", 2)), "tide.version is 2", "newer tide")
    refuses(safetensors(described(("["):rep(65) .. ("]"):rep(65))), "more than 64 deep")
    refuses(safetensors(described('{"code":"os.exit()"}')), '"code"')
    refuses(safetensors(described('{"bytes":"abc"}')), "not hexadecimal")
    refuses(safetensors(described('{"table":[[{"float":"nan"},1]]}')), "a key is neither")
    refuses(safetensors(described('{"tensor":"a"}')), '"a" is not in the file')
    refuses(safetensors(described("[]") .. "," .. entry("a", "U8", "1", "0,1"), "x"), 'no place for tensor "a"')
  end)

  it("refuses a tie between tensors that differ", function()
    local ties = '"__metadata__":{"tide.version":"1","tide.ties":"{\\"b\\":\\"a\\"}"},'
    refuses(safetensors(ties .. entry("a", "U8", "1", "0,1") .. "," .. entry("b", "U8", "2", "1,3"), "xyz"),
      "tide.ties", '"b"')
  end)

  it("runs neither Lua source nor bytecode", function()
    refuses(string.dump(load("ran_as_code = true")), "format is unknown")
    refuses("return { weight = 1 }", "format is unknown")
    assert.is_nil(rawget(_G, "ran_as_code"))
  end)

  it("gives a value or names the file, whichever bytes are changed", function()
    tide.save({ w = tide.ones(2, 3), mask = tide.ones(2):bool(), { 1, 0.5, "\255", 1 / 0 } }, path)
    refusals.survives_damage(path, files.read(path))
  end)
end)
