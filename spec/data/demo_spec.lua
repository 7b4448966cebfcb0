local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")

describe("the Fashion-MNIST example", function()
  local folder
  setup(function() folder = checks.temporary_folder() end)
  teardown(function() local _ <close> = folder end)

  -- Black images are class 0 and white ones class 1, but the first `wrong` are labelled as class 9.
  local function pack(split, count, wrong)
    local images, labels = {}, {}
    for i = 1, count do
      images[i], labels[i] = string.char(i % 2 * 255):rep(28 * 28), string.char(i <= wrong and 9 or i % 2)
    end
    local path = folder.path .. "/" .. split
    files.write(path .. "-images-idx3-ubyte", string.pack(">I4I4I4I4", 0x803, count, 28, 28) .. table.concat(images))
    files.write(path .. "-labels-idx1-ubyte", string.pack(">I4I4", 0x801, count) .. table.concat(labels))
    files.shell("%s records pack '%s'-images-* '%s' --labels '%s'-labels-* 2>&1", arg[-1], path, path, path)
  end

  it("learns, saves its weights and scores each test image once", function()
    pack("train", 32, 0)
    pack("test", 10, 3)
    assert.matches("\ntest accuracy 0.7000$",
      files.shell("%s examples/fashion_mnist/train.lua '%s' --epochs 100 --max-steps 20 2>&1", arg[-1], folder.path))
    assert.same({ 32, 1, 3, 3 }, { table.unpack(tide.load(folder.path .. "/cnn.safetensors")["0.0.weight"].shape) })
  end)
end)
