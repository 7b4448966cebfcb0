local checks = require("spec.support.checks")
local files = require("spec.support.files")
local lfs = require("lfs")
local tide = require("tide")

describe("tide records", function()
  local dir
  checks.with_folder_for_each(function(path) dir = path end)

  -- In `words`, @ stands for the folder. So it does in the output.
  local function run(words, status, ...)
    local process = assert(io.popen(("%s records %s 2>&1"):format(arg[-1], words:gsub("@", dir))))
    local output = process:read("a"):gsub(dir:gsub("%p", "%%%0"), "@")
    assert.equal(status, select(3, process:close()), output)
    for _, text in ipairs({ ... }) do
      assert.matches(text, output, 1, true)
    end
    assert.is_nil(output:find("traceback"), output)
  end

  local function photos()
    lfs.mkdir(dir .. "/photos")
    for label, class in ipairs({ "cat", "dog" }) do
      lfs.mkdir(dir .. "/photos/" .. class)
      for i = 1, 3 do
        tide.image.save(tide.full({ 4, 4 + i, 3 }, 100 * label, { dtype = "uint8" }),
          ("%s/photos/%s/%d.png"):format(dir, class, i))
      end
    end
  end

  it("packs an image folder, shows it and checks it", function()
    photos()
    run("pack @/photos @/out --parts 2", 0, "6/6", "@/out: 6 records in 2 parts")
    local labels = {}
    for i, sample in ipairs(tide.data.RecordDataset(dir .. "/out", { image = { dtype = "uint8" } })) do
      labels[i] = sample[2]:item()
      assert.equal(100 * labels[i], sample[1][{ 1, 1, 1 }]:item())
    end
    assert.are_not.same({ 1, 1, 2, 1, 2, 2 }, labels)
    run("show @/out --sheet @/sheet.png", 0, "label          int64    [1]", "2      dog         3", "6 images")
    assert.same({ 116, 6 * 114 + 2, 3 }, { table.unpack(tide.image.load(dir .. "/sheet.png").shape) })
    run("check @/out", 0, "6 records in 2 parts, none damaged")
  end)

  it("leaves the output alone unless it is told to replace it and all goes well", function()
    photos()
    run("pack @/photos @/out", 0)
    local before = files.read(dir .. "/out/part-0")
    files.write(dir .. "/photos/dog/2.png", "junk")
    run("pack @/photos @/out", 1, "--force")
    run("pack @/photos @/photos/out/", 1, "would become one of the classes")
    run("pack @/photos @/out --force", 1, "@/photos/dog/2.png", "--skip-damaged")
    assert.same({ "part-0", before }, { files.list(dir .. "/out"), files.read(dir .. "/out/part-0") })
    run("pack @/photos @/out --force --skip-damaged", 0, "skipped @/photos/dog/2.png", "5 records in 1 part, 1 skipped")
  end)

  it("lists every damaged record", function()
    photos()
    do
      local writer <close> = tide.data.RecordWriter(dir)
      for _, image in ipairs({ files.read(dir .. "/photos/cat/1.png"), "junk", "\xFF\xD8\xFF", "cut" }) do
        writer:write({ image = image })
      end
    end
    files.write(dir .. "/part-0", files.read(dir .. "/part-0"):sub(1, -2))
    run("check @", 1, "@/part-0: record 2 at byte", "record 3 at byte", "record 4 at byte", "has 3 damaged records")
  end)

  it("packs IDX files, gzipped or not, with labels from 1", function()
    local images = string.pack(">I4I4I4I4", 0x803, 2, 1, 2) .. "\1\2\3\255"
    files.shell("gzip '%s'", files.write(dir .. "/images", images))
    files.write(dir .. "/labels", string.pack(">I4I4BB", 0x801, 2, 0, 9))
    files.write(dir .. "/floats", string.pack(">I4I4I4ff", 0xD02, 1, 2, 0.5, -3))
    run("pack @/images.gz @/out --labels @/labels", 0)
    local x, y = tide.data.DataLoader(tide.data.RecordDataset(dir .. "/out"), 2):batches()()
    assert.same({ { { { 1, 2 } }, { { 3, 255 } } }, { 1, 10 } }, { x:tolist(), y:tolist() })
    run("pack @/floats @/out --force", 0)
    assert.same({ 0.5, -3 }, tide.data.RecordDataset(dir .. "/out")[1][1]:tolist())

    run("pack @/floats @/bad --labels @/labels", 1, "has 1 rows, but @/labels has 2")
    files.write(dir .. "/images.gz", files.read(dir .. "/images.gz"):sub(1, -3))
    run("pack @/images.gz @/bad", 1, "cut off")
    files.write(dir .. "/huge", string.pack(">I4I4I4I4", 0x803, 1, 1 << 30, (1 << 32) - 1))
    run("pack @/huge @/bad", 1, "a row must have")
    assert.is_nil(lfs.attributes(dir .. "/bad"))
  end)

  it("packs a table", function()
    files.write(dir .. "/t.CSV", "a;kind;b\n1,5;x;2\n3;w;4\n")
    run("pack @/t.CSV @/out --label kind", 0, "2 records")
    local x, y = tide.data.DataLoader(tide.data.RecordDataset(dir .. "/out"), 2):batches()()
    assert.same({ { { 1.5, 2 }, { 3, 4 } }, { 2, 1 } }, { x:tolist(), y:tolist() })
    run("pack @/t.CSV @/bad", 1, 'tide records pack: @/t.CSV: line 2: column "kind"')
    run("pack @/t.CSV @/bad --labels kind", 1, "--labels is for an IDX file")
  end)

  it("numbers classes and orders columns like another data set", function()
    photos()
    run("pack @/photos @/all", 0)
    files.shell("rm -r '%s/photos/cat'", dir)
    run("pack @/photos @/dogs --like @/all", 0)
    local dogs = tide.data.RecordDataset(dir .. "/dogs")
    assert.same({ { "cat", "dog" }, 2 }, { dogs.classes, dogs[3][2]:item() })
    lfs.mkdir(dir .. "/photos/dogs")
    run("pack @/photos @/bad --like @/all", 1, 'the class "dogs", which @/all lacks')

    files.write(dir .. "/train.csv", "a,b,kind\n1,2,9\n3,4,10\n")
    files.write(dir .. "/test.csv", "kind,B,A\n10,6,5\n")
    run("pack @/train.csv @/train --label kind", 0)
    run("pack @/test.csv @/test --label kind --like @/train", 0)
    local test = tide.data.RecordDataset(dir .. "/test")
    assert.same({ { "a", "b" }, { "9", "10" } }, { test.columns, test.classes })
    assert.same({ { 5, 6 }, 2 }, { test[1][1]:tolist(), test[1][2]:item() })
  end)

  it("gives help, and one message for a mistake", function()
    run("pack --help", 0, "--skip-damaged")
    run("pakc", 1, "Did you mean 'pack'?")
    run("pack @/absent @/out", 1, "no file or folder @/absent")
    run("show @", 1, "@/part-0 is missing")
  end)
end)
