local checks = require("spec.support.checks")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

local function loader(x, y, batch_size)
  return tide.data.DataLoader(tide.data.TensorDataset(tide.tensor(x), tide.tensor(y)), batch_size)
end

-- Fits w in y = w x from 0, to x = 1, 2, 3 and y = 2 x. The whole set's gradient is 28 / 3 (w - 2).
local function line_trainer(options, batch_size)
  local model = nn.Linear(1, 1, { bias = false })
  nn.init.zeros_(model.weight)
  options.model, options.loss = model, options.loss or F.mse_loss
  options.optimizer = tide.optim.SGD(model:parameters(), { lr = 0.03 })
  options.loader = loader({ { 1.0 }, { 2 }, { 3 } }, { { 2.0 }, { 4 }, { 6 } }, batch_size or 3)
  return tide.train.Trainer(options), model.weight
end

describe("a Trainer", function()
  it("accumulates unequal batches as one, compiled or not", function()
    for _, compile in ipairs({ false, true }) do
      local trainer, weight = line_trainer({ accumulate = 2, compile = compile }, 2)
      assert.equal("finished", trainer:fit())
      assert.equal(1, trainer.state.step)
      checks.near({ { 0.56 } }, weight)
      checks.near(56 / 3, trainer.state.figures.train_loss)
    end
  end)

  it("clips the gradient", function()
    local trainer, weight = line_trainer({ clip_grad_norm = 2 })
    trainer:fit()
    checks.near({ { 0.06 } }, weight)
  end)

  it("stops when the monitored figure has not improved for `patience` epochs", function()
    -- w is 0.56, 0.9632, 1.2535 and 1.4625, so a slope of 1 is nearest after two epochs.
    local trainer = line_trainer({ epochs = 9, patience = 2, validation = loader({ { 1.0 } }, { { 1.0 } }) })
    assert.equal("stopped", trainer:fit())
    assert.same({ 4, 2 }, { trainer.state.step, trainer.state.best.step })
  end)

  it("calls its hooks in order, and validates where one stops it", function()
    local calls = {}
    local function note(name)
      return function(trainer)
        calls[#calls + 1] = name .. trainer.state.step
        return trainer.state.step == 4 and trainer:stop()
      end
    end
    local hooks = { on_start = note("start"), on_step = note(""), on_epoch = note("epoch"), on_finish = note("end") }
    assert.equal("stopped", line_trainer({ epochs = 3, hooks = hooks }, 1):fit())
    assert.equal("start0 1 2 3 epoch3 4 epoch4 end4", table.concat(calls, " "))
  end)

  it("makes no update from a NaN loss", function()
    local trainer, weight = line_trainer({ loss = function(y) return y:sum() * (0 / 0) end })
    assert.equal("diverged", trainer:fit())
    checks.near({ { 0 } }, weight)
  end)

  it("names a part of the wrong kind", function()
    local trainer = line_trainer({})
    local model, optimizer, data = trainer.model, trainer.optimizer, trainer.options.loader
    local Trainer, schedulers = tide.train.Trainer, tide.optim.lr_scheduler
    checks.fails(function() Trainer({ model = model, optimizer = {}, loader = data }) end, "optimizer must be")
    checks.fails(function() Trainer({ model = model, optimizer = optimizer, loader = data.dataset }) end, "DataLoader")
    checks.fails(function() line_trainer({ validation = data.dataset }) end, "validation must be a DataLoader")
    checks.fails(function() line_trainer({ scheduler = schedulers.ReduceLROnPlateau(optimizer) }) end, '"epoch"')
    local scheduled = line_trainer({ scheduler = schedulers.StepLR(optimizer, 1) })
    checks.fails(function() scheduled:load_state_dict(trainer:state_dict()) end, "without a scheduler")
    checks.fails(function() tide.train.evaluate(print, data) end, "model must be a module")
    checks.fails(function() tide.train.evaluate(model, data.dataset) end, "loader must be a DataLoader")
  end)

  it("refuses unknown hooks and figures", function()
    checks.fails(function() line_trainer({ hooks = { on_stp = print } }) end, '"on_step"')
    checks.fails(function() line_trainer({ monitor = "trainloss" }):fit() end, 'the figures are "train_loss"')
  end)
end)

describe("evaluate", function()
  it("converts the tensors inside a table of inputs", function()
    local model = nn.Linear(1, 1, { dtype = "float64" })
    function model:forward(inputs) return nn.Linear.forward(self, inputs.x) * 0 end
    local data = tide.data.DataLoader({ { { x = tide.ones(1) }, tide.full({ 1 }, 3.0) } })
    assert.equal(9, tide.train.evaluate(model, data, { loss = F.mse_loss, dtype = "float64" }).loss)
  end)

  it("weighs a short batch by its samples, counts confusions, and leaves each module's mode", function()
    local model = nn.Sequential({ nn.Dropout(1), nn.Identity():eval() })
    local data = loader({ { 1.0, 0 }, { 1, 0 }, { 0, 1 } }, { 1, 2, 2 }, 2)
    local first = { first = function(scores) return scores[{ {}, 1 }]:mean() end }
    local figures, confusion = tide.train.evaluate(model, data, { metrics = first })
    checks.near({ 0.646595, 2 / 3, 2 / 3 }, { figures.loss, figures.accuracy, figures.first })
    assert.same({ { 1, 0 }, { 1, 1 } }, confusion)
    assert.same({ true, true, false }, { model.training, model[1].training, model[2].training })
  end)
end)
