local checks = require("spec.support.checks")
local tide = require("tide")
local nn, swa = tide.nn, tide.optim.swa_utils

-- The average's weight and running mean after it has seen a model whose values are 1, 2 and then 6.
local function average(options)
  local model = nn.BatchNorm1d(1)
  local averaged = swa.AveragedModel(model, options)
  for _, value in ipairs({ 1, 2, 6 }) do
    nn.init.constant_(model.weight, value)
    nn.init.constant_(model.running_mean, value)
    averaged:update_parameters(model)
  end
  assert.same({ 3, 6 }, { averaged.n_averaged:item(), model.weight:item() })
  return { averaged.module.weight:item(), averaged.module.running_mean:item() }
end

describe("AveragedModel", function()
  it("weighs all updates equally, and copies buffers unless told to average them", function()
    checks.near({ 3, 6 }, average())
    checks.near({ 3, 3 }, average({ use_buffers = true }))
    checks.near({ 3, 3 }, average({ avg_fn = swa.get_swa_avg_fn(), use_buffers = true }))
  end)

  it("starts again when its count is set back", function()
    local model = nn.Linear(1, 1)
    local averaged = swa.AveragedModel(model)
    averaged:update_parameters(model)
    averaged.n_averaged:zero_()
    nn.init.constant_(model.weight, 5)
    averaged:update_parameters(model)
    assert.same({ 1, 5 }, { averaged.n_averaged:item(), averaged.module.weight:item() })
  end)

  it("keeps an exponential average that starts from the first update", function()
    checks.near({ 1.59, 6 }, average({ multi_avg_fn = swa.get_ema_multi_avg_fn(0.9) }))
    checks.near({ 1.59, 6 }, average({ avg_fn = swa.get_ema_avg_fn({ decay = 0.9 }) }))
    checks.fails(function() swa.get_ema_multi_avg_fn(1.5) end, "decay is 1.5")
  end)

  it("is called and saved like any module", function()
    local model, x = nn.Linear(2, 1), tide.ones(2)
    local averaged = swa.AveragedModel(model)
    checks.near(model(x), averaged(x))
    local state = averaged:state_dict()
    assert.is_true(tide.is_tensor(state.n_averaged) and tide.is_tensor(state["module.weight"]))
  end)

  it("refuses another architecture, and changes nothing", function()
    local averaged = swa.AveragedModel(nn.Sequential({ nn.PReLU(), nn.Linear(2, 3) }))
    local other = nn.Sequential({ nn.PReLU(1, 9), nn.Linear(1, 3) })
    checks.fails(function() averaged:update_parameters(other) end, "item 2", "f32[3, 1]", "f32[3, 2]")
    assert.same({ 0.25, 0 }, { averaged.module[1].weight:item(), averaged.n_averaged:item() })
  end)
end)

describe("update_bn", function()
  local data = tide.tensor({ { 1.0 }, { 3 }, { 4 }, { 8 } })

  it("averages the statistics of a loader's batches, or of a list's", function()
    local loader = tide.data.DataLoader(tide.data.TensorDataset(data, data), { batch_size = 2 })
    for _, batches in ipairs({ loader, data:split(2), { { data[{ { 1, 2 } }] }, { data[{ { 3, 4 } }] } } }) do
      local norm = nn.BatchNorm1d(1)
      norm(data * 100)
      swa.update_bn(batches, norm:eval())
      checks.near({ 4, 5 }, { norm.running_mean:item(), norm.running_var:item() })
      assert.same({ false, 0.1 }, { norm.training, norm.momentum })
    end
  end)

  it("puts the mode and the momentum back after an error", function()
    local norm = nn.BatchNorm1d(2):eval()
    checks.fails(function() swa.update_bn({ data }, norm) end, "cannot normalise")
    assert.same({ false, 0.1 }, { norm.training, norm.momentum })
  end)
end)

describe("SWALR", function()
  it("goes from the current rate to swa_lr, and stays", function()
    local optimizer, rates = tide.optim.SGD({ tide.zeros(1) }, 1), {}
    local scheduler = swa.SWALR(optimizer, 0.2, 4, "linear")
    for i = 1, 6 do
      rates[i] = optimizer.param_groups[1].lr
      scheduler:step()
    end
    checks.near({ 1, 0.8, 0.6, 0.4, 0.2, 0.2 }, rates)
  end)
end)
