local checks = require("spec.support.checks")
local files = require("spec.support.files")
local images = require("spec.support.images")
local tide = require("tide")

local nn, sample = tide.nn, images.sample

-- Each takes a file's bytes and options, and gives the image.
local DECODERS = {
  ["tide.image.load"] = function(bytes, options)
    local folder <close> = checks.temporary_folder()
    return tide.image.load(files.write(folder.path .. "/a.JPEG", bytes), options)
  end,
  ["nn.image.decode"] = function(bytes, options)
    return nn.image.decode(options)(tide.tensor_buffer({ tide.frombuffer(bytes, { dtype = "uint8" }) }))[1]
  end,
  ["nn.OFRecordImageDecoder"] = function(bytes, options)
    local folder <close> = checks.temporary_folder()
    return nn.OFRecordImageDecoder("encoded", options)(nn.OFRecordReader(images.records(folder, { bytes }))())[1]
  end,
}

local RGB, GRAY = { color_space = "RGB" }, { color_space = "GRAY" }
local COLOURS = { { { 10, 20, 30 }, { 40, 50, 60 } }, { { 70, 80, 90 }, { 100, 110, 120 } } }
local STORED = { { 0, 60, 120, 180 }, { 30, 90, 150, 210 } }

for name, decode in pairs(DECODERS) do
  describe(name, function()
    it("goes by the content, drops alpha and looks palettes up", function()
      for _, file in ipairs({ "alpha.png", "alpha.webp", "palette.png" }) do
        assert.same(COLOURS, decode(sample(file), RGB):tolist(), file)
      end
    end)

    it("gives BGR and grey", function()
      assert.same({ 30, 20, 10 }, decode(sample("alpha.png"), { color_space = "BGR" })[{ 1, 1 }]:tolist())
      assert.same({ { { 18 }, { 48 } }, { { 78 }, { 108 } } }, decode(sample("alpha.webp"), GRAY):tolist())
    end)

    it("converts CMYK and grey JPEGs", function()
      checks.near({ 0, 255, 255 }, decode(sample("cyan_cmyk.jpg"), RGB)[{ 2, 4 }], 2)
      checks.near({ 179 }, decode(sample("cyan_cmyk.jpg"), GRAY)[{ 2, 4 }], 2)
      assert.same({ 128, 128, 128 }, decode(sample("grey.jpg"), RGB)[{ 2, 4 }]:tolist())
    end)

    it("scales 16 bits to 8", function()
      assert.same({ 0, 1, 128, 255 }, decode(sample("deep.png"), GRAY):flatten():tolist())
    end)

    it("puts the left edge of orientation 6 on top, unless told not to", function()
      for _, file in ipairs({ "turned.jpg", "turned.png", "turned.webp" }) do
        checks.near({ { 30, 0 }, { 90, 60 }, { 150, 120 }, { 210, 180 } }, decode(sample(file), GRAY):squeeze(), 1)
        checks.near(STORED, decode(sample(file), { color_space = "GRAY", exif_orientation = false }):squeeze(), 1)
      end
    end)

    it("refuses a file that is cut short", function()
      for _, file in ipairs({ "progressive.jpg", "turned.jpg", "alpha.png", "alpha.webp" }) do
        checks.fails(function() decode(sample(file):sub(1, -3), RGB) end, "cut short")
      end
    end)
  end)
end

