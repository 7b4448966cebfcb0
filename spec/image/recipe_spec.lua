local checks = require("spec.support.checks")
local files = require("spec.support.files")
local images = require("spec.support.images")
local tide = require("tide")

local nn = tide.nn

-- The first batch that a data set makes of `count` copies of an image.
local function cook(image, recipe, count)
  local folder <close> = checks.temporary_folder()
  local png, list = images.encode(folder, image, "png"), {}
  for i = 1, count or 1 do
    list[i] = png
  end
  local dataset = tide.data.RecordDataset(images.records(folder, list), { image = recipe })
  return (tide.data.DataLoader(dataset, { batch_size = #list, seed = 1 }):batches()())
end

describe("an image recipe", function()
  it("gives RGB planes in [0, 1] by default, as torchvision's ToTensor does", function()
    local pixels = tide.tensor({ { { 0, 51, 255 }, { 102, 153, 204 } } }, { dtype = "uint8" })
    checks.near({ { { 0, 0.4 } }, { { 0.2, 0.6 } }, { { 1, 0.8 } } }, cook(pixels, {})[1])
    checks.near({ { { -1, 0 } }, { { 0, 2 } }, { { 2, 1.6 } } },
      cook(pixels, { mean = { 0.4, 0.2, 0 }, std = { 0.4, 0.2, 0.5 } })[1])
    assert.same(pixels:tolist(), cook(pixels, { dtype = "uint8", output_layout = "NHWC" })[1]:tolist())
  end)

  it("resizes to {width, height}, with antialiasing unless told not to", function()
    local row, recipe = images.grey({ { 0, 0, 0, 70 } }), { size = { 2, 1 }, dtype = "uint8", color_space = "GRAY" }
    assert.same({ { { { 0, 30 } } } }, cook(row, recipe):tolist())
    recipe.antialias = false
    assert.same({ { { { 0, 35 } } } }, cook(row, recipe):tolist())
  end)

  it("crops the centre", function()
    local crop = cook(images.ruler(8, 20), { size = 4, crop = "center", crop_fraction = 0.5, dtype = "uint8" })[1]
    assert.same({ { 2, 3, 4, 5 }, { 8, 9, 10, 11 } }, { crop[{ 1, {}, 1 }]:tolist(), crop[{ 2, 1 }]:tolist() })
  end)

  it("mirrors about half of the images, in either layout", function()
    local planes = cook(images.ruler(2, 5), { mirror = true, dtype = "uint8" }, 200)
    assert.near(0.5, planes[{ {}, 2, 1, 1 }]:eq(4):float():mean():item(), 0.1)
    local mirrored = cook(images.ruler(2, 5), { mirror = 1, dtype = "uint8", output_layout = "NHWC" })
    assert.same(images.ruler(2, 5):flip({ 2 }):tolist(), mirrored[1]:tolist())
  end)

  it("draws another crop for each sample", function()
    local crops = cook(images.ruler(60, 80), { size = 2, crop = "random", dtype = "uint8" }, 16)
    local seen = {}
    for _, crop in ipairs(crops) do
      assert.is_nil(seen[crop:tobytes()])
      seen[crop:tobytes()] = true
    end
  end)

  it("decodes as the other decoders do", function()
    local folder <close> = checks.temporary_folder()
    local list = {}
    for name in files.list("spec/image/files"):gmatch("%S+") do
      list[#list + 1] = images.sample(name)
    end
    local path = images.records(folder, list)
    local dataset = tide.data.RecordDataset(path, { image = { dtype = "uint8", output_layout = "NHWC" } })
    local decoded = nn.OFRecordImageDecoder("encoded", "RGB")(nn.OFRecordReader(path, { batch_size = #list })())
    for i = 1, #list do
      assert.is_true(tide.equal(decoded[i], dataset[i][1]), i)
    end
  end)

  it("refuses options that would be silently wrong", function()
    local ruler = images.ruler(2, 2)
    checks.fails(function() cook(ruler, { mean = { 123.68, 116.779, 103.939 } }) end, "mean", "divided by 255")
    checks.fails(function() cook(ruler, { mean = 0.5, dtype = "uint8" }) end, 'mean needs dtype = "float32"')
    checks.fails(function() cook(ruler, { size = 2, random_area = { 0.5, 1 } }) end, 'needs crop = "random"')
    checks.fails(function() cook(ruler, { crop = "random" }) end, "needs a size")
    checks.fails(function() cook(ruler, { size = 2, crop = "center", crop_fraction = 1.5 }) end, "1.5")
    checks.fails(function() cook(ruler, { mirror = 2 }) end, "[0, 1]")
    checks.fails(function() cook(ruler, { miror = true }) end, "mirror")
  end)
end)

describe('a reader with on_error = "skip"', function()
  it("leaves damaged images out, so that the labels stay with theirs", function()
    local folder <close> = checks.temporary_folder()
    local function flat(level) return images.encode(folder, images.grey({ { level } }), "png") end
    local path = images.records(folder, { flat(1), flat(2):sub(1, 50), flat(3), "<html>", flat(5) })
    local reader = nn.OFRecordReader(path, { batch_size = 3, on_error = "skip", check_image = "encoded" })
    local batch = reader()
    local labels = nn.OFRecordRawDecoder("label", {}, "int64")(batch)
    local pixels = nn.image.Resize({ 1, 1 }, { channels = 1 })(nn.OFRecordImageDecoder("encoded", "GRAY")(batch))
    assert.same({ { 1, 3, 5 }, { 1, 3, 5 }, 2 }, { labels:tolist(), pixels:flatten():tolist(), reader:count_skipped() })
  end)
end)
