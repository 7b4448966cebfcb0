-- Whole programs, as a user would move them to a GPU: the results are the CPU's, and no step waits.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local networks = require("spec.support.networks")
local new_lab = require("spec.support.experiment")
local tide = require("tide")

-- How many more of each call the driver sees when `code`, in which N is a count, runs with `more` than with `few`.
local function count_growth(pending, code, few, more)
  local before = gpu.count(pending, (code:gsub("%f[%w]N%f[%W]", few)))
  local after = gpu.count(pending, (code:gsub("%f[%w]N%f[%W]", more)))
  for name, count in pairs(before) do
    after[name] = after[name] - count
  end
  return after
end

gpu.need(describe, pending)("on a GPU,", function()
  for _, name in ipairs({ "cnn", "gpt" }) do
    describe("a small " .. name, function()
      it("trains as on the CPU, eager and compiled", function()
        for _, compile in ipairs({ false, true }) do
          gpu.check_same(function(device)
            local step, model = networks.training_step(name, device, { compile = compile })
            return tide.stack({ step(), step(), step() }), table.unpack(model:parameters())
          end)
        end
      end)

      for mode, options in pairs({ eager = "{}", compiled = "{ compile = true }", mixed = "{ autocast = true }" }) do
        it("neither waits nor asks the driver for memory in " .. mode .. " steps", function()
          local counts = count_growth(pending, ([[
            local step = require("spec.support.networks").training_step("%s", "cuda", %s)
            for _ = 1, N do local _ <close> = step() end
          ]]):format(name, options), 6, 8)
          assert.same({ 0, 0 }, { counts.waits, counts.allocations })
          assert.is_true(mode ~= "compiled" or counts.graph_launches > 0)
        end)
      end
    end)
  end

  describe("a Trainer", function()
    it("waits only at the steps that it logs, and once to validate", function()
      local counts = count_growth(pending, [[
        local data = tide.data.TensorDataset(tide.ones(N, 2), tide.ones(N, { dtype = "int64" }))
        local model = tide.nn.Linear(2, 3):cuda()
        tide.train.Trainer({
          model = model, optimizer = tide.optim.SGD(model:parameters(), { lr = 0.1 }), device = "cuda", log_every = 20,
          loader = tide.data.DataLoader(data, 1), validation = tide.data.DataLoader(data, 1), clip_grad_norm = 1,
        }):fit()
      ]], 5, 15)
      assert.equal(0, counts.waits)
    end)

    it("follows its model's device, with inputs in tables and under autocast, as evaluate does", function()
      local model, seen = tide.nn.Linear(2, 3):cuda(), {}
      function model:forward(inputs)
        local y = tide.nn.Linear.forward(self, inputs.x)
        seen[#seen + 1] = y.dtype
        return y
      end
      local loader = tide.data.DataLoader({ { { x = tide.ones(2) }, 1 } })
      local optimizer = tide.optim.SGD(model:parameters())
      tide.train.Trainer({ model = model, optimizer = optimizer, loader = loader, autocast = "bfloat16" }):fit()
      tide.train.evaluate(model, loader, { autocast = "bfloat16" })
      assert.same({ "bfloat16", "bfloat16" }, seen)
    end)

    it("logs the CPU's figures, gives hooks each loss, and resumes on either device", function()
      local lab <close> = new_lab([[log_every = 4, checkpoint_every = 7, optimizer = { type = "SGD", lr = 0.1 },
        hooks = { on_step = function(trainer, figures)
          trainer.state.extra.total = (trainer.state.extra.total or 0) + figures.loss
          figures.total = trainer.state.extra.total
        end }]])
      lab:succeeds("train c.lua --out cpu")
      lab:succeeds("train c.lua max_steps=10 --out cuda")
      lab:succeeds("train c.lua device=cuda max_steps=13 --out cuda --resume")
      lab:succeeds("train c.lua max_steps=20 --out cuda --resume")
      local expected, actual = lab:rows("cpu"), lab:rows("cuda")
      table.remove(actual, 6) -- the validation at step 13
      assert.equal(#expected, #actual)
      for i, row in ipairs(expected) do
        for name, value in pairs(row) do
          assert.near(value, actual[i][name], 1e-3, name)
        end
      end
      assert.matches("accuracy", lab:succeeds("eval cuda"))
    end)

    it("saves no checkpoint after a loss that it had not read was infinite", function()
      local lab <close> = new_lab([[device = "cuda", log_every = 9, checkpoint_every = 2,
        hooks = { on_step = function(trainer)
          if trainer.state.step == 2 then trainer.options.loss = function(y) return y:sum() + math.huge end end
        end }]])
      lab:fails("train c.lua --out run", "the loss is NaN or infinite", "untouched")
      assert.equal(2, tide.load(lab.path .. "/run/checkpoint.safetensors").state.step)
    end)
  end)

  it("second derivatives can be checked", function()
    assert.is_true(tide.autograd.gradgradcheck(tide.sin, tide.ones(2):double():cuda():requires_grad_()))
  end)

  it("single values, and ctc_loss's targets and lengths, may come from the CPU", function()
    gpu.check_same(function(device)
      local x, low = tide.randn(4, 1, 3, { device = device }), tide.tensor(0.25)
      return x:clamp(low), x:masked_fill(x:gt(0), low), x:clone():masked_fill_(x:gt(0), low), x:clone():fill_(low),
        tide.nn.functional.ctc_loss(x:log_softmax(3), tide.tensor({ { 2, 3 } }), tide.tensor({ 4 }), tide.tensor({ 2 }))
    end)
  end)

  it("listing a triangle and assigning floats into integers do not wait", function()
    assert.equal(0, gpu.count(pending, [[
      local positions = tide.tril_indices(3, 4, { device = "cuda" })
      positions[{}] = tide.triu_indices(3, 3, { device = "cuda" }):float()
    ]]).waits)
    local x = tide.zeros(2, { dtype = "int64", device = "cuda" })
    checks.fails(function()
      x[{}] = tide.tensor({ 1, 2.25 }):cuda()
      x:tolist()
    end, "fractions must be 0, but element 2 is 0.25")
  end)

  it("a compiled convolution with a folded norm gives the CPU's result", function()
    gpu.check_same(function(device)
      local model = tide.nn.Sequential({ tide.nn.Conv2d(2, 3, 2), tide.nn.BatchNorm2d(3) }):to(device):eval()
      return tide.no_grad(tide.compile(model), tide.randn(1, 2, 3, 4, { device = device }))
    end)
  end)
end)