describe("decoding", function()
  local load, decode = DECODERS["tide.image.load"], DECODERS["nn.image.decode"]

  it("knows all eight orientations, and leaves others alone", function()
    local folder <close> = checks.temporary_folder()
    tide.image.save(images.grey({ { 0, 60, 120 }, { 30, 90, 150 } }), folder.path .. "/a.jpg", { quality = 100 })
    for orientation, upright in ipairs({ -- from Pillow's exif_transpose
      { { 0, 60, 120 }, { 30, 90, 150 } }, { { 120, 60, 0 }, { 150, 90, 30 } },
      { { 150, 90, 30 }, { 120, 60, 0 } }, { { 30, 90, 150 }, { 0, 60, 120 } },
      { { 0, 30 }, { 60, 90 }, { 120, 150 } }, { { 30, 0 }, { 90, 60 }, { 150, 120 } },
      { { 150, 120 }, { 90, 60 }, { 30, 0 } }, { { 120, 150 }, { 60, 90 }, { 0, 30 } },
      { { 0, 60, 120 }, { 30, 90, 150 } },
    }) do
      local jpeg = images.with_orientation(files.read(folder.path .. "/a.jpg"), orientation)
      checks.near(upright, decode(jpeg, GRAY):squeeze(), 1)
    end
  end)

  it("defaults to RGB in load and to BGR in the modules, as OneFlow does", function()
    assert.same({ 10, 20, 30 }, load(sample("alpha.png"))[{ 1, 1 }]:tolist())
    assert.same({ 30, 20, 10 }, decode(sample("alpha.png"))[{ 1, 1 }]:tolist())
  end)

  it("keeps 16-bit values in float32", function()
    local image = decode(sample("deep.png"), { color_space = "GRAY", dtype = "float32" })
    assert.same({ 0, 257, 32896, 65535 }, image:flatten():tolist())
  end)

  it("gives an animation's first frame", function()
    assert.same(STORED, decode(sample("animated.webp"), GRAY):squeeze():tolist())
  end)

  it("accepts stray bytes in and after a JPEG", function()
    local jpeg = sample("grey.jpg"):gsub("\xFF\xC0", "\0\0\0%0") .. "trailer"
    assert.equal(128, decode(jpeg, GRAY):min():item())
  end)

  it("names the file and says what is wrong", function()
    checks.fails(function() load("") end, "a.JPEG", "empty")
    checks.fails(function() load("<!DOCTYPE html>") end, "a.JPEG", "not a JPEG, PNG or WebP")
    checks.fails(function() load((sample("alpha.png"):gsub("IDAT.", "IDAT\0"))) end, "a.JPEG", "PNG image")
    checks.fails(function() tide.image.load("spec/image/none.png") end, "none.png", "No such file")
    checks.fails(function() load("", { color_space = "HSV" }) end, "HSV", "RGB|BGR|GRAY")
  end)

  it("refuses too many pixels before it allocates them", function()
    local jpeg = sample("grey.jpg"):gsub("(\xFF\xC0...)....", "%1" .. string.pack(">I2I2", 60000, 50000))
    tide.reset_peak_memory_stats()
    checks.fails(function() load(jpeg) end, "50000 by 60000", "268435456")
    assert.is_true(tide.memory_stats().peak - tide.memory_stats().allocated < 1e8)
  end)

  it("refuses a JPEG with endless scans", function()
    local jpeg = sample("progressive.jpg"):gsub("(\xFF\xDA.-)(\xFF\xC4)", function(scan, after)
      return scan:rep(600) .. after
    end, 1)
    checks.fails(function() load(jpeg) end, "more than 500 scans")
  end)

  it("gives an image or an error for damaged files, and prints nothing", function()
    local output, status = checks.run([[
      local files, tide = require("spec.support.files"), require("tide")
      local decode, refused = tide.nn.image.decode(), 0
      math.randomseed(1)
      for name in files.list("spec/image/files"):gmatch("%S+") do
        local bytes = files.read("spec/image/files/" .. name)
        for _ = 1, 60 do
          local file = tide.frombuffer(files.mutate(bytes), { dtype = "uint8" })
          refused = refused + (pcall(decode, tide.tensor_buffer({ file })) and 0 or 1)
        end
      end
      io.write(tostring(refused > 200))]])
    assert.same({ "true", 0 }, { output, status })
  end)

  it("loads the codecs only when it meets a file", function()
    assert.equal("false true", (checks.run([[
      local tide = require("tide")
      local function has_codecs() return tostring(io.open("/proc/self/maps"):read("a"):find("libjpeg") ~= nil) end
      tide.nn.image.Resize({ 1, 1 })(tide.ones(1, 2, 2, 3))
      io.write(has_codecs(), " ")
      tide.image.load("spec/image/files/grey.jpg")
      io.write(has_codecs())]])))
  end)
end)

