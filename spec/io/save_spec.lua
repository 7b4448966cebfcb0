local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")

describe("save", function()
  local folder, path
  checks.with_folder_for_each(function(new) folder, path = new, new .. "/file" end)

  local function reloaded(value)
    tide.save(value, path)
    return tide.load(path)
  end

  local function header()
    return (string.unpack("<s8", files.read(path)):gsub(" +$", ""))
  end

  describe("of tensors", function()
    it("writes a flat table as plain safetensors, with the widest elements first", function()
      tide.save({ b = tide.tensor({ 1.5 }), a = tide.tensor({ { 7, 8 } }, { dtype = "uint8" }) }, path)
      local json = '{"a":{"dtype":"U8","shape":[1,2],"data_offsets":[4,6]},'
        .. '"b":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}    '
      assert.equal(string.pack("<s8fBB", json, 1.5, 7, 8), files.read(path))
    end)

    it("keeps every dtype, with no dims or no elements", function()
      for dtype in ("bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"):gmatch("%S+") do
        for _, x in ipairs({ tide.tensor({ { 1, 0, 3 } }), tide.tensor(1), tide.zeros(2, 0) }) do
          local copy = reloaded(x:to(dtype))
          assert.same({ dtype, x.shape, x:to(dtype):tobytes() }, { copy.dtype, copy.shape, copy:tobytes() })
        end
      end
    end)

    it("takes any strides, and one tensor under two names", function()
      local x = tide.tensor({ { 1, 2, 3 }, { 4, 5, 6 } })
      local copy = reloaded({ x = x, again = x, turned = x.T, row = x[2], spread = x[{ 1, { 2, 2 } }]:expand(3) })
      assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, copy.x:tolist())
      assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, copy.again:tolist())
      assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, copy.turned:tolist())
      assert.same({ 4, 5, 6 }, copy.row:tolist())
      assert.same({ 2, 2, 2 }, copy.spread:tolist())
      copy.x:zero_()
      assert.same({ 0, 21 }, { copy.again:sum():item(), copy.turned:sum():item() })
    end)

    it("names nested tensors by their keys, even where those collide", function()
      local copy = reloaded({
        a = { b = tide.tensor(1), tide.tensor(2), ["1"] = tide.tensor(3) },
        ["a.b"] = tide.tensor(4),
        ["\255"] = tide.tensor(5),
      })
      assert.same({ 1, 2, 3, 4, 5 },
        { copy.a.b:item(), copy.a[1]:item(), copy.a["1"]:item(), copy["a.b"]:item(), copy["\255"]:item() })
      assert.matches('"a.b":{"dtype":"I64"', header(), 1, true)
      assert.equal(6, reloaded({ __metadata__ = tide.tensor(6) }).__metadata__:item())
    end)

    it("leaves gradients behind", function()
      local copy = reloaded(tide.ones(2, { requires_grad = true }) * 3)
      assert.same({ { 3, 3 }, false }, { copy:tolist(), copy.requires_grad })
    end)
  end)

  describe("of plain data", function()
    it("keeps tables, keys, booleans and any bytes", function()
      local shared = { "twice" }
      local value = {
        list = { 1, "two", { false } }, sparse = { [0] = true, [-5] = 1, [3] = 2, ["3"] = 4 }, empty = {},
        ["a.b"] = "größe", ["\0\200"] = "\0\1\255", [""] = "", tensor = "not one", shared, shared,
      }
      assert.same(value, reloaded(value))
      for _, lone in ipairs({ {}, false, "text", 3 }) do
        assert.same(lone, reloaded(lone))
      end
    end)

    it("keeps numbers exactly, and integers apart from floats", function()
      local numbers = { 1, 1.0, 9007199254740993, math.mininteger, math.maxinteger, 0.1, -0.0, 5e-324, 1e308, 2.0 ^ 63,
        math.huge, -math.huge, 0 / 0 }
      for i, copy in ipairs(reloaded(numbers)) do
        assert.equal(("%q"):format(numbers[i]), ("%q"):format(copy))
      end
    end)

    it("sorts the keys of a plain table", function()
      tide.save({ b = 1, a = 2, B = 3, ab = 4, [10] = 5, [9] = 6 }, path)
      assert.equal([==[{"__metadata__":{"tide.version":"1","tide.value":]==]
        .. [==["{\"table\":[[9,6],[10,5],[\"B\",3],[\"a\",2],[\"ab\",4],[\"b\",1]]}"}}]==], header())
    end)

    it("sorts keys by the bytes after a zero too", function()
      tide.save({ ["\0c"] = 3, ["\0a"] = 1, ["\0"] = 0, ["\0d"] = 4, ["\0b"] = 2 }, path)
      assert.equal("00 0061 0062 0063 0064 ", (header():gsub('.-bytes\\":\\"(%x+)', "%1 "):match("^[%x ]+")))
    end)

    it("writes a model alike in every process, though each has its own order of pairs", function()
      local code = [[
        local tide = require("tide")
        tide.manual_seed(1)
        local heads, settings = {}, {}
        for word in ("one two three four five six seven eight"):gmatch("%%S+") do
          heads[word], settings[word] = tide.nn.Linear(1, 1), #word
        end
        tide.save({ model = tide.nn.ModuleDict(heads):state_dict(), settings = settings }, %q)]]
      assert.same({ "", 0 }, { checks.run(code:format(path)) })
      assert.same({ "", 0 }, { checks.run(code:format(path .. "2")) })
      assert.equal(files.read(path), files.read(path .. "2"))
    end)

    it("keeps the order of a table that has its own", function()
      local ordered = setmetatable({}, {
        __pairs = function()
          return coroutine.wrap(function()
            for name in ("z m a"):gmatch("%S+") do
              coroutine.yield(name, tide.ones(1))
            end
          end)
        end,
      })
      tide.save(ordered, path)
      assert.matches('^{"z":.*"m":.*"a":', header())
      tide.save(tide.load(path), path)
      assert.matches('^{"z":.*"m":.*"a":', header())
    end)

    it("gives keys back in the file's order, also if that is sorted", function()
      local value, keys = {}, {}
      for letter in ("abcdefghijkl"):gmatch(".") do
        value[letter] = tide.ones(1)
      end
      tide.save(value, path)
      for key in pairs(tide.load(path)) do
        keys[#keys + 1] = key
      end
      assert.equal("abcdefghijkl", table.concat(keys))
    end)
  end)

  describe("refuses", function()
    local function nest(depth, copies)
      local value = {}
      for _ = 2, depth do
        value = { value, copies == 2 and value or nil }
      end
      return value
    end

    it("what is not data, naming the key", function()
      checks.fails(function() tide.save({ hooks = { { ["on step"] = print } } }, path) end,
        'value.hooks[1]["on step"] is a function')
      checks.fails(function() tide.save({ log = io.stdout }, path) end, "value.log is a userdata")
      checks.fails(function() tide.save({ rates = { [0.5] = 1 } }, path) end, "value.rates has 0.5 as a key")
      checks.fails(function() tide.save({ model = tide.nn.ReLU() }, path) end, "value.model", "state_dict()")
      local closed = tide.ones(1)
      do local _ <close> = closed end
      checks.fails(function() tide.save({ x = closed }, path) end, "value.x is a tensor that has been closed")
      assert.equal("", files.list(folder))
    end)

    it("cycles, and nests too deep or too large", function()
      local loop = { inner = {} }
      loop.inner.back = loop
      checks.fails(function() tide.save(loop, path) end, "value.inner.back", "contains itself")
      assert.same(nest(64), reloaded(nest(64)))
      checks.fails(function() tide.save(nest(65), path) end, "more than 64")
      checks.fails(function() tide.save(nest(60, 2), path) end, "the limit is 10000000")
    end)

    it("a path that cannot be a file", function()
      checks.fails(function() tide.save({}, folder) end, folder, "a folder")
      checks.fails(function() tide.save({}, path .. "/below") end, path .. "/below", "No such file")
      checks.fails(function() tide.save({}, path .. "\0.txt") end, "zero byte")
      files.shell("mkfifo '%s'", path)
      checks.fails(function() tide.save({}, path) end, "not a regular file")
    end)
  end)

  describe("over an existing file", function()
    it("keeps its permissions", function()
      files.shell("chmod 640 '%s'", files.write(path, "old"))
      assert.equal("new", reloaded("new"))
      assert.equal("640", files.shell("stat -c %%a '%s'", path))
    end)

    it("writes through a symbolic link, even one that dangles", function()
      files.shell("ln -s real '%s'", path)
      for _, text in ipairs({ "first", "second" }) do
        tide.save(text, path)
        assert.equal(text, tide.load(folder .. "/real"))
      end
      assert.same({ "real", "file real" }, { files.shell("readlink '%s'", path), files.list(folder) })
    end)

    it("leaves it whole, and no litter, when the space runs out", function()
      files.write(path, "old")
      local script = ('local tide = require("tide"); print(pcall(tide.save, tide.ones(1e5), %q))'):format(path)
      local output, status = checks.run(script, "ulimit -f 16;")
      assert.matches("^false.*limit on file size", output)
      assert.same({ 0, "old", "file" }, { status, files.read(path), files.list(folder) })
    end)
  end)
end)

describe("a sparse tensor", function()
  it("is saved as its parts, and loads as it was", function()
    local folder <close> = checks.temporary_folder()
    local x = tide.sparse_coo_tensor({ { 3, 1, 3 } }, { { 1.0, 2 }, { 3, 4 }, { 5, 6 } }, { 1 << 40, 2 })
    tide.save({ listed = x, merged = x:coalesce(), none = tide.zeros(2, 2):to_sparse() }, folder.path .. "/x")
    local loaded = tide.load(folder.path .. "/x")
    assert.same({ { 1 << 40, 2 }, { { 3, 1, 3 } } },
      { { table.unpack(loaded.listed.shape) }, loaded.listed:_indices():tolist() })
    assert.same({ { 3, 4 }, { 6, 8 } }, loaded.merged:values():tolist())
    assert.same({ { 0, 0 }, { 0, 0 } }, loaded.none:to_dense():tolist())
  end)
end)
