local checks = require("spec.support.checks")
local images = require("spec.support.images")
local tide = require("tide")

local nn = tide.nn

local function copies(bytes, count)
  local list = {}
  for i = 1, count do
    list[i] = bytes
  end
  return list
end

local function batch_of(folder, list)
  return nn.OFRecordReader(images.records(folder, list), { batch_size = #list })()
end

local function random_crop(options)
  options.color_space = "RGB"
  return nn.OFRecordImageDecoderRandomCrop("encoded", options)
end

-- The top, left, height and width of each crop of a ruler.
local function windows(crops)
  local list = {}
  for i, crop in ipairs(crops) do
    list[i] = { crop[{ 1, 1, 1 }]:item(), crop[{ 1, 1, 2 }]:item(), crop:size(1), crop:size(2) }
  end
  return list
end

describe("nn.OFRecordImageDecoder", function()
  it("names the file, the record and the offset of the first damaged image", function()
    local folder <close> = checks.temporary_folder()
    local png = images.sample("alpha.png")
    local batch = batch_of(folder, { png, png:sub(1, 50), "not an image" })
    local part <close> = assert(io.open(folder.path .. "/records/part-0", "rb"))
    local offset = 8 + string.unpack("<i8", part:read(8))
    checks.fails(function() nn.OFRecordImageDecoder("encoded")(batch) end, "part-0", "record 2", tostring(offset),
      "cut short")
    checks.fails(function() nn.OFRecordImageDecoder("label")(batch) end, "not one string")
    checks.fails(function() nn.OFRecordImageDecoder("encoded")(tide.ones(1)) end, "OFRecordReader")
  end)
end)

describe("nn.OFRecordImageDecoderRandomCrop", function()
  checks.with_settings_restored()

  it("keeps to the ranges of area and shape, and uses them", function()
    local folder <close> = checks.temporary_folder()
    local batch = batch_of(folder, copies(images.encode(folder, images.ruler(60, 80), "png"), 100))
    local areas, tops = {}, {}
    for i, window in ipairs(windows(random_crop({ random_seed = 1, random_area = { 0.1, 0.5 } })(batch))) do
      local top, _, height, width = table.unpack(window)
      assert.is_true(width / height >= 0.75 and width / height <= 4 / 3)
      areas[i], tops[i] = height * width / (60 * 80), top / (60 - height)
    end
    assert.near(0.1, tide.tensor(areas):min():item(), 0.03)
    assert.near(0.5, tide.tensor(areas):max():item(), 0.03)
    assert.near(0.5, tide.tensor(tops):mean():item(), 0.1)
  end)

  it("settles for the largest window of an allowed shape", function()
    local folder <close> = checks.temporary_folder()
    local batch = batch_of(folder, {
      images.encode(folder, images.ruler(3, 200), "png"), images.encode(folder, images.ruler(1, 1), "png"),
    })
    local found = windows(random_crop({ random_aspect_ratio = { 0.5, 2 } })(batch))
    assert.same({ 3, 6, 1, 1 }, { found[1][3], found[1][4], found[2][3], found[2][4] })
  end)

  it("gives a JPEG's crop exactly as the whole image has it, in any orientation", function()
    local folder <close> = checks.temporary_folder()
    local noise = images.encode(folder, tide.rand(3, 40, 56), "jpg")
    local list = {}
    for i = 1, 48 do
      list[i] = images.with_orientation(i <= 32 and noise or images.sample("progressive.jpg"), i % 8 + 1)
    end
    local batch, options = batch_of(folder, list), { random_seed = 2, random_area = { 0.001, 0.6 } }
    local crops, wholes, rulers = random_crop(options)(batch), nn.OFRecordImageDecoder("encoded", "RGB")(batch), {}
    for i, whole in ipairs(wholes) do
      rulers[i] = images.encode(folder, images.ruler(whole:size(1), whole:size(2)), "png")
    end
    for i, window in ipairs(windows(random_crop(options)(batch_of(folder, rulers)))) do
      local top, left, height, width = table.unpack(window)
      assert.is_true(tide.equal(wholes[i][{ { top + 1, top + height }, { left + 1, left + width } }], crops[i]), i)
    end
  end)

  it("depends on its seed and position alone, and resumes from its state dict", function()
    local folder <close> = checks.temporary_folder()
    local batch = batch_of(folder, copies(images.encode(folder, images.ruler(60, 80), "png"), 8))
    tide.set_num_threads(4)
    local decoder, resumed = random_crop({ random_seed = 3 }), random_crop({})
    local first = windows(decoder(batch))
    resumed:load_state_dict(decoder:state_dict())
    local second = windows(decoder(batch))
    tide.set_num_threads(1)
    assert.same(first, windows(random_crop({ random_seed = 3 })(batch)))
    assert.same(second, windows(resumed(batch)))
    assert.are_not.same(first, second)
  end)

  it("refuses ranges that no crop has", function()
    checks.fails(function() random_crop({ random_area = { 0.5, 2 } }) end, "random_area is {0.5, 2}")
    checks.fails(function() random_crop({ random_aspect_ratio = { 0 / 0, 1 } }) end, "random_aspect_ratio")
    checks.fails(function() random_crop({ random_area = { 0.5 } }) end, "{least, greatest}")
    checks.fails(function() random_crop({ num_attempts = math.maxinteger }) end, "num_attempts")
  end)
end)

describe("nn.CoinFlip", function()
  it("gives 1 with its probability", function()
    local flips = nn.CoinFlip(4000, 1, 0.25)()
    assert.equal("int8", flips.dtype)
    assert.near(0.25, flips:float():mean():item(), 0.025)
    assert.same({ { 0, 0 }, { 1, 1 } }, { nn.CoinFlip(2, 1, 0)():tolist(), nn.CoinFlip(2, 1, 1)():tolist() })
  end)

  it("gives one series whatever the batches, and resumes it", function()
    local whole, half, resumed = nn.CoinFlip(64, 5)(), nn.CoinFlip(32, 5), nn.CoinFlip(32)
    assert.same(whole[{ { 1, 32 } }]:tolist(), half():tolist())
    resumed:load_state_dict(half:state_dict())
    assert.same(whole[{ { 33, 64 } }]:tolist(), resumed():tolist())
  end)

  it("takes a seed of its own from tide's generator", function()
    tide.manual_seed(1)
    local first, second = nn.CoinFlip(64)():tolist(), nn.CoinFlip(64)():tolist()
    tide.manual_seed(1)
    assert.same(first, nn.CoinFlip(64)():tolist())
    assert.are_not.same(first, second)
  end)
end)

describe("nn.CropMirrorNormalize", function()
  it("crops, mirrors and normalises each channel", function()
    local options = { crop_h = 1, crop_w = 3, crop_pos_x = 1, mean = { 1, 2, 3 }, std = { 1, 0.5, 3 } }
    local batch, mirror = tide.tensor_buffer({ images.ruler(4, 5), images.ruler(7, 3) }), tide.tensor({ 0, 1 })
    local expected = {
      { { { 0, 0, 0 } }, { { 0, 2, 4 } }, { { -1, -1, -1 } } },
      { { { 2, 2, 2 } }, { { 0, -2, -4 } }, { { -1, -1, -1 } } },
    }
    checks.near(expected, nn.CropMirrorNormalize(options)(batch, mirror))
    options.output_layout = "NHWC"
    checks.near(expected, nn.CropMirrorNormalize(options)(batch, mirror):permute(1, 4, 2, 3))
  end)

  it("mirrors rows that are wider than any vector", function()
    local out = nn.CropMirrorNormalize()(images.ruler(2, 201):unsqueeze(1), tide.tensor({ true }))
    checks.near(tide.arange(200, -1, -1), out[{ 1, 2, 2 }])
  end)

  it("clamps the crop of a tensor, but not of a buffer", function()
    local module = nn.CropMirrorNormalize({ crop_h = 9, crop_w = 2 })
    assert.same({ 1, 3, 4, 2 }, { table.unpack(module(images.ruler(4, 5):unsqueeze(1)).shape) })
    local buffer = tide.tensor_buffer({ images.ruler(4, 5) })
    checks.fails(function() module(buffer) end, "image 1", "u8[4, 5, 3]", "crop_h = 9")
    checks.fails(function() nn.CropMirrorNormalize()(buffer) end, "crop_h and crop_w")
  end)

  it("refuses what does not match the channels or the batch", function()
    checks.fails(function() nn.CropMirrorNormalize({ mean = { 1, 2 } }) end, "mean is {1, 2}")
    checks.fails(function() nn.CropMirrorNormalize({ std = 0 }) end, "std", "not 0")
    checks.fails(function() nn.CropMirrorNormalize("GRAY")(tide.ones(1, 2, 2, 3)) end, "(H, W, 1)")
    checks.fails(function() nn.CropMirrorNormalize()(tide.ones(1, 2, 2, 3), nn.CoinFlip(2)()) end, "mirror", "i8[2]")
  end)
end)

describe("nn.image", function()
  local square = images.grey({ { 1, 2 }, { 3, 4 } })

  it("flips each image by its code", function()
    local batch = tide.tensor_buffer({ square, square, square, square })
    local flipped = nn.image.flip()(batch, tide.tensor({ 0, 1, 2, 3 }, { dtype = "int8" }))
    for i, expected in ipairs({ { 1, 2, 3, 4 }, { 2, 1, 4, 3 }, { 3, 4, 1, 2 }, { 4, 3, 2, 1 } }) do
      assert.same(expected, flipped[i]:flatten():tolist())
    end
    checks.fails(function() nn.image.flip()(batch, tide.tensor({ 0, 1, 2, 4 })) end, "image 4 is 4")
  end)

  it("normalises, taking std first", function()
    local batch = tide.tensor_buffer({ square:float() })
    checks.near({ 0, 0.5, 1, 1.5 }, nn.image.normalize({ 2 }, { 1 })(batch)[1]:flatten())
    checks.fails(function() nn.image.normalize({ 1, 1, 1 }, { 0, 0, 0 })(batch) end, "(H, W, 3)")
  end)

  it("aligns images at the top left of zeros", function()
    local batch = tide.tensor_buffer({ square, images.grey({ { 5, 6, 7 } }) })
    local aligned = nn.image.batch_align({ 2, 4, 1 }, "float32", 2)(batch)
    assert.same({ { { 1, 2, 0, 0 }, { 3, 4, 0, 0 } }, { { 5, 6, 7, 0 }, { 0, 0, 0, 0 } } }, aligned:squeeze():tolist())
    checks.fails(function() nn.image.batch_align({ 2, 3, 1 }, "uint8", 2)(batch) end, "image 2", "multiple of 2")
    checks.fails(function() nn.image.batch_align({ 2, 4, 1 }, "uint8", 0) end, "power of two")
  end)
end)

describe("a Sequential of image modules", function()
  it("runs, prints and takes hooks", function()
    local folder <close> = checks.temporary_folder()
    local pipeline = nn.Sequential({
      nn.OFRecordImageDecoder("encoded", "RGB"), nn.image.Resize({ 1, 1 }), nn.CropMirrorNormalize({ std = 5 }),
    })
    local batch = batch_of(folder, copies(images.sample("alpha.png"), 2))
    checks.near({ { 11, 13, 15 }, { 11, 13, 15 } }, pipeline(batch):squeeze())
    local seen
    pipeline[1]:register_forward_hook(function(_, _, output) seen = output end)
    pipeline(batch)
    assert.equal("tensor_buffer of 2: u8[2, 2, 3], u8[2, 2, 3]", tostring(seen))
    assert.matches("Resize((1, 1), interpolation_type=auto)", tostring(pipeline), 1, true)
  end)
end)
