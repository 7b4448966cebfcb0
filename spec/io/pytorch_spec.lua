local archives = require("spec.support.archives")
local checks = require("spec.support.checks")
local files = require("spec.support.files")
local refusals = require("spec.support.refusals")
local tide = require("tide")

local nn, pickled = tide.nn, archives.pickled

for _, name in ipairs({ "checkpoint.pt", "checkpoint_protocol_5.pt" }) do
  describe("PyTorch's " .. name, function()
    local checkpoint
    before_each(function() checkpoint = tide.load("spec/io/samples/" .. name) end)

    it("loads into a model, with its tied weights on one storage", function()
      local model = nn.Sequential({ nn.Linear(2, 2, false), nn.Linear(2, 2) })
      model[2].weight = model[1].weight
      model:load_state_dict(checkpoint.model)
      assert.same({ { 17.5, 36.5 } }, model(tide.ones(1, 2)):tolist())
      assert.is_true(checkpoint.model["0.weight"]:is_set_to(checkpoint.model["1.weight"]))
    end)

    it("keeps views, parameters and dtypes", function()
      local base, turned, row, spread = table.unpack(checkpoint.views)
      base:add_(10)
      assert.same({ { 10, 13 }, { 11, 14 }, { 12, 15 } }, turned:tolist())
      assert.same({ { 13, 14, 15 }, { 10, 10 } }, { row:tolist(), spread:tolist() })
      assert.same({ "bfloat16", { 1.5, -2 } }, { checkpoint.bfloat16.dtype, checkpoint.bfloat16:tolist() })
      local holder = nn.Module()
      holder.bias = checkpoint.parameter
      assert.is_true(holder:parameters()[1].requires_grad)
    end)

    it("turns Python's values into Lua's", function()
      assert.same({
        numbers = { 255, 65535, -1, 1 << 40, math.mininteger, 0.1, true },
        holes = { 1, nil, 3, n = 4 },
        texts = { "größe", "a\255", "", "xy" },
        set = { 7 },
        torch = { { 2, 3 }, "cpu", "cuda:1", "float16" },
      }, checkpoint.plain)
      local group = checkpoint.optimizer.param_groups[1]
      assert.same({ 0.25, 0.5, { 0, 1 } }, { group.lr, group.momentum, group.params })
    end)
  end)
end

describe("a PyTorch file", function()
  local folder = checks.temporary_folder()
  local path = folder.path .. "/weights"
  teardown(function() local _ <close> = folder end)

  local ELEMENTS = { "f/data/0", string.pack("<ff", 1.5, 2.5) }

  local function file(code, ...)
    return archives.zip({ { "f/data.pkl", "\x80\2" .. code .. "." }, ... })
  end

  local function refuses(code, ...) refusals.check(path, file(code, ELEMENTS), ...) end

  local function storage(class, key, count)
    return pickled({ "storage", { code = "ctorch\n" .. class .. "\n" }, key, "cuda:0", count }) .. "Q"
  end

  local function tensor(offset, sizes, strides)
    local args = { { code = storage("FloatStorage", "0", 2) }, offset, sizes, strides, { code = "\x89}" } }
    return "ctorch._utils\n_rebuild_tensor_v2\n" .. pickled(args) .. "R"
  end

  it("may come from a GPU, from a big-endian machine, or without checksums", function()
    files.write(path,
      file(tensor(1, {}, {}), { "f/data/0", string.pack(">ff", 1.5, 2.5), crc = 0 }, { "f/byteorder", "big" }))
    assert.equal(2.5, tide.load(path):item())
  end)

  it("is refused by the name of a class or function that is not for tensors, which never runs", function()
    checks.fails(function() tide.load("spec/io/samples/object.pt") end, "object.pt", "argparse.Namespace")
    refuses("cos\nmkdir\n" .. pickled({ folder.path .. "/made" }) .. "R", "os.mkdir")
    refuses(pickled("builtins") .. pickled("print") .. "\x93)R", "builtins.print")
    refuses("ctorch.nn.modules.linear\nLinear\n)\x81", "torch.nn.modules.linear.Linear", "state_dict()")
    refuses("ctorch\nTensor\n)R", "torch.Tensor is called")
    refuses("(ios\nmkdir\n", "instruction 0x69")
    assert.equal("weights", files.list(folder.path))
  end)

  it("cannot reach outside a storage", function()
    refuses(tensor(1, { 2 }, { 1 }), "needs 12 bytes, but the storage has 8")
    refuses(tensor(-1, { 1 }, { 1 }), "negative")
    refuses(tensor(1, { 2 }, { -1 }), "negative")
    refuses(tensor(0, { 5 }, { 1 << 62 }), "overflows")
    refuses(tensor(0, { 2 }, {}), "1 sizes but 0 strides")
    refuses(storage("FloatStorage", "0", 1 << 40), "cut off")
    refuses(storage("FloatStorage", "0", 1), "has 8 bytes, but should have 4")
    refuses(storage("FloatStorage", "1", 2), 'lacks the storage "1"')
    refuses(storage("BoolStorage", "0", 8), "a bool is 0 or 1")
    refuses(storage("FloatStorage", "0", 2) .. storage("BoolStorage", "0", 8), "two dtypes")
  end)

  it("cannot unfold without bound", function()
    refuses("]q\0" .. ("h\0\x86q\0"):rep(60), "more than 10000000 values")
    refuses(pickled(("x"):rep(1000)) .. "q\0" .. ("h\0\x86q\0"):rep(20), "100000000 bytes")
    refuses("]q\0h\0a", "contain themselves")
    refuses("]" .. ("\x85"):rep(1e5), "limit of 64")
    refuses("Nr\255\255\255\255", "out of all proportion")
  end)

  it("is refused where its pickle makes no sense", function()
    refuses("", "lacks an operand")
    refuses("h\0", "the memo has nothing")
    refuses("X\255\255\255\255", "cut off")
    refuses("}(Nu", "a key has no value")
    refuses("}NNs", "neither a string nor an integer")
    refuses("NNa", "wrong kind")
    refuses("\x8a\9" .. ("\1"):rep(9), "does not fit in int64")
    refusals.check(path, "\x80\2\x8a\10\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.", "before 1.6")
  end)

  it("takes no more memory than its storages", function()
    local storages = file(storage("ByteStorage", "0", 1 << 20), { "f/data/0", ("\0"):rep(1 << 20), crc = 0 })
    files.write(path, storages)
    tide.reset_peak_memory_stats()
    local before = tide.memory_stats().allocated
    assert.equal(1 << 20, #tide.load(path))
    assert.is_true(tide.memory_stats().peak - before <= 1 << 20)
  end)

  it("gives a value or names the file, whichever bytes are changed", function()
    refusals.survives_damage(path, files.read("spec/io/samples/checkpoint.pt"))
  end)

  it("gives NumPy's scalars as numbers", function()
    assert.same({ 0.75, -1.5, 2, -3, 200, true }, tide.load("spec/io/samples/numpy_scalars.pt"))
  end)
end)
