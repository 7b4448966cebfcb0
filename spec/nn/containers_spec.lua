local checks = require("spec.support.checks")
local tide = require("tide")
local nn = tide.nn

describe("a list of modules", function()
  it("counts from 1 and names from 0", function()
    local a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    local list = nn.ModuleList({ a }):append(b):extend({ a })
    list[#list + 1] = c
    assert.is_true(#list == 4 and list[1] == a and list["1"] == b and list[3] == a and list[-1] == c)
    list[-2] = c
    local seen = {}
    for i, module in ipairs(list) do seen[i] = module:_get_name() end
    assert.same({ "ReLU", "Tanh", "Sigmoid", "Sigmoid" }, seen)
    assert.equal("ModuleList(\n  (0): ReLU()\n  (1): Tanh()\n  (2-3): 2 x Sigmoid()\n)", tostring(list))
    assert.equal(8, #list:extend(list))
    checks.fails(function() return list[0] end, "count from 1")
    checks.fails(function() return list[-9] end, "-9 is not a position")
    checks.fails(function() list[10] = a end, "10 is not a position in a ModuleList of 8")
    checks.fails(function() list[1] = nil end, "holds modules, not nil")
  end)

  it("refuses what is not an array of modules", function()
    checks.fails(function() nn.Sequential({ nn.ReLU }) end, "that is a class")
    checks.fails(function() nn.Sequential({ nn.ReLU(), nil, nn.ReLU() }) end, "not nil")
    checks.fails(function() nn.Sequential({ relu = nn.ReLU() }) end, '"relu"', "add_module")
    checks.fails(function() nn.Sequential(tide.relu) end, "not a function")
  end)

  it("inserts and pops, renumbering what follows", function()
    local first, second, third = nn.ReLU(), nn.Tanh(), nn.Linear(1, 1)
    local list = nn.Sequential({ third }):insert(1, first):insert(-1, second)
    assert.is_true(list[1] == first and list[2] == second and list:get_parameter("2.bias") == third.bias)
    assert.is_true(list:pop(1) == first and list:pop() == third and #list == 1)
    assert.equal(third.bias, list:append(third):get_parameter("1.bias"))
    checks.fails(function() list:insert(1, 3) end, "holds modules")
    checks.fails(function() list:insert(4, first) end, "not a position")
    assert.is_true(#list == 2 and list[1] == second)
    list:add_module("head", first)
    checks.fails(function() list:pop() end, 'named "head"')
  end)

  it("can be subclassed and cloned", function()
    local Twice = nn.Sequential:extend("Twice")
    function Twice:init() nn.Sequential.init(self, nn.Linear(1, 1), nn.Linear(1, 1)) end
    local model = Twice()
    local copy = model:clone():append(nn.ReLU())
    assert.is_true(#model == 2 and #copy == 3 and copy[1] == copy["0"] and copy[1] ~= model[1])
  end)
end)

describe("ParameterList", function()
  it("makes parameters of tensors", function()
    local list = nn.ParameterList({ tide.ones(2), nn.Parameter(tide.zeros(1, 3)) })
    assert.is_true(#list == 2 and list[1].requires_grad and list:get_parameter("1") == list[2])
    checks.fails(function() list:append(1) end, "holds tensors")
  end)
end)

describe("ModuleDict", function()
  it("sorts a table's keys, and keeps the order of pairs and of later additions", function()
    local dict = nn.ModuleDict({ b = nn.ReLU(), c = nn.ReLU(), a = nn.Tanh() })
    dict:update({ { "z", nn.ReLU() }, { "y", nn.ReLU() } })
    dict.x, dict.c = nn.ReLU(), nil
    local keys = {}
    for key, module in pairs(nn.ModuleDict(dict)) do keys[#keys + 1] = module == dict[key] and key end
    assert.same({ "a", "b", "z", "y", "x" }, keys)
    assert.equal(5, #dict)
    checks.fails(function() nn.ModuleDict({ nn.ReLU() }) end, "a key must be a string, not 1")
  end)
end)

describe("ParameterDict", function()
  it("makes parameters of tensors, in order, and gives them up", function()
    local dict = nn.ParameterDict({ right = tide.ones(2), left = tide.ones(1, 3) })
    dict.extra = tide.ones(4)
    assert.same({ "left", "right", "extra" }, dict:keys())
    assert.equal(2, #dict:pop("right"))
    assert.equal("ParameterDict(\n  (left): Parameter containing: [float32 of size 1x3]\n"
      .. "  (extra): Parameter containing: [float32 of size 4]\n)", tostring(dict))
    checks.fails(function() dict:pop("right") end, '"right"')
    checks.fails(function() dict:update({ a = 1 }) end, "holds tensors")
    dict:clear()
    assert.same({}, dict:parameters())
  end)
end)

describe("Sequential", function()
  it("runs every child in order, named or repeated, on all results of the last", function()
    local Step = nn.Module:extend("Step")
    function Step.forward(_, a, b) return b, a + b end
    local step = Step()
    local model = nn.Sequential(step, step)
    model:add_module("last", step)
    assert.same({ 3, 5 }, { model(1, 1) })
    assert.same({ 1, 2 }, { nn.Sequential()(1, 2) })
  end)

  it("frees what passes between its own layers without the collector", function()
    local model, x = nn.Sequential(), tide.ones(250000)
    for _ = 1, 8 do model:extend({ nn.Tanh(), nn.Identity(), nn.ReLU(true), nn.Flatten(1) }) end
    collectgarbage()
    collectgarbage("stop")
    finally(function() collectgarbage("restart") end)
    local before = tide.memory_stats().allocated
    tide.reset_peak_memory_stats()
    model(x)
    assert.is_true(tide.memory_stats().peak - before < 2.5e6)
    assert.equal(1, x[1]:item())
  end)

  it("still gives gradients after freeing", function()
    local x = tide.tensor({ 0.5 }, { requires_grad = true })
    nn.Sequential({ nn.Tanh(), nn.Tanh(), nn.ReLU() })(x):backward()
    checks.near({ 0.639808 }, x.grad)
  end)

  local kept
  local function keep(_, x)
    kept = x
    return x
  end
  local function keep_result(_, x)
    kept = x + 0
    return kept
  end
  local function subclass(parent, name, method)
    local class = parent:extend("Spy")
    class[name] = method
    return class
  end
  local function spied(how, ...)
    local module = nn.ReLU()
    module[how](module, ...)
    return module
  end

  for title, make in pairs({
    ["a module that passes it on"] = subclass(nn.Module, "forward", keep),
    ["a subclass's forward"] = subclass(nn.ReLU, "forward", keep_result),
    ["a subclass's __call"] = subclass(nn.ReLU, "__call", keep),
    ["an instance's forward"] = function() return spied("__newindex", "forward", keep_result) end,
    ["a forward hook"] = function() return spied("register_forward_hook", function(_, _, y) kept = y end) end,
    ["a pre-hook"] = function() return spied("register_forward_pre_hook", function(_, args) kept = args[1] end) end,
    ["an overridden check"] = function() return subclass(nn.BatchNorm1d, "_check_input_dim", keep)(2) end,
  }) do
    it("spares a tensor seen by " .. title, function()
      nn.Sequential({ nn.ReLU(), make(), nn.Identity(), nn.ReLU(true), nn.Tanh(), nn.Tanh() })(tide.ones(2, 2))
      assert.equal(4, kept:sum():item())
    end)
  end

  it("spares a tensor seen by a forward replaced in the class", function()
    local original = nn.Sigmoid.forward
    finally(function() nn.Sigmoid.forward = original end)
    nn.Sigmoid.forward = keep
    nn.Sequential({ nn.ReLU(), nn.Sigmoid(), nn.Tanh() })(tide.ones(2))
    assert.equal(2, kept:sum():item())
  end)

  it("spares its input when layers hand it on", function()
    local x = tide.ones(2)
    nn.Sequential({ nn.Identity(), nn.ReLU(true), nn.Tanh(), nn.Tanh() })(x)
    assert.same({ 1, 1 }, x:tolist())
  end)
end)
