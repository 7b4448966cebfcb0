local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")

describe("the Fashion-MNIST example", function()
  local folder
  setup(function() folder = checks.temporary_folder() end)
  teardown(function() local _ <close> = folder end)

  local function run(script, options)
    return files.shell("%s examples/fashion_mnist/%s '%s' %s 2>&1", arg[-1], script, folder.path, options)
  end

  -- Black images are class 0 and white ones class 1, but the first `wrong` are labelled as class 9.
  local function write_idx(stem, count, wrong)
    local images, labels = {}, {}
    for i = 1, count do
      images[i], labels[i] = string.char(i % 2 * 255):rep(28 * 28), string.char(i <= wrong and 9 or i % 2)
    end
    local path = folder.path .. "/" .. stem
    files.write(path .. "-images-idx3-ubyte", string.pack(">I4I4I4I4", 0x803, count, 28, 28) .. table.concat(images))
    files.write(path .. "-labels-idx1-ubyte", string.pack(">I4I4", 0x801, count) .. table.concat(labels))
    files.shell("gzip '%s'-*-ubyte", path)
  end

  it("packs, learns, saves its weights and scores each test image once", function()
    write_idx("train", 32, 0)
    write_idx("t10k", 10, 3)
    run("pack.lua", ("--source '%s'"):format(folder.path))
    assert.matches("\ntest accuracy 0.7000$", run("train.lua", "--epochs 100 --max-steps 20"))
    assert.same({ 32, 1, 3, 3 }, { table.unpack(tide.load(folder.path .. "/cnn.safetensors")["0.0.weight"].shape) })
  end)

  it("says what is missing when the images are", function()
    assert.matches("dataset-fashion-mnist", run("pack.lua", "--source absent"), 1, true)
  end)
end)
