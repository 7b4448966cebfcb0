local checks = require("spec.support.checks")
local files = require("spec.support.files")
local lfs = require("lfs")
local tide = require("tide")
local data, nn = tide.data, tide.nn

local AUGMENT = { size = 4, crop = "random", mirror = true }

describe("data sets that are read on threads:", function()
  local dir
  checks.with_folder_for_each(function(path) dir = path end)

  local function png(pixels)
    local scratch <close> = checks.temporary_folder()
    tide.image.save(pixels:to("uint8"), scratch.path .. "/image.png")
    return files.read(scratch.path .. "/image.png")
  end

  local flat = setmetatable({}, {
    __index = function(known, level)
      known[level] = png(tide.full({ 2, 3, 3 }, level))
      return known[level]
    end,
  })
  local texture = png(tide.arange(40 * 40 * 3):view(40, 40, 3) * 37 % 251)

  local function put(path, bytes)
    for slash in path:gmatch("()/") do
      lfs.mkdir(dir .. "/" .. path:sub(1, slash))
    end
    files.write(dir .. "/" .. path, bytes)
  end

  local function textures(count)
    for i = 1, count do
      put(("c%d/%d.png"):format(i % 2, i), texture)
    end
    return data.ImageFolder(dir, { image = AUGMENT })
  end

  local function write_records(records, parts)
    local writer <close> = data.RecordWriter(dir, { parts = parts })
    for _, record in ipairs(records) do
      writer:write(record)
    end
  end

  -- Each image's first pixel, and the labels.
  local function levels_and_labels(loader)
    local seen = {}
    for x, y in loader:batches() do
      seen[#seen + 1] = { x:flatten(2)[{ {}, 1 }]:tolist(), y:tolist() }
    end
    return seen
  end

  local function image_bytes(loader, into, most)
    for x in loader:batches() do
      for _, image in ipairs(x) do
        into[#into + 1] = image:tobytes()
      end
      if #into == most then
        break
      end
    end
    return into
  end

  local function count_threads()
    local count = 0
    for task in lfs.dir("/proc/self/task") do
      local file <close> = io.open(("/proc/self/task/%s/comm"):format(task))
      count = count + (file and file:read("l") == "tide-loader" and 1 or 0)
    end
    return count
  end

  describe("ImageFolder", function()
    it("reads a folder as people keep one", function()
      put("Zebra/b.JPG", flat[1])
      put("Zebra/a photo.jpeg", flat[2])
      put("crème brûlée/2023/été.png", flat[3])
      local clutter = "Zebra/.DS_Store Zebra/._b.JPG Zebra/Thumbs.db .git/a.png __MACOSX/a.png README.txt"
      for path in clutter:gmatch("%S+") do
        put(path, "junk")
      end
      lfs.mkdir(dir .. "/empty")
      lfs.link("Zebra", dir .. "/linked", true)
      lfs.link("..", dir .. "/Zebra/up", true)

      local images = data.ImageFolder(dir .. "/", { image = { dtype = "uint8" } })
      assert.same({ "Zebra", "crème brûlée", "empty", "linked" }, images.classes)
      assert.same({ { { 2, 1, 3, 2, 1 }, { 1, 1, 2, 4, 4 } } }, levels_and_labels(data.DataLoader(images, 8)))
      assert.same({ 4, dir .. "/Zebra/b.JPG" }, { images.class_to_idx.linked, images:path(2) })
      assert.same({ { 1, 1, 2, 4, 4 }, "[3, 2, 3]", 2 },
        { images.targets:tolist(), tostring(images[3][1].shape), images[3][2] })
    end)

    it("normalises on the threads, and then calls the transforms", function()
      put("a/1.png", flat[51])
      local images = data.ImageFolder(dir, function(x) return x * 10 end, function(label) return label - 1 end,
        { image = { size = 2, mean = 0.1, std = 0.5 } })
      checks.near({ { { 2 }, { 0 } } }, levels_and_labels(data.DataLoader(images)))
    end)

    it("says what is wrong with a folder", function()
      checks.fails(function() data.ImageFolder(dir .. "/absent") end, "absent", "No such file")
      put("1.png", flat[1])
      checks.fails(function() data.ImageFolder(dir) end, "no subfolders")
      put("a/notes.txt", "")
      checks.fails(function() data.ImageFolder(dir) end, "no images")
      lfs.link("gone", dir .. "/a/2.png", true)
      checks.fails(function() data.ImageFolder(dir) end, "a/2.png", "broken link")
      checks.fails(function() data.ImageFolder(dir, { transform = { size = 2 } }) end, "`image`")
    end)

    it("names a damaged image, or skips and counts it with its label", function()
      for path, bytes in pairs({
        ["a/1.png"] = flat[1]:sub(1, 40), ["a/2.png"] = flat[2], ["b/3.bmp"] = "BM", ["b/4.jpg"] = "",
        ["b/5.png"] = flat[5], ["c/6.png"] = flat[6],
      }) do
        put(path, bytes)
      end
      checks.fails(function() levels_and_labels(data.DataLoader(data.ImageFolder(dir), 6)) end, dir .. "/a/1.png")
      for _, size in ipairs({ 2, false }) do
        local images = data.ImageFolder(dir, { on_error = "skip", image = { dtype = "uint8", size = size or nil } })
        local loader = data.DataLoader(images, 2)
        assert.same({ { { 2 }, { 1 } }, { { 5, 6 }, { 2, 3 } } }, levels_and_labels(loader))
        assert.equal(3, loader.skipped)
        checks.fails(function() return images[1] end, "a/1.png")
      end
    end)
  end)

  describe("RecordDataset", function()
    it("takes its fields from the records, in order of name", function()
      local records = {}
      for i = 1, 3 do
        records[i] = {
          image = flat[i], label = i, ["label/name"] = "x", mask = "\1\2\3\255", ["mask/shape"] = { 2, 2 },
          points = tide.ones(i),
        }
      end
      write_records(records, 2)
      local stored = data.RecordDataset(dir, { image = { dtype = "uint8" } })
      assert.same({ 3, { "image", "label", "mask", "points" } }, { #stored, stored.fields })
      local image, label, mask, points = table.unpack(stored[2])
      assert.same({ 3, 3, { { 1, 2 }, { 3, 255 } }, { 1, 1, 1 } },
        { image[{ 1, 1, 1 }]:item(), label:item(), mask:tolist(), points:tolist() })
    end)

    it("gives the fields that are asked for", function()
      write_records({ { name = "one", list = { 1, 2, 3 } }, { name = "three", list = { 4 } } })
      local fields = { { "name", text = true }, { "list", shape = { 2 }, dtype = "float32", truncate = true } }
      local names, lists = data.DataLoader(data.RecordDataset(dir, fields), 2):batches()()
      assert.same({ { "one", "three" }, { { 1, 2 }, { 4, 0 } }, "float32" }, { names, lists:tolist(), lists.dtype })
      checks.fails(function() data.RecordDataset(dir, { "nam" }) end, 'no feature "nam"', '"name"')
      checks.fails(function() return data.RecordDataset(dir, { { "list", shape = { 3 } } })[2] end,
        "part-0: record 2 at byte offset", "has 1 values")
    end)

    it("names a damaged image's record, or skips it, as a reader does", function()
      write_records({ { image = flat[1], label = 1 }, { image = "junk", label = 2 }, { image = flat[3], label = 3 } })
      local place = ("%s/part-0: record 2 at byte offset %d"):format(dir,
        8 + ("<i8"):unpack(files.read(dir .. "/part-0")))
      checks.fails(function() levels_and_labels(data.DataLoader(data.RecordDataset(dir), 3)) end, place)
      checks.fails(function() nn.OFRecordReader(dir, { batch_size = 2, check_image = "image" })() end, place)

      local loader = data.DataLoader(data.RecordDataset(dir, { on_error = "skip", image = { dtype = "uint8" } }), 3)
      assert.same({ { { { 1, 3 }, { 1, 3 } } }, 1 }, { levels_and_labels(loader), loader.skipped })
      local reader = nn.OFRecordReader(dir, { batch_size = 3, check_image = "image", on_error = "skip" })
      local batch = reader()
      assert.same({ 1, 3, 1 }, nn.OFRecordRawDecoder("label", {}, "int64")(batch):tolist())
      assert.same({ 3, 1 }, { nn.OFRecordImageDecoder("image")(batch)[2][{ 1, 1, 1 }]:item(), reader:count_skipped() })
    end)

    it("refuses a part that is cut off, or keeps what comes before the cut", function()
      write_records({ { id = 1 }, { id = 2 } })
      files.write(dir .. "/part-0", files.read(dir .. "/part-0"):sub(1, -2))
      checks.fails(function() data.RecordDataset(dir) end, "part-0: record 2 at byte offset 21", "cut off")
      local sound = data.RecordDataset(dir, { on_error = "skip" })
      assert.same({ 1, 1 }, { #sound, sound.skipped })
    end)
  end)

  describe("the threads", function()
    it("give every sample its own draws, whatever their number", function()
      local images = textures(8)
      local function two_epochs(num_workers, prefetch)
        tide.manual_seed(3)
        local loader = data.DataLoader(images, { batch_size = 3, num_workers = num_workers, prefetch = prefetch })
        return image_bytes(loader, image_bytes(loader, {}))
      end
      local first, distinct = two_epochs(4), {}
      for _, bytes in ipairs(first) do
        assert.is_nil(distinct[bytes])
        distinct[bytes] = true
      end
      assert.equal(16, #first)
      assert.same(first, two_epochs(1))
      assert.same(first, two_epochs(0, 0))
    end)

    it("neither lose nor repeat what they had read ahead when the state was saved", function()
      local images = textures(10)
      local function loader(seed)
        return data.DataLoader(images, { batch_size = 2, shuffle = true, seed = seed, prefetch = 3 })
      end
      local whole, stopped, resumed = loader(1), loader(1), loader(2)
      local seen = image_bytes(stopped, {}, 4)
      tide.save(stopped:state_dict(), dir .. "/state")
      resumed:load_state_dict(tide.load(dir .. "/state"))
      assert.same(image_bytes(whole, image_bytes(whole, {})), image_bytes(resumed, image_bytes(resumed, seen)))
    end)

    it("end on a break, an error and collection", function()
      collectgarbage()
      local loader, before = data.DataLoader(textures(8), { num_workers = 3 }), count_threads()
      local function await_threads(count) -- the system lists a thread for a moment after it has been joined
        local deadline = tide.time() + 5
        repeat until count_threads() == before + count or tide.time() > deadline
        assert.equal(before + count, count_threads())
      end
      image_bytes(loader, {}, 1)
      await_threads(0)
      assert.is_false(pcall(function() for _ in loader:batches() do error("stop") end end))
      await_threads(0)
      local held = { (loader:batches()) }
      held[1]()
      await_threads(3)
      held[1] = nil
      collectgarbage()
      await_threads(0)
    end)

    it("let the process end while they work", function()
      textures(8)
      for _, ending in ipairs({ "", "os.exit(0)" }) do
        local code = 'kept = require("tide").data.DataLoader(require("tide").data.ImageFolder(%q)):batches(); kept() %s'
        assert.same({ "", 0 }, { checks.run(code:format(dir, ending), "ASAN_OPTIONS=detect_leaks=0") })
      end
    end)

    it("hold a bounded number of batches", function()
      textures(60)
      local loader = data.DataLoader(data.ImageFolder(dir, { image = { size = 256 } }), { num_workers = 2 })
      local batch_bytes, before = 3 * 256 * 256 * 4, tide.memory_stats().allocated
      tide.reset_peak_memory_stats()
      for x in loader:batches() do
        local _ <close> = x
      end
      assert.is_true(tide.memory_stats().peak - before < 8 * batch_bytes)
    end)
  end)
end)
