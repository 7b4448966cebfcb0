local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")
local optim = tide.optim

local function parameter(values, dtype)
  return tide.tensor(values, { dtype = dtype or "float32", requires_grad = true })
end

-- A class, its settings, and where PyTorch takes { 1, -2 } with these three gradients.
local GRADIENTS = { { 3, -1 }, { 0.5, 2 }, { -1, 0.25 } }
local CASES = {
  { "SGD", { lr = 0.1 }, { 0.75, -2.125 } },
  { "SGD", { lr = 0.1, momentum = 0.9, dampening = 0.5, weight_decay = 0.1 }, { 0.15393225, -1.850127 } },
  { "SGD", { lr = 0.1, momentum = 0.9, nesterov = true, maximize = true }, { 1.9772, -1.7544 } },
  { "Adam", { lr = 0.1, weight_decay = 0.5, fused = true }, { 0.7619284323, -1.8383875865 } },
  { "Adam", { lr = 0.1, betas = { 0.5, 0.2 }, amsgrad = true }, { 0.8513135510, -1.9845012869 } },
  { "AdamW", { lr = 0.1, weight_decay = 0.5, maximize = true, foreach = true }, { 1.0595865072, -1.7349935595 } },
  { "RMSprop", { lr = 0.1, alpha = 0.9, centered = true, momentum = 0.5 }, { 0.4397329987, -1.8886715527 } },
  {
    "Adagrad", { lr = 0.1, lr_decay = 0.5, initial_accumulator_value = 1, weight_decay = 0.1 },
    { 0.9062001800, -1.9747220977 },
  },
}

-- Steps with GRADIENTS[first..last], repeated along the last dim of every parameter.
local function train(optimizer, first, last)
  for step = first or 1, last or #GRADIENTS do
    for _, param in ipairs(optimizer.param_groups[1].params) do
      param.grad = tide.tensor(GRADIENTS[step], { dtype = param.dtype }):expand_as(param)
    end
    optimizer:step()
  end
end

for number, case in ipairs(CASES) do
  local class, settings, expected = optim[case[1]], case[2], case[3]

  describe(("%s, case %d,"):format(case[1], number), function()
    it("follows PyTorch, with each parameter of a group in its own precision", function()
      local start = { 1, -2 }
      local single, double, half = parameter(start), parameter(start, "float64"), parameter(start, "float16")
      train(class({ single, double, half }, settings))
      checks.near(expected, single, 1e-6)
      checks.near(expected, double, 1e-9)
      checks.near(expected, half, 4e-3)
    end)

    it("follows PyTorch when composed of other ops", function()
      local _ <close> = core.open_mode("use_reference", true)
      local w = parameter({ 1, -2 }, "float64")
      train(class({ w }, settings))
      checks.near(expected, w, 1e-9)
    end)

    it("updates every element of large, transposed, gapped and empty parameters", function()
      local params = { tide.empty(3, 2), tide.empty(40001, 2), tide.empty(0, 2), tide.empty(2, 301):t() }
      local gapped = tide.zeros(5, 2, 2)
      params[5] = gapped:select(3, 1)
      for _, param in ipairs(params) do
        param:copy_(tide.tensor({ 1, -2 }))
      end
      train(class(params, settings))
      for _, param in ipairs(params) do
        assert.is_true(param:allclose(tide.tensor(expected)))
      end
      assert.equal(0, gapped:select(3, 2):abs():sum():item())
    end)

    it("resumes from a file bit for bit", function()
      local w = parameter({ 1, -2 })
      local optimizer = class({ w }, settings)
      train(optimizer, 1, 2)
      local copy = parameter(w:detach())
      local resumed = class({ copy })
      local folder <close> = checks.temporary_folder()
      tide.save(optimizer:state_dict(), folder.path .. "/state")
      resumed:load_state_dict(tide.load(folder.path .. "/state"))
      train(optimizer, 3)
      train(resumed, 3)
      assert.equal(w:tobytes(), copy:tobytes())
    end)
  end)
end