describe("tide.image.save", function()
  it("writes the format that the name ends in", function()
    local folder <close> = checks.temporary_folder()
    local ruler = images.ruler(9, 17)
    for _, case in ipairs({ { "a.png", "^\x89PNG", 0 }, { "a.JPG", "^\xFF\xD8", 3 }, { "a.webp", "^RIFF", 0 } }) do
      local path, signature, tolerance = folder.path .. "/" .. case[1], case[2], case[3]
      tide.image.save(ruler, path, { quality = 100 })
      assert.matches(signature, files.read(path))
      checks.near(ruler, tide.image.load(path), tolerance)
      tide.image.save(ruler[{ {}, {}, 2 }], path, { quality = 100 })
      checks.near(ruler[{ {}, {}, 2 }], tide.image.load(path, GRAY):squeeze(), tolerance)
    end
    assert.equal("a.JPG a.png a.webp", files.list(folder.path))
  end)

  it("takes floats in [0, 1] with the channels first, as models give them", function()
    local folder <close> = checks.temporary_folder()
    local x = tide.tensor({ { { -1, 0.5 } }, { { 2, 0 / 0 } }, { { 0.1, 1 } } }, { requires_grad = true })
    tide.image.save(x, folder.path .. "/a.png")
    assert.same({ { { 0, 255, 26 }, { 128, 0, 255 } } }, tide.image.load(folder.path .. "/a.png"):tolist())
  end)

  it("writes any view, even of pixels that a compiled function has yet to compute", function()
    local folder <close> = checks.temporary_folder()
    local path, x = folder.path .. "/a.png", tide.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, { dtype = "uint8" })
    tide.compile(function() tide.image.save((x + 1).T, path) end)()
    assert.same({ { 2, 5 }, { 3, 6 }, { 4, 7 } }, tide.image.load(path, GRAY):squeeze():tolist())
    tide.image.save(x[1]:expand(2, 3), path)
    assert.same({ { 1, 2, 3 }, { 1, 2, 3 } }, tide.image.load(path, GRAY):squeeze():tolist())
  end)

  it("leaves the old file when it fails", function()
    local folder <close> = checks.temporary_folder()
    local path = files.write(folder.path .. "/a.webp", "old")
    checks.fails(function() tide.image.save(tide.zeros(1, 20000), path) end, "20000 by 1", "16383")
    checks.fails(function() tide.image.save(tide.zeros(2, 3, 4, 4), path) end, "make_grid")
    checks.fails(function() tide.image.save(tide.zeros(4, 4, 4), path) end, "f32[4, 4, 4]", "1 or 3")
    checks.fails(function() tide.image.save(images.ruler(2, 2):to_sparse(), path) end, "to_dense")
    local global = images.ruler(2, 2):to_global(tide.placement("cpu", { 0 }), tide.sbp.broadcast)
    checks.fails(function() tide.image.save(global:transpose(1, 2), path) end, "to_local")
    checks.fails(function() tide.image.save(tide.zeros(0, 4), path) end, "no pixels")
    checks.fails(function() tide.image.save(tide.tensor({ { 1 } }), path) end, "i64[1, 1]", "uint8")
    checks.fails(function() tide.image.save(tide.zeros(4, 4), path, { quality = 0 }) end, "1 to 100")
    checks.fails(function() tide.image.save(tide.zeros(4, 4), folder.path .. "/a.gif") end, "a.gif", ".png")
    checks.fails(function() tide.image.save(tide.zeros(1, 70000), folder.path .. "/a.jpg") end, "65500")
    assert.same({ "a.webp", "old" }, { files.list(folder.path), files.read(path) })
  end)
end)

describe("tide.image.make_grid", function()
  local batch = tide.tensor({ 1.0, 2, 3, 5, 6, 9 }):view(3, 1, 1, 2)

  it("pads and wraps as torchvision does", function()
    local grid = tide.image.make_grid(batch, { nrow = 2, padding = 1, pad_value = 7 })
    local border = { 7, 7, 7, 7, 7, 7, 7 }
    assert.same({ 3, 5, 7 }, { table.unpack(grid.shape) })
    assert.same({ border, { 7, 1, 2, 7, 3, 5, 7 }, border, { 7, 6, 9, 7, 7, 7, 7 }, border }, grid[3]:tolist())
    assert.same({ { 1, 2 } }, tide.image.make_grid(batch[1])[1]:tolist())
  end)

  it("stretches the values of the whole batch, of each image or of a range", function()
    local function row(options)
      options.normalize, options.padding = true, 0
      return tide.image.make_grid(batch, options)[{ 1, 1 }]
    end
    checks.near({ 0, 0.125, 0.25, 0.5, 0.625, 1 }, row({}))
    checks.near({ 0, 1, 0, 1, 0, 1 }, row({ scale_each = true }))
    checks.near({ 0, 0, 0.25, 0.75, 1, 1 }, row({ value_range = { 2, 6 } }))
  end)

  it("keeps loaded images in their layout", function()
    local grid = tide.image.make_grid({ images.ruler(4, 5), images.ruler(4, 5) })
    assert.same({ "uint8", 8, 16, 3 }, { grid.dtype, table.unpack(grid.shape) })
    assert.same({ 3, 4, 0 }, grid[{ 6, 14 }]:tolist())
  end)
end)
