local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")

local STRING, FLOAT, DOUBLE, INT32, INT64 = 1, 2, 3, 4, 5

local function read_all(path)
  local all = {}
  for record in tide.data.records(path) do
    all[#all + 1] = record
  end
  return all
end

describe("records", function()
  local folder, path
  checks.with_folder_for_each(function(new) folder, path = new, new .. "/part-0" end)

  local sound = files.record({ "s", STRING, "a\0b" }, { "f", FLOAT, string.pack("<ff", 0.5, -2) },
    { "d", DOUBLE, string.pack("<d", 0.1) }, { "i", INT32, "\7\172\2" }, { "l", INT64, ("\255"):rep(9) .. "\1" })

  it("gives strings as an array and numbers as a vector of their stored type", function()
    local record = read_all(files.write(path, sound))[1]
    assert.same({ "a\0b" }, record.s)
    assert.same({ "float32", { 0.5, -2 } }, { record.f.dtype, record.f:tolist() })
    assert.same({ "float64", { 0.1 } }, { record.d.dtype, record.d:tolist() })
    assert.same({ "int32", { 7, 300 } }, { record.i.dtype, record.i:tolist() })
    assert.same({ "int64", { -1 } }, { record.l.dtype, record.l:tolist() })
  end)

  it("keeps the last of two features with one name", function()
    assert.same({ { x = { "late" } } },
      read_all(files.write(path, files.record({ "x", INT32, "\1" }, { "x", STRING, "late" }))))
  end)

  it("gives nothing for an empty part", function()
    assert.same({}, read_all(files.write(path, "")))
  end)

  it("closes its file when the loop is left early", function()
    files.write(path, sound:rep(3))
    local function times_open()
      return files.shell("ls -l /proc/$PPID/fd | grep -c '%s'", path)
    end
    for record in tide.data.records(path) do
      if record then
        assert.equal("1", times_open())
        break
      end
    end
    assert.equal("0", times_open())
  end)

  it("names the file, the record and the offset of any damage", function()
    for damage, complaint in pairs({
      [sound:sub(1, 5)] = "cut off inside",
      [sound:sub(1, -2)] = "cut off",
      [string.pack("<i8", -4)] = "length is -4",
      [string.pack("<i8", 0)] = "length is 0",
      [string.pack("<i8", (1 << 30) + 1)] = "from 1 to 1073741824 bytes",
      [string.pack("<s8", "\255\255\255")] = "not an OFRecord",
    }) do
      files.write(path, sound:rep(2) .. damage)
      checks.fails(function()
        for _ in tide.data.records(path) do end
      end, ("%s: record 3 at byte offset %d"):format(path, 2 * #sound), complaint)
    end
  end)

  it("names a path that is not a file", function()
    checks.fails(function() tide.data.records(folder .. "/absent") end, "absent", "No such file")
    checks.fails(function() tide.data.records(folder) end, "a folder")
  end)

  it("gives records or names the file, whichever bytes are changed", function()
    math.randomseed(1)
    for _ = 1, 500 do
      local ok, result = pcall(read_all, files.write(path, files.mutate(sound:rep(2))))
      assert.truthy(ok or result:find(path, 1, true), result)
    end
  end)
end)

describe("RecordWriter", function()
  local folder, dir
  checks.with_folder_for_each(function(new) folder, dir = new, new .. "/new/set" end)

  local function write_ids(count, options)
    local writer <close> = tide.data.RecordWriter(dir, options)
    for id = 1, count do
      writer:write({ id = id })
    end
  end

  local function ids_in(name)
    local ids = {}
    for i, record in ipairs(read_all(dir .. "/" .. name)) do
      ids[i] = record.id:item()
    end
    return ids
  end

  it("writes protobuf's bytes, with the features in order of name", function()
    local writer = tide.data.RecordWriter(dir)
    writer:write({ y = tide.tensor({ 7, 1, 300 }, { dtype = "int32" }), b = "text", a = 0.5, c = { 1, 2 } })
    writer:close()
    writer:close()
    assert.equal(files.record({ "a", FLOAT, string.pack("<f", 0.5) }, { "b", STRING, "text" }, { "c", INT64, "\1\2" },
      { "y", INT32, "\7\1\172\2" }), files.read(dir .. "/part-0"))
    checks.fails(function() writer:write({ a = 1 }) end, "closed")
  end)

  it("flattens and widens tensors, and takes long and empty lists", function()
    local long = ("x"):rep(300000)
    do
      local writer <close> = tide.data.RecordWriter(dir)
      local bytes = tide.tensor({ { 1, 2 }, { 200, 255 } }, { dtype = "uint8" })
      writer:write({ bytes = bytes.T, half = tide.tensor(1.5):half(), none = {}, texts = { long, "" } })
    end
    local record = read_all(dir .. "/part-0")[1]
    assert.same({ "int32", { 1, 200, 2, 255 } }, { record.bytes.dtype, record.bytes:tolist() })
    assert.same({ "float32", { 1.5 } }, { record.half.dtype, record.half:tolist() })
    assert.same({ {}, { long, "" } }, { record.none, record.texts })
  end)

  it("deals records to the parts in turn", function()
    write_ids(5, { parts = 2, part_name_prefix = "train-", part_name_suffix_length = 3 })
    assert.equal("train-000 train-001", files.list(dir))
    assert.same({ { 1, 3, 5 }, { 2, 4 } }, { ids_in("train-000"), ids_in("train-001") })
  end)

  it("replaces all of a larger data set, and nothing else", function()
    write_ids(8, { parts = 4 })
    files.write(dir .. "/part-list.txt", "")
    write_ids(1, { parts = 2 })
    assert.equal("part-0 part-1 part-list.txt", files.list(dir))
    assert.same({ { 1 }, {} }, { ids_in("part-0"), ids_in("part-1") })
  end)

  it("changes nothing when an error leaves its block", function()
    local function fail_halfway()
      local writer <close> = tide.data.RecordWriter(dir, { parts = 1 })
      writer:write({ id = 9 })
      error("halfway")
    end
    checks.fails(fail_halfway, "halfway")
    assert.equal("", files.list(folder))
    write_ids(2, { parts = 2 })
    checks.fails(fail_halfway, "halfway")
    assert.same({ "part-0 part-1", { 1 }, { 2 } }, { files.list(dir), ids_in("part-0"), ids_in("part-1") })
  end)

  it("changes nothing when the space runs out, even if that error is ignored", function()
    write_ids(2)
    local output = checks.run(([[
      local writer = require("tide").data.RecordWriter(%q, { parts = 2 })
      print(pcall(writer.write, writer, { text = ("x"):rep(1e5) }))
      print(pcall(writer.close, writer))]]):format(dir), "ulimit -f 16;")
    assert.matches("^false.*limit on file size.*\nfalse.*an earlier write failed", output)
    assert.same({ "part-0", { 1, 2 } }, { files.list(dir), ids_in("part-0") })
  end)

  it("refuses a record that it cannot store, and carries on", function()
    do
      local writer <close> = tide.data.RecordWriter(dir)
      checks.fails(function() writer:write({}) end, "at least one feature")
      checks.fails(function() writer:write({ "unnamed" }) end, "name must be a UTF-8 string, not 1")
      checks.fails(function() writer:write({ mixed = { 1, "a" } }) end, '"mixed"')
      checks.fails(function() writer:write({ flag = true }) end, '"flag" is true')
      writer:write({ id = 1 })
    end
    assert.same({ 1 }, ids_in("part-0"))
  end)

  it("refuses names that cannot be parts", function()
    checks.fails(function() tide.data.RecordWriter(dir, { parts = 0 }) end, "parts, not 0")
    checks.fails(function() tide.data.RecordWriter(dir, { parts = 1 << 40 }) end, "parts, not 1099511627776")
    checks.fails(function() tide.data.RecordWriter(dir, { part_name_prefix = "../" }) end, '"../"')
    checks.fails(function() tide.data.RecordWriter("") end, "0 bytes")
    assert.equal("", files.list(folder))
  end)
end)