describe("an optimiser", function()
  it("skips a parameter without a gradient, and counts steps for each one", function()
    local early, late = parameter({ 1 }), parameter({ 1 })
    local optimizer = optim.AdamW({ late, early }, { lr = 0.1 })
    early.grad = tide.ones(1)
    optimizer:step()
    assert.same({ 1 }, late:tolist())
    late.grad = tide.ones(1)
    optimizer:step()
    checks.near({ 0.899 }, late)
    early.grad = nil
    optimizer:step()
    assert.same({ 2, 2 }, { optimizer.state[early].step:item(), optimizer.state[late].step:item() })
  end)

  it("keeps float32 state for half parameters, so small gradients are not lost", function()
    local w = parameter({ 1 }, "float16")
    local optimizer = optim.Adam({ w }, { lr = 0.125 })
    for _ = 1, 4 do
      w.grad = tide.full({ 1 }, 1e-3, { dtype = "float16" })
      optimizer:step()
    end
    checks.near({ 0.5 }, w, 1e-3)
  end)

  it("gives each group its own settings, which may be edited", function()
    local a, b, c = parameter({ 1 }), parameter({ 1 }), parameter({ 1 })
    local groups = { { params = { a }, name = "body" }, { params = b, lr = 0.5 } }
    local optimizer = optim.SGD(groups, 0.1)
    optimizer:add_param_group({ params = { c } })
    optimizer.param_groups[3].lr = 0.25
    tide.cat({ a, b, c }):sum():backward()
    optimizer:step()
    checks.near({ 0.9, 0.5, 0.75 }, tide.cat({ a, b, c }))
    assert.equal("body", optimizer.param_groups[1].name)
    assert.is_nil(groups[1].lr)
  end)

  it("drops gradients, or zeroes them on request", function()
    local w = parameter({ 1 })
    local optimizer = optim.SGD({ w })
    w:sum():backward()
    optimizer:zero_grad({ set_to_none = false })
    assert.same({ 0 }, w.grad:tolist())
    optimizer:zero_grad()
    assert.is_nil(w.grad)
  end)

  it("frees the gradients at zero_grad, without the collector", function()
    local w = tide.zeros(100000, { requires_grad = true })
    local optimizer = optim.SGD({ w })
    w:sum():backward()
    optimizer:step()
    local before = tide.memory_stats().allocated
    optimizer:zero_grad()
    assert.is_true(before - tide.memory_stats().allocated >= 400000)
  end)

  it("calls a closure with gradients enabled, even under no_grad", function()
    local w = parameter({ 3 })
    local optimizer = optim.SGD({ w }, { lr = 0.25 })
    local loss = tide.no_grad(optimizer.step, optimizer, function()
      local square = w:square():sum()
      square:backward()
      return square
    end)
    assert.same({ 9, 1.5 }, { loss:item(), w:item() })
  end)

  it("makes a graph that was recorded before the step fail", function()
    local w = parameter({ 3 })
    local square = w:square():sum()
    w.grad = tide.ones(1)
    optim.SGD({ w }):step()
    checks.fails(function() square:backward() end, "changed in place")
  end)

  it("says so when a method is called with a dot", function()
    checks.fails(function() optim.SGD({ parameter({ 1 }) }).step() end, "step", "colon")
  end)

  it("prints its groups", function()
    local text = tostring(optim.AdamW({ parameter({ 1 }) }, { lr = 0.5 }))
    assert.matches("^AdamW %(\nParameter Group 1\n    amsgrad: false\n    betas: { 0.9, 0.999 }\n.*    lr: 0.5\n", text)
  end)

  it("refuses parameters that it could not train", function()
    local w = parameter({ 1 })
    checks.fails(function() optim.SGD({}) end, "SGD: the list of parameters is empty")
    checks.fails(function() optim.SGD(w) end, "params must be a list")
    checks.fails(function() optim.SGD({ { w } }) end, "group 1 has no params")
    checks.fails(function() optim.SGD({ w, 5 }) end, "parameter 2 of group 1 is 5")
    checks.fails(function() optim.SGD({ w * 2 }) end, "only a leaf")
    checks.fails(function() optim.SGD({ w, w }) end, "updated twice")
    checks.fails(function() optim.SGD({ w }):add_param_group({ params = { w } }) end, "in group 1 already")
  end)

  it("refuses bad settings, in groups too", function()
    local params = { parameter({ 1 }) }
    checks.fails(function() optim.SGD(params, { lr = -1 }) end, "SGD: lr is -1", "at least 0")
    checks.fails(function() optim.SGD(params, { lr = 0 / 0 }) end, "SGD: lr is")
    checks.fails(function() optim.SGD(params, { nesterov = true }) end, "nesterov needs a momentum")
    checks.fails(function() optim.Adam(params, { betas = { 0.9, 1 } }) end, "betas[2] is 1", "below 1")
    checks.fails(function() optim.Adam(params, { betas = { 0.9 } }) end, "must have 2")
    checks.fails(function() optim.Adam({ { params = params, eps = -1 } }) end, "eps is -1")
    checks.fails(function() optim.Adam({ { params = params, weight_decy = 1 } }) end, "weight_decy", "weight_decay")
  end)
end)

