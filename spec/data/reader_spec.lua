local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")
local nn = tide.nn

local STRING, INT32 = 1, 4

describe("reading batches:", function()
  local dir
  checks.with_folder_for_each(function(path) dir = path end)

  local function write_part(name, ...)
    local records = {}
    for i, id in ipairs({ ... }) do
      records[i] = files.record({ "id", INT32, string.char(id) })
    end
    return files.write(dir .. "/" .. name, table.concat(records))
  end

  -- Parts of two records each: 1 and 2, 3 and 4, and so on.
  local function write_pairs(count)
    for part = 0, count - 1 do
      write_part("part-" .. part, 2 * part + 1, 2 * part + 2)
    end
  end

  local function next_ids(reader)
    return nn.OFRecordRawDecoder("id", {}, "int64")(reader()):tolist()
  end

  local function first_ids(options)
    return next_ids(nn.OFRecordReader(dir, options))
  end

  local function sorted(list, first, last)
    local copy = { table.unpack(list, first, last) }
    table.sort(copy)
    return copy
  end

  describe("OFRecordReader", function()
    it("finds the parts, in numeric order", function()
      write_pairs(12)
      files.write(dir .. "/part-3.bak", "not records")
      assert.same(tide.arange(1, 25):tolist(), first_ids({ batch_size = 24 }))
      assert.same({ 1, 2, 3, 4, 1 }, first_ids({ batch_size = 5, data_part_num = 2 }))
    end)

    it("finds padded numbers, but does not guess between two paddings", function()
      write_part("part-00000", 1)
      write_part("part-00001", 2)
      assert.same({ 1, 2 }, first_ids({ batch_size = 2 }))
      write_part("part-0", 3)
      write_part("part-1", 4)
      checks.fails(function() nn.OFRecordReader(dir) end, "different lengths")
      assert.same({ 1, 2 }, first_ids({ batch_size = 2, part_name_suffix_length = 5 }))
      assert.same({ 3, 4 }, first_ids({ batch_size = 2, part_name_suffix_length = 1 }))
    end)

    it("fills every batch, across empty parts and epochs", function()
      write_part("part-0", 1, 2)
      write_part("part-1")
      write_part("part-2", 3)
      local reader = nn.OFRecordReader(dir, 2)
      assert.same({ 1, 2 }, next_ids(reader))
      assert.equal(3, reader:count_records())
      assert.same({ { 3, 1 }, { 2, 3 } }, { next_ids(reader), next_ids(reader) })
      assert.equal(2, #reader())
    end)

    it("reorders whole parts after each epoch", function()
      write_pairs(8)
      local ids = first_ids({ batch_size = 48, shuffle_after_epoch = true, random_seed = 3 })
      local stored = tide.arange(1, 17):tolist()
      assert.same(stored, { table.unpack(ids, 1, 16) })
      assert.same({ stored, stored }, { sorted(ids, 17, 32), sorted(ids, 33, 48) })
      assert.are_not.same(stored, { table.unpack(ids, 17, 32) })
      assert.are_not.same({ table.unpack(ids, 17, 32) }, { table.unpack(ids, 33, 48) })
      for i = 1, #ids, 2 do
        assert.equal(ids[i] + 1, ids[i + 1])
      end
    end)

    it("shuffles through a buffer that loses nothing", function()
      write_pairs(50)
      local ids = first_ids({ batch_size = 1000, random_shuffle = true, shuffle_buffer_size = 8, random_seed = 3 })
      local counts, held_back = {}, 0
      for i, id in ipairs(ids) do
        counts[id] = (counts[id] or 0) + 1
        assert.is_true(id < i + 8, "a record came out before it went in")
      end
      for id = 1, 100 do
        held_back = held_back + math.max(10 - counts[id], 0)
      end
      assert.is_true(held_back <= 8)
      assert.are_not.same(sorted(ids, 1, 50), { table.unpack(ids, 1, 50) })
    end)

    it("takes its order from random_seed, or else from manual_seed", function()
      write_pairs(10)
      local function order(manual_seed, random_seed)
        tide.manual_seed(manual_seed)
        return first_ids({ batch_size = 40, random_shuffle = true, random_seed = random_seed })
      end
      assert.same(order(1), order(1))
      assert.are_not.same(order(1), order(2))
      assert.are_not.same(order(1), first_ids({ batch_size = 40, random_shuffle = true }))
      assert.same(order(1, 7), order(2, 7))
      assert.are_not.same(order(1, 7), order(1, 8))
    end)

    it("holds little memory, however much it reads", function()
      do
        local writer <close> = tide.data.RecordWriter(dir)
        writer:write({ text = ("x"):rep(1 << 20) })
      end
      -- In a new process, because the room for garbage depends on what earlier specs have used.
      local peak = checks.run(([[
        local tide = require("tide")
        local reader = tide.nn.OFRecordReader(%q, 4)
        for _ = 1, 150 do
          reader()
        end
        print(tide.memory_stats().peak)
      ]]):format(dir))
      assert.is_true(assert(tonumber(peak), peak) < 300 << 20)
    end)

    it("refuses a data set with no records, no parts or a missing one", function()
      checks.fails(function() nn.OFRecordReader(dir .. "/absent") end, "absent", "No such file")
      checks.fails(function() nn.OFRecordReader(dir) end, dir .. "/part-0 is missing")
      write_part("part-0")
      checks.fails(function() nn.OFRecordReader(dir, { random_shuffle = true })() end, dir, "no records")
      checks.fails(function() nn.OFRecordReader(dir, { data_part_num = 2 }) end, "part-1 is missing")
      write_part("part-2", 1)
      checks.fails(function() nn.OFRecordReader(dir) end, "part-1 is missing")
    end)

    it("refuses sizes that make no sense", function()
      write_pairs(1)
      for name in ("batch_size data_part_num shuffle_buffer_size"):gmatch("%S+") do
        for _, size in ipairs({ 0, -1, math.maxinteger }) do
          checks.fails(function() nn.OFRecordReader(dir, { [name] = size, random_shuffle = true }) end, "not " .. size)
        end
      end
    end)

    it("stops at a damaged record, every time", function()
      local path = write_part("part-0", 1, 2, 3)
      files.write(path, files.read(path):sub(1, -2))
      local reader = nn.OFRecordReader(dir, 2)
      assert.same({ 1, 2 }, next_ids(reader))
      for _ = 1, 2 do
        checks.fails(function() reader() end, path .. ": record 3 at byte offset 42", "cut off")
      end
    end)

    it("skips and counts damaged records, and the rest of a part after a wrong length", function()
      local path = write_part("part-0", 1, 2, 3)
      files.write(path, files.read(path):sub(1, 29) .. ("\255"):rep(13) .. files.read(path):sub(43))
      path = write_part("part-1", 4, 5, 6)
      files.write(path, files.read(path):sub(1, 21) .. string.pack("<i8", -1) .. files.read(path):sub(30))
      local reader = nn.OFRecordReader(dir, { batch_size = 2, on_error = "skip" })
      assert.same({ { 1, 3 }, 1 }, { next_ids(reader), reader:count_skipped() })
      assert.same({ { 4, 1 }, 2 }, { next_ids(reader), reader:count_skipped() })
      files.write(path, "junk")
      write_part("part-0")
      checks.fails(function() first_ids({ on_error = "skip" }) end, "empty or damaged")
      checks.fails(function() first_ids({ on_error = "ignore" }) end, '"raise" or "skip"')
    end)

    it("gives each rank whole parts, and each record to one rank in an epoch", function()
      write_part("part-0", 1, 2, 3, 4)
      write_part("part-1", 5, 6, 7, 8)
      assert.same({ 1, 2, 3, 4, 1 }, first_ids({ batch_size = 5, rank = 0, world_size = 2 }))
      assert.same({ 5, 6, 7, 8, 5 }, first_ids({ batch_size = 5, rank = 1, world_size = 2 }))
      checks.fails(function() first_ids({ rank = 2, world_size = 2 }) end, "from 0 to 1, not 2")
      checks.fails(function() first_ids({ rank = 8, world_size = 9 }) end, "no records for rank 8 of 9")
    end)

    it("shares out every epoch alike, with more parts than ranks or fewer, however the ranks were seeded", function()
      write_pairs(5)
      for _, shares in ipairs({ { 4, 4, 2 }, { 2, 2, 2, 1, 1, 1, 1 } }) do
        local epochs = { {}, {}, {} }
        for rank, share in ipairs(shares) do
          tide.manual_seed(rank)
          local reader = nn.OFRecordReader(dir,
            { batch_size = share, rank = rank - 1, world_size = #shares, shuffle_after_epoch = true })
          for _, ids in ipairs(epochs) do
            table.move(next_ids(reader), 1, share, #ids + 1, ids)
          end
        end
        assert.are_not.same(epochs[1], epochs[2])
        for _, ids in ipairs(epochs) do
          assert.same(tide.arange(1, 11):tolist(), sorted(ids))
        end
      end
    end)

    it("goes on from a saved position, wherever it had read ahead to", function()
      write_pairs(7)
      for _, options in ipairs({
        { batch_size = 3 },
        { batch_size = 3, random_shuffle = true, shuffle_buffer_size = 5, shuffle_after_epoch = true },
        { batch_size = 3, random_shuffle = true, shuffle_after_epoch = true, rank = 1, world_size = 9 },
      }) do
        local reader, resumed = nn.OFRecordReader(dir, options), nn.OFRecordReader(dir, options)
        for _ = 1, 4 do
          tide.save(nn.Sequential({ reader }):state_dict(), dir .. "/state")
          nn.Sequential({ resumed }):load_state_dict(tide.load(dir .. "/state"))
          assert.same({ next_ids(reader), next_ids(reader) }, { next_ids(resumed), next_ids(resumed) })
          resumed()
        end
      end
    end)

    it("refuses a position from other files or settings, or a damaged one", function()
      write_pairs(2)
      local reader, state = nn.OFRecordReader(dir), nn.OFRecordReader(dir):state_dict()
      checks.fails(function() nn.OFRecordReader(dir, { world_size = 2 }):load_state_dict(state) end, "world_size was 1")
      checks.fails(function() reader:load_state_dict({ position = tide.ones(3) }) end, "f32[3] is not")
      checks.fails(function() reader:load_state_dict({}) end, 'missing keys: "position"')
      state.position[{ { 8, -1 } }] = 2
      checks.fails(function() reader:load_state_dict(state) end, "damaged")
      write_part("part-1", 3)
      checks.fails(function() nn.OFRecordReader(dir):load_state_dict(state) end, "size of the parts")
      assert.same({ 1 }, next_ids(reader))
    end)

    it("stays where it was if another part of a load fails", function()
      write_pairs(2)
      local reader = nn.OFRecordReader(dir)
      local start = reader:state_dict()
      reader()
      start.stray = tide.ones(1)
      checks.fails(function() reader:load_state_dict(start) end, "stray")
      assert.same({ 2 }, next_ids(reader))
    end)
  end)

  describe("a decoder", function()
    local batch
    before_each(function()
      files.write(dir .. "/part-0", files.record({ "text", STRING, "\1\255" }, { "list", INT32, "\1\2\3" })
        .. files.record({ "text", STRING, "\2\128\4" }, { "list", INT32, "\4" }))
      batch = nn.OFRecordReader(dir, 2)()
    end)

    local function raw(...)
      return nn.OFRecordRawDecoder(...)(batch):tolist()
    end

    it("of bytes gives a buffer of uint8 vectors", function()
      local buffer = nn.OFRecordBytesDecoder("text")(batch)
      assert.same({ 2, "uint8" }, { #buffer, buffer[1].dtype })
      assert.same({ { 1, 255 }, { 2, 128, 4 } }, { buffer[1]:tolist(), buffer[2]:tolist() })
      checks.fails(function() nn.OFRecordBytesDecoder("list")(batch) end, '"list" holds 3 numbers, not one string')
    end)

    it("of raw values casts a string's bytes as signed, and cuts those left over", function()
      assert.same({ { { 1, 255 } }, { { 2, 128 } } }, raw("text", { 1, 2 }, "uint8"))
      assert.same({ { 1, -1 }, { 2, -128 } }, raw("text", { 2 }, "float32"))
      checks.fails(function() raw("text", { 3 }, "uint8") end, "record 1", "has 2 bytes, but the shape [3] takes 3")
    end)

    it("of raw values cuts or pads a list only when asked", function()
      checks.fails(function() raw("list", { 3 }, "int32") end, "record 2", '"list" has 1 values')
      assert.same({ { 1, 2 }, { 4, 0 } }, raw("list", { 2 }, "float64", { truncate = true }))
      assert.same({ { 1, 2, 3 }, { 4, 0, 0 } }, raw("list", { 3 }, "int32", { dim1_varying_length = true }))
      checks.fails(function() raw("list", { 2 }, "int32", { dim1_varying_length = true }) end, "has 3 values")
    end)

    it("lists the features when one is missing", function()
      checks.fails(function() raw("label", {}, "int64") end, "part-0", 'no feature "label"', '"text", "list"')
    end)

    it("refuses a bad shape, dtype or input", function()
      checks.fails(function() nn.OFRecordRawDecoder("list", { 2, -1 }, "int32") end, "item 2 of shape", "-1")
      checks.fails(function() nn.OFRecordRawDecoder("list", {}, "int33") end, "int33")
      checks.fails(function() raw("list", { 1 << 40, 1 << 40 }, "int32") end, "too large")
      checks.fails(function() nn.OFRecordBytesDecoder("text")(tide.ones(2)) end, "must be a batch", "f32[2]")
      do local _ <close> = batch end
      checks.fails(function() raw("text", { 2 }, "uint8") end, "closed")
    end)

    it("follows a reader in a Sequential", function()
      local pipeline = nn.Sequential({ nn.OFRecordReader(dir, 2), nn.OFRecordRawDecoder("text", {}, "int64") })
      assert.same({ 1, 2 }, pipeline():tolist())
      assert.matches('OFRecordRawDecoder("text", shape=[], dtype=int64)', tostring(pipeline), 1, true)
    end)
  end)
end)
