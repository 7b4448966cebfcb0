local checks = require("spec.support.checks")
local tide = require("tide")

local F, UNet3d = tide.nn.functional, tide.models.UNet3d

describe("UNet3d", function()
  it("scores every voxel for every class, at any depth", function()
    for _, widths in ipairs({ { 2 }, { 2, 3, 4 } }) do
      local logits = UNet3d(2, 3, { widths = widths })(tide.randn(2, 2, 4, 8, 12))
      assert.equal("[2, 3, 4, 8, 12]", tostring(logits.shape))
    end
  end)

  it("learns to mark single voxels", function()
    tide.manual_seed(1)
    local model, x = UNet3d(1, 2, { widths = { 8, 4 } }), tide.randint(0, 2, { 2, 1, 4, 4, 4 })
    local volumes, labels = x:float(), x:squeeze(2) + 1
    local optimizer = tide.optim.Adam(model:parameters(), { lr = 0.03 })
    for _ = 1, 60 do
      optimizer:zero_grad()
      F.cross_entropy(model(volumes), labels):backward()
      optimizer:step()
    end
    assert.is_true(tide.equal(labels, model(volumes):argmax(2)))
  end)

  it("says what does not fit", function()
    checks.fails(function() UNet3d(1, 0) end, "num_classes is 0")
    checks.fails(function() UNet3d(1, 2, { widths = { 4, 0.5 } }) end, "widths must be")
    checks.fails(function() UNet3d(1, 2, { widths = {} }) end, "widths must be")
    local model = UNet3d(1, 2, { widths = { 2, 2, 2 } })
    checks.fails(function() model(tide.ones(1, 1, 4, 6, 4)) end, "f32[1, 1, 4, 6, 4]", "multiples of 4")
  end)
end)