describe("load_state_dict", function()
  it("reads a checkpoint of PyTorch's without changing it", function()
    local saved = tide.load("spec/io/samples/checkpoint.pt").optimizer
    local sgd = optim.SGD({ parameter({ 1, 1 }), parameter({ 1, 1 }) })
    sgd:load_state_dict(saved)
    sgd.param_groups[1].lr = 1
    assert.same({ 0.5, 0.25, { 0, 1 } },
      { sgd.param_groups[1].momentum, saved.param_groups[1].lr, saved.param_groups[1].params })
  end)

  it("takes PyTorch's, which numbers from 0, leaves flags out and counts steps its own way", function()
    local w = parameter({ 1, 1 })
    local sgd = optim.SGD({ w })
    sgd:load_state_dict({
      state = { [0] = { momentum_buffer = tide.tensor({ 2.0, 4 }) } },
      param_groups = { { params = { 0 }, lr = 0.25, momentum = 0.5, dampening = 0, weight_decay = 0 } },
    })
    w.grad = w:ones_like()
    sgd:step()
    assert.same({ 0.5, 0.25 }, w:tolist())

    local adagrad = optim.Adagrad({ w })
    local saved = adagrad:state_dict()
    saved.state[1] = { step = tide.tensor(7.0), sum = tide.ones(2) }
    adagrad:load_state_dict(saved)
    assert.same({ "int64", 7 }, { adagrad.state[w].step.dtype, adagrad.state[w].step:item() })
  end)

  local function trained(class, shape)
    local optimizer = class({ tide.ones(2), tide.ones(shape) }, { lr = 0.5 })
    train(optimizer)
    return optimizer
  end

  it("changes nothing when the state does not fit", function()
    local optimizer = optim.Adam({ tide.ones(2), tide.ones(2) })
    train(optimizer, 1, 1)
    local first = optimizer.param_groups[1].params[1]
    for text, state in pairs({
      ["exp_avg of parameter 2 is f32[3, 2]"] = trained(optim.Adam, { 3, 2 }):state_dict(),
      ["which Adam needs"] = trained(optim.SGD, { 2 }):state_dict(),
      ["saved with 1 parameters, but has 2"] = optim.Adam({ tide.ones(2) }):state_dict(),
      ["not an optimiser's state"] = {},
    }) do
      checks.fails(function() optimizer:load_state_dict(state) end, text)
      assert.same({ 1e-3, 1 }, { optimizer.param_groups[1].lr, optimizer.state[first].step:item() })
    end
  end)

  it("converts the state to each parameter's precision", function()
    local w = tide.ones(2, { dtype = "float64" })
    local optimizer = optim.Adam({ tide.ones(2), w })
    optimizer:load_state_dict(trained(optim.Adam, { 2 }):state_dict())
    assert.equal("float64", optimizer.state[w].exp_avg.dtype)
  end)
end)

describe("a subclass of Optimizer", function()
  local SignSGD = optim.Optimizer:extend("SignSGD")

  function SignSGD:init(params, lr)
    optim.Optimizer.init(self, params, { lr = lr })
  end

  function SignSGD:update(group)
    for _, param in ipairs(group.params) do
      self.state[param].updates = (self.state[param].updates or 0) + 1
      param:sub_(param.grad:sign(), { alpha = group.lr })
    end
  end

  it("needs only init and update", function()
    local w = parameter({ 1, -2 })
    local optimizer, other = SignSGD({ w }, 0.5), SignSGD({ w }, 1)
    train(optimizer)
    other:load_state_dict(optimizer:state_dict())
    assert.same({ 0.5, -2.5 }, w:tolist())
    assert.same({ 0.5, 3 }, { other.param_groups[1].lr, other.state[w].updates })
    assert.matches("^SignSGD %(", tostring(other))
  end)
end)
