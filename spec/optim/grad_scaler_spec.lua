local tide = require("tide")

describe("GradScaler", function()
  local w, optimizer, scaler

  before_each(function()
    w = tide.ones(2, { requires_grad = true })
    optimizer = tide.optim.SGD({ w }, { lr = 0.5 })
    scaler = tide.amp.GradScaler("cpu", { init_scale = 8, growth_interval = 2 })
  end)

  local function step(slope)
    optimizer:zero_grad()
    scaler:scale((w * slope):sum()):backward()
    scaler:step(optimizer)
    scaler:update()
    return { w[1]:item(), scaler:get_scale() }
  end

  it("skips a step and backs off after an overflow, and grows after steps without one", function()
    assert.same({ 0.5, 8 }, step(1))
    assert.same({ 0.5, 4 }, step(math.huge))
    assert.same({ 0.5, 2 }, step(0 / 0))
    assert.same({ 0, 2 }, step(1))
    assert.same({ -0.5, 4 }, step(1))
  end)

  it("saves a gradient that float16 would lose", function()
    local function gradient(used)
      optimizer:zero_grad()
      local y = tide.autocast("cpu", "float16", tide.matmul, w, tide.ones(2))
      used:scale(y:float() * 2 ^ -30):backward()
      used:unscale_(optimizer)
      return w.grad[1]:item()
    end
    assert.equal(0, gradient(tide.amp.GradScaler({ enabled = false })))
    assert.equal(2 ^ -30, gradient(tide.cuda.amp.GradScaler()))
  end)

  it("takes sparse gradients", function()
    local words = tide.nn.Embedding.from_pretrained(tide.ones(2, 1), { freeze = false, sparse = true })
    scaler:scale(words(tide.tensor({ 2, 2 })):sum()):backward()
    scaler:step(tide.optim.SGD(words:parameters(), { lr = 1 }))
    assert.same({ { 1 }, { -1 } }, words.weight:tolist())
  end)

  it("unscales only once", function()
    scaler:scale(w:sum()):backward()
    scaler:unscale_(optimizer)
    assert.error_matches(function() scaler:unscale_(optimizer) end, "have been unscaled")
    scaler:step(optimizer)
    assert.same({ 0.5, 0.5 }, w:tolist())
    assert.error_matches(function() scaler:step(optimizer) end, "called twice")
  end)

  it("goes on from a state with PyTorch's keys", function()
    step(1)
    local saved = scaler:state_dict()
    assert.same({ scale = 8, growth_factor = 2, backoff_factor = 0.5, growth_interval = 2, _growth_tracker = 1 }, saved)
    scaler = tide.amp.GradScaler()
    scaler:load_state_dict(saved)
    assert.same({ 0, 16 }, step(1))
  end)

  it("refuses what would not train", function()
    assert.error_matches(function() scaler:update() end, "no gradients have been checked")
    assert.error_matches(function() scaler:set_growth_factor(1) end, "must be above 1")
    local half = tide.ones(1, { dtype = "float16", requires_grad = true })
    half:sum():backward()
    assert.error_matches(function() scaler:step(tide.optim.SGD({ half }, { lr = 1 })) end, "keep the parameters")
  end)

  it("serves a Trainer in float16", function()
    local model, inputs = tide.nn.Linear(2, 2), tide.eye(2)
    local trainer = tide.train.Trainer({
      model = model, optimizer = tide.optim.SGD(model:parameters(), { lr = 1 }), epochs = 30, autocast = "float16",
      loader = tide.data.DataLoader(tide.data.TensorDataset(inputs, tide.tensor({ 2, 1 })), { batch_size = 2 }),
      clip_grad_norm = 1, compile = true,
    })
    assert.equal("finished", trainer:fit())
    assert.same({ 2, 1 }, model(inputs):argmax(2):tolist())
    assert.is_true(trainer:state_dict().scaler._growth_tracker > 20)
  end)
end)
