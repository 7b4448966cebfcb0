local checks = require("spec.support.checks")
local tide = require("tide")
local nn = tide.nn

local function keys(state)
  local found = {}
  for key in pairs(state) do found[#found + 1] = key end
  return found
end

local function values(module)
  local found = {}
  for key, tensor in pairs(module:state_dict()) do found[key] = tensor:tolist() end
  return found
end

local function network() return nn.Sequential({ nn.Linear(2, 3), nn.ReLU(), nn.BatchNorm1d(3) }) end

describe("state_dict", function()
  it("has PyTorch's keys in PyTorch's order", function()
    assert.same({
      "0.weight", "0.bias", "2.weight", "2.bias", "2.running_mean", "2.running_var", "2.num_batches_tracked",
    }, keys(network():state_dict()))
  end)

  it("stays in order as keys come and go, and is otherwise a plain table", function()
    local state = nn.Linear(1, 1):state_dict()
    local weight = state.weight
    state.weight, state.z = nil, nil
    state.z = 1
    state.weight = weight
    state.bias = 2
    rawset(state, "a", 3)
    assert.same({ "bias", "z", "weight", "a" }, keys(state))
    for key in pairs(state) do
      assert.equal("bias", key)
      state.bias, state.z, state.weight, state.a = nil, nil, nil, nil
    end
    assert.is_nil(next(state))
  end)

  it("shares memory but not history, and names shared tensors every time", function()
    local linear = nn.Linear(1, 1, false)
    local model = nn.Sequential({ linear, linear })
    local state = model:state_dict()
    assert.same({ "0.weight", "1.weight" }, keys(state))
    state["1.weight"]:fill_(4)
    assert.equal(4, linear.weight:item())
    assert.equal(linear.weight, model:state_dict({ prefix = "m.", keep_vars = true })["m.0.weight"])
  end)

  it("runs hooks and overrides", function()
    local model, calls = nn.Sequential({ nn.Linear(1, 1) }), {}
    model[1]._save_to_state_dict = function(self, destination, prefix, ...)
      nn.Module._save_to_state_dict(self, destination, prefix, ...)
      destination[prefix .. "extra"] = tide.ones(1)
    end
    model[1]:register_state_dict_pre_hook(function(_, prefix) calls[1] = prefix end)
    model:register_state_dict_post_hook(function(_, destination) destination["0.bias"] = nil end)
    assert.same({ "0.weight", "0.extra" }, keys(model:state_dict()))
    assert.same({ "0." }, calls)
  end)
end)

describe("load_state_dict", function()
  it("copies into the same parameters, converting dtypes", function()
    local from, to = network(), network():double()
    local weight = to[1].weight
    assert.same({ {}, {} }, { to:load_state_dict(from:state_dict()) })
    assert.same(values(from), values(to))
    assert.is_true(rawequal(weight, to[1].weight) and weight.dtype == "float64" and weight.is_leaf)
  end)

  it("lists every mismatch and changes nothing", function()
    local model, state = network(), network():state_dict()
    local before = values(model)
    state["0.bias"], state["2.bias"], state["2.weight"] = nil, tide.ones(4), "text"
    state["1.weight"], state["9.weight"], state[1] = tide.ones(1), tide.ones(1), tide.ones(1)
    do local _ <close> = state["2.running_var"] end
    checks.fails(function() model:load_state_dict(state) end, 'missing keys: "0.bias"',
      'unexpected keys: "1", "1.weight", "9.weight"', '"2.bias": the state dict has f32[4], but the module has f32[3]',
      '"2.weight": the state dict has the string "text"', "a tensor that has been closed")
    checks.fails(function() model:load_state_dict(state, false) end, "size mismatch")
    assert.same(before, values(model))
  end)

  it("returns the odd keys when it is not strict", function()
    local model = nn.Linear(1, 1)
    local missing, unexpected = model:load_state_dict({ bias = tide.ones(1), strict = 1 }, { strict = false })
    assert.same({ { "weight" }, { "strict" }, 1 }, { missing, unexpected, model.bias:item() })
  end)

  it("takes a checkpoint without BatchNorm's counter", function()
    local state = network():state_dict()
    state["2.num_batches_tracked"] = nil
    assert.same({ {}, {} }, { network():load_state_dict(state) })
  end)

  it("lets a hook rename keys without touching the caller's table", function()
    local model, state = nn.Sequential({ nn.Linear(1, 1, false) }), { ["0.old"] = tide.ones(1, 1) }
    model[1]:_register_load_state_dict_pre_hook(function(entries, prefix)
      entries[prefix .. "weight"], entries[prefix .. "old"] = entries[prefix .. "old"], nil
    end)
    model:load_state_dict(state)
    assert.same({ 1, { "0.old" } }, { model[1].weight:item(), keys(state) })
  end)

  it("takes over memory and dtypes with assign, under the same parameters", function()
    local linear, state = nn.Linear(1, 1), { weight = tide.ones(1, 1):double(), bias = tide.ones(1):double() }
    local weight = linear.weight
    checks.fails(function() linear:load_state_dict({ bias = tide.tensor({ 1 }) }, false, true) end, '"bias"', "i64[1]")
    linear:load_state_dict(state, { assign = true })
    assert.is_true(rawequal(weight, linear.weight) and weight.requires_grad and weight:is_set_to(state.weight))
    assert.equal("float64", weight.dtype)
  end)

  it("finds out beforehand that a tensor cannot be written", function()
    local linear = nn.Linear(1, 1)
    linear:register_buffer("mask", tide.ones(1):expand(2))
    local before = values(linear)
    local state = { weight = tide.zeros(1, 1), bias = tide.zeros(1):to_sparse(), mask = tide.zeros(2) }
    checks.fails(function() linear:load_state_dict(state) end, 'expanded "mask"', 'sparse "bias"')
    assert.same(before, values(linear))
  end)

  it("shows a post hook the loaded module and lets it excuse keys, or else undoes the load", function()
    for _, assign in ipairs({ false, true }) do
      local model, seen = network(), nil
      local before, state = values(model), { ["0.bias"] = tide.ones(3) }
      model[1]:register_load_state_dict_post_hook(function(module) seen = module.bias:tolist() end)
      checks.fails(function() model:load_state_dict(state, true, assign) end, "missing keys")
      assert.same({ { 1, 1, 1 }, before, { 1, 1, 1 } }, { seen, values(model), state["0.bias"]:tolist() })

      model:register_load_state_dict_post_hook(function(_, odd)
        while table.remove(odd.missing_keys) do end
      end)
      model:load_state_dict(state, true, assign)
      assert.same({ 1, 1, 1 }, model[1].bias:tolist())
    end
  end)

  it("undoes an override's work if the load fails later", function()
    local Doubled = nn.Linear:extend("Doubled")
    function Doubled:_load_from_state_dict(...)
      nn.Linear._load_from_state_dict(self, ...)
      tide.no_grad(self.weight.mul_, self.weight, 2)
    end
    local model = nn.Sequential({ Doubled(1, 1, false), nn.Linear(1, 1, false) })
    local before, state = values(model), { ["0.weight"] = tide.ones(1, 1) }
    checks.fails(function() model:load_state_dict(state) end, '"1.weight"')
    assert.same(before, values(model))
    state["1.weight"] = tide.ones(1, 1)
    local handle = model[2]:register_load_state_dict_pre_hook(function() error("refused") end)
    checks.fails(function() model:load_state_dict(state) end, "refused")
    assert.same(before, values(model))
    handle:remove()
    model:load_state_dict(state)
    assert.same({ ["0.weight"] = { { 2 } }, ["1.weight"] = { { 1 } } }, values(model))
  end)
end)
