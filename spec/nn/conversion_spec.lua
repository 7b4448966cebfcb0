local checks = require("spec.support.checks")
local tide = require("tide")
local nn = tide.nn

local function tied()
  local model = nn.Sequential({ nn.Conv2d(2, 2, 2), nn.BatchNorm2d(2), nn.Conv2d(2, 2, 2), nn.BatchNorm2d(2) })
  model[3].weight, model[4].running_mean = model[1].weight, model[2].running_mean
  return model
end

describe("tied weights", function()
  local function reloaded(model, options)
    local folder <close> = checks.temporary_folder()
    tide.save(model:state_dict(), folder.path .. "/state")
    local state = tide.load(folder.path .. "/state")
    assert.is_true(state["0.weight"]:is_set_to(state["2.weight"]))
    assert.is_false(state["1.weight"]:is_set_to(state["3.weight"]))
    model:load_state_dict(state, options)
    return model
  end

  for name, change in pairs({
    half = function(model) return model:half() end,
    type = function(model) return model:type("float64") end,
    to_empty = function(model) return model:to_empty("cpu") end,
    to_memory_format = function(model) return model:to_memory_format("channels_last") end,
    clone = function(model) return model:clone() end,
    ["a contiguous group"] = function(model) return model:make_contiguous_params_group() and model end,
    ["saving and loading"] = function(model) return reloaded(model, {}) end,
    ["saving and assigning"] = function(model) return reloaded(model, { assign = true }) end,
  }) do
    it("stay tied through " .. name, function()
      local model = change(tied())
      assert.is_true(rawequal(model[1].weight, model[3].weight))
      assert.is_true(rawequal(model[2].running_mean, model[4].running_mean))
      assert.equal(7, #model:parameters())
    end)
  end
end)

describe("a module's", function()
  it("to_empty gives the same parameters new memory", function()
    local model = tied()
    local weight, old = model[1].weight, model[1].weight:detach()
    assert.is_true(model:to_empty({ device = "cpu", recurse = false })[1].weight:is_set_to(old))
    assert.is_true(rawequal(weight, model:to_empty("cpu")[1].weight))
    assert.same({ false, old.shape }, { weight:is_set_to(old), weight.shape })
    checks.fails(function() model:to_empty("cuda:99") end, "not available")
  end)

  it("to_memory_format changes strides, but no shape or result", function()
    local model, x = tied():eval(), tide.randn(1, 2, 4, 4)
    local expected = model(x)
    checks.near(expected, model:to_memory_format("channels_last")(x))
    assert.same({ 8, 1, 4, 2 }, { table.unpack(model[1].weight:stride()) })
    assert.is_true(model:to_memory_format("contiguous_format")[1].weight:is_contiguous())
    checks.fails(function() model:to_memory_format("channel_last") end, "channels_last")
  end)

  it("type converts integer buffers too, or nothing", function()
    local norm = nn.BatchNorm1d(1)
    checks.fails(function() norm:type("int32") end, '"weight" requires a gradient')
    assert.equal("float32", norm.running_mean.dtype)
    assert.equal("float64", norm:type("float64").num_batches_tracked.dtype)
  end)

  it("set_submodule replaces or adds at a path", function()
    local model = nn.Sequential({ nn.Sequential({ nn.ReLU() }) })
    model:set_submodule("0.0", nn.Tanh(), true)
    model:set_submodule("head", nn.Sigmoid())
    assert.same({ "Tanh()", "Sigmoid()" }, { tostring(model[1][1]), tostring(model[2]) })
    checks.fails(function() model:set_submodule("0.1", nn.Tanh(), true) end, "0.1")
    checks.fails(function() model:set_submodule("body.0", nn.Tanh()) end, "body")
    checks.fails(function() model:set_submodule("0.0", model) end, "descendant")
  end)
end)

describe("a contiguous group", function()
  local model, group
  before_each(function()
    model = nn.Sequential({ nn.Linear(2, 1), nn.Linear(1, 1):requires_grad_(false), nn.Linear(1, 1):double() })
    model[1]:load_state_dict({ weight = tide.tensor({ { 1, 2 } }), bias = tide.tensor({ 3 }) })
    group = model:make_contiguous_params_group()
  end)

  local function backward() model[1](tide.tensor({ { 5.0, 6 } })):sum():backward() end
  local function slots(flat) return { flat[1]:item(), flat[2]:item(), flat[3]:item(), flat[129]:item() } end

  it("has a buffer for each dtype, with a slot of 512 bytes for each trainable parameter", function()
    local floats, doubles = table.unpack(model.cpg.grouped_parameters)
    assert.same({ 256, 128, "float64" }, { #floats, #doubles, doubles.dtype })
    assert.same({ 1, 2, 0, 3 }, slots(floats))
    floats:mul_(2)
    assert.same({ { 2, 4 } }, model[1].weight:tolist())
  end)

  it("gathers the gradients in a twin, also after they were dropped", function()
    local twin = group.grouped_parameters_grad[1]
    backward()
    assert.same({ 5, 6, 0, 1 }, slots(twin))
    model:zero_grad()
    assert.same({ 0, 0, 0, 0 }, slots(group.grouped_parameters_grad[1]))
    model:zero_grad()
    backward()
    assert.same({ 5, 6, 0, 1 }, slots(group.grouped_parameters_grad[1]))
  end)

  it("is a clone's own, and ends with a conversion", function()
    model:clone().cpg.grouped_parameters[1]:zero_()
    assert.same({ 3 }, model[1].bias:tolist())
    assert.is_nil(model:half().cpg)
    checks.fails(function() local _ = group.grouped_parameters end, "no longer fits")
  end)
end)

describe("a clone", function()
  it("has its own copy of a state dict that a field holds", function()
    local model = nn.Linear(1, 1)
    model.best = nn.Linear(1, 1):state_dict()
    local copy = model:clone()
    assert.is_false(copy.best.weight:is_set_to(model.best.weight))
    assert.equal("weight", (pairs(copy.best)()))
  end)
end)
