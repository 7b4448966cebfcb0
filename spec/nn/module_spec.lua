local checks = require("spec.support.checks")
local tide = require("tide")
local nn = tide.nn

local function parameter(...) return nn.Parameter(tide.tensor({ ... })) end

local function names(iterator, ...)
  local found = {}
  for name in iterator, ... do found[#found + 1] = name end
  return found
end

local Scale = nn.Module:extend("Scale")
function Scale:init(gain) self.gain = parameter(gain or 2.0) end
function Scale:forward(x) return x * self.gain end

local function holding(fields)
  local module = nn.Module()
  for i = 1, #fields, 2 do module[fields[i]] = fields[i + 1] end
  return module
end

describe("a module class", function()
  it("passes arguments and results through untouched", function()
    local Echo = nn.Module:extend("Echo")
    function Echo:init(...) self.given = table.pack(...) end
    function Echo.forward(_, ...) return ... end
    local echo = Echo(nil, { bias = false })
    assert.equal("userdata", type(echo))
    assert.same({ nil, { bias = false }, n = 2 }, echo.given)
    assert.same({ 1, nil, { a = 1 }, nil, n = 4 }, table.pack(echo(1, nil, { a = 1 }, nil)))
  end)

  it("hands methods and metamethods down to subclasses", function()
    local Sized = Scale:extend("Sized")
    function Sized.__len() return 7 end
    function Sized.__index(_, key) return key == "answer" and 42 or nil end
    local Shifted = Sized:extend("Shifted")
    function Shifted:forward(x) return Sized.forward(self, x) + 1 end
    local module = Shifted(3.0)
    assert.same({ 7 }, module(tide.tensor({ 2.0 })):tolist())
    assert.same({ 7, 42, "Shifted()" }, { #module, module.answer, tostring(module) })
    assert.equal(Shifted, getmetatable(module))
  end)

  it("lets forward yield, through containers and hooks", function()
    local Pause = nn.Module:extend("Pause")
    function Pause.forward(_, x) return x + coroutine.yield(x) end
    local model = nn.Sequential({ Pause(), Pause() })
    model[2]:register_forward_hook(function(_, _, y) return coroutine.yield(y) end)
    local step = coroutine.wrap(function() return model(1) end)
    assert.same({ 1, 11, 111, 5 }, { step(), step(10), step(100), step(5) })
  end)

  it("says what is missing or misused", function()
    checks.fails(function() nn.Module:extend("Idle")()() end, "Idle has no forward")
    checks.fails(function() nn.Module:extend("Idle")(3) end, "has no init")
    checks.fails(function() nn.Module.extend("Idle") end, "must be a class")
    checks.fails(function() nn.Module:extend() end, "name must be a string")
    for _, method in ipairs({ "parameters", "eval", "train", "zero_grad", "state_dict", "clone", "float", "apply" }) do
      checks.fails(function() Scale()[method]() end, "call it with a colon")
    end
    checks.fails(function() nn.ModuleList().append() end, "call it with a colon")
  end)
end)

describe("members", function()
  it("are listed in the order they were assigned, a module's own first", function()
    local module = holding({ "z", Scale(), "y", parameter(1.0), "a", Scale(), "b", parameter(1.0), "c", tide.ones(1) })
    assert.same({ "y", "b", "z.gain", "a.gain" }, names(module:named_parameters()))
    assert.same({ "m.y", "m.b" }, names(module:named_parameters({ prefix = "m", recurse = false })))
    assert.same({ "z", "a" }, names(module:named_children()))
    assert.same({ "", "z", "a" }, names(module:named_modules()))
    assert.same({ "z", "y", "a", "b", "c", "training" }, names(pairs(module)))
    assert.same({}, module:buffers())
  end)

  it("are listed once when shared, and keep one handle", function()
    local shared = Scale()
    local module = holding({ "a", shared, "b", shared, "tied", shared.gain:float() })
    assert.same({ "tied" }, names(module:named_parameters()))
    assert.same({ "tied", "a.gain", "b.gain" }, names(module:named_parameters({ remove_duplicate = false })))
    assert.equal(2, #module:modules())
    do local _ <close> = module.tied end
    assert.is_true(({ [shared.gain] = true })[module:parameters()[1]])
    assert.equal(2, module.tied:item())
  end)

  it("keep the place that nil reserved, or that they had", function()
    local module = nn.Module()
    module:register_parameter("first", nil)
    module.second, module.third = parameter(1.0), nil
    module.third = parameter(1.0)
    module.second = nil
    assert.same({ "third" }, names(module:named_parameters()))
    module.second = parameter(2.0)
    module.first = parameter(3.0)
    assert.same({ "first", "second", "third" }, names(module:named_parameters()))
  end)

  it("change kind only towards a parameter, from a buffer to a module, or through nil", function()
    local module = nn.Module()
    module:register_buffer("x", tide.zeros(1), { persistent = false })
    module.x = tide.ones(1)
    assert.same({ 1, {} }, { module:get_buffer("x"):item(), module:state_dict() })
    checks.fails(function() module.x = 1 end, '"x" is already a buffer')
    module.x = Scale()
    checks.fails(function() module.x = tide.ones(1) end, '"x" is already a module')
    module.x = parameter(1.0)
    assert.same({ {}, {} }, { module:children(), module:buffers() })
    checks.fails(function() module.x = Scale() end, '"x" is already a parameter')
    checks.fails(function() module.x = tide.ones(1) end, "plain tensor f32[1]", "nn.Parameter")
    checks.fails(function() module:register_buffer("x", nil) end, "already a parameter")
    module.x = nil
    module.x = tide.ones(1)
    assert.same({}, module:state_dict())
  end)

  it("need a usable name and a value of their kind", function()
    local module = holding({ "width", 3 })
    for _, name in ipairs({ "", "a.b", "width", "train", "training" }) do
      checks.fails(function() module:add_module(name, Scale()) end, ('"%s" cannot be the name'):format(name))
    end
    checks.fails(function() module.forward = Scale() end, "already has a method")
    checks.fails(function() module[1] = Scale() end, "nn.ModuleList")
    checks.fails(function() module:add_module("a\0b", Scale()) end, "zero bytes")
    checks.fails(function() module:add_module("a", {}) end, "cannot be a table")
    checks.fails(function() module:register_buffer("a", Scale()) end, "cannot be a module")
    checks.fails(function() module.training = 0 end, "true or false")
    assert.same({ "training", "width" }, names(pairs(module)))
  end)

  it("cannot form a cycle", function()
    local inner = nn.Module()
    local outer = holding({ "middle", holding({ "inner", inner }) })
    checks.fails(function() inner.back = outer end, "holds at middle.inner", "its own descendant")
    checks.fails(function() outer.again = outer end, "its own descendant")
    assert.is_nil(inner.back)
  end)

  it("are found by dotted path", function()
    local model = holding({ "body", nn.Sequential({ Scale() }) })
    assert.equal(model.body[1], model:get_submodule("body.0"))
    assert.equal(model, model:get_submodule(""))
    assert.equal(model.body[1].gain, model:get_parameter("body.0.gain"))
    checks.fails(function() model:get_parameter("body.1.gain") end, "body.1.gain", 'Sequential has no member "1"')
    checks.fails(function() model:get_submodule("body.0.gain") end, "is a parameter, not a module")
    checks.fails(function() model:get_parameter("body.0.gain.x") end, "not a module")
  end)

  it("are an error when only a plain table holds them", function()
    local model = holding({ "block", holding({ "layers", { { Scale() } } }) })
    checks.fails(function() model:parameters() end, '"layers"', "the module Scale", "nn.ModuleList")
    model.block.layers = { parameter(1.0) }
    checks.fails(function() model:named_parameters() end, "nn.ParameterList")
    model.scale = Scale()
    model.block.layers = { model.scale, model.scale.gain }
    model.scale.links = { parent = model }
    model.scale.links.links = model.scale.links
    assert.same({ 1, 1 }, { #model:parameters(), #model.scale:parameters() })
  end)
end)

describe("a module tree", function()
  it("applies a function children first, and trains through overrides", function()
    local Frozen = nn.Module:extend("Frozen")
    function Frozen:train() return nn.Module.train(self, false) end
    local model, order = holding({ "a", nn.Sequential({ Scale() }), "b", Frozen() }), {}
    model:apply(function(module) order[#order + 1] = module:_get_name() end)
    assert.same({ "Scale", "Sequential", "Frozen", "Module" }, order)
    assert.is_false(model:eval().a[1].training)
    assert.same({ true, false }, { model:train().a[1].training, model.b.training })
    checks.fails(function() model:eval(false) end, "eval", "takes at most 0")
  end)

  it("zeroes, drops and turns off gradients", function()
    local model = Scale()
    model(tide.ones(1)):backward()
    model:zero_grad(false)
    assert.same({ 0 }, model.gain.grad:tolist())
    model:zero_grad()
    assert.is_nil(model.gain.grad)
    assert.is_false(model:requires_grad_(false).gain.requires_grad)
  end)

  it("prints its settings and children", function()
    local Block = nn.Module:extend("Block")
    function Block.extra_repr() return "width=3" end
    local block = Block()
    assert.equal("Block(width=3)", tostring(block))
    block.body = nn.Sequential({ nn.ReLU() })
    assert.equal("Block(\n  width=3\n  (body): Sequential(\n    (0): ReLU()\n  )\n)", tostring(block))
  end)

  it("ends an error with the path to the module that raised it", function()
    local Net = nn.Module:extend("Net")
    function Net:init() self.stages = nn.ModuleList({ nn.Sequential({ nn.ReLU(), Scale() }) }) end
    function Net:forward(x) return self.stages[1](x) end
    local net = Net()
    net.stages[1][2].gain = parameter(1.0, 2.0)
    local message = checks.fails(function() net(tide.ones(3)) end, "f32[3]")
    assert.equal("  in stages.0.1 (Scale)", message:match("[^\n]*$"))
    assert.falsy(checks.fails(function() net.stages[1][2](tide.ones(3)) end):find("\n  in "))

    local object = {}
    net.stages[1][2].forward = function() error(object) end
    assert.equal(object, select(2, pcall(net, tide.ones(2))))
  end)

  it("is collected though its fields and hooks refer to it", function()
    local watched = setmetatable({}, { __mode = "k" })
    local function make()
      local module = Scale()
      module.links = { module }
      module:register_forward_hook(function() return module end)
      watched[module], watched[module.gain] = true, true
    end
    make()
    collectgarbage()
    collectgarbage()
    assert.is_nil(next(watched))
  end)

  it("may be very deep", function()
    local leaf = Scale()
    local root = leaf
    for _ = 1, 50000 do root = holding({ "next", root }) end
    assert.equal(leaf.gain, root:parameters()[1])
    checks.fails(function() leaf.back = root end, "its own descendant")
    assert.equal(50001, #root:clone():modules())
  end)
end)

describe("forward hooks", function()
  local Add = nn.Module:extend("Add")
  function Add.forward(_, a, b) return a + (b or 0), "extra" end

  it("may replace the arguments and the results", function()
    local add, seen = Add(), nil
    add:register_forward_pre_hook(function(_, args) return args[1] * 10 end)
    add:register_forward_pre_hook(function(_, args) return { args[1], 3 } end)
    add:register_forward_hook(function(module, args, ...) seen = { module, args, ... } end)
    assert.same({ 13, "extra" }, { add(1, 2) })
    assert.same({ add, { 10, 3, n = 2 }, 13, "extra" }, seen)
    add:register_forward_hook(function(_, _, y) return -y end, { prepend = true })
    assert.same({ -13 }, { add(1, 2) })
    assert.equal(-13, seen[3])
  end)

  it("may be removed at any time, and more than once", function()
    local add, calls, handles = Add(), {}, {}
    for i = 1, 3 do
      handles[i] = add:register_forward_hook(function()
        calls[#calls + 1] = i
        handles[1]:remove()
      end)
    end
    add(1)
    do local _ <close> = handles[3] end
    add(1)
    assert.same({ 1, 2, 3, 2 }, calls)
  end)
end)

describe("converting and cloning", function()
  local function tied()
    local model = holding({ "a", Scale(), "b", Scale() })
    model.b.gain = model.a.gain
    model.a:register_buffer("mask", tide.ones(1, 2, 2, 2))
    model.b:register_buffer("mask", model.a.mask, false)
    model:register_buffer("steps", tide.tensor(3))
    return model
  end

  it("casts floating-point tensors and gradients, keeping parameters and ties", function()
    local model = tied()
    local gain = model.a.gain
    gain.grad = tide.tensor({ 5.0 })
    assert.equal(model, model:double())
    assert.is_true(rawequal(gain, model.b.gain) and rawequal(model.a.mask, model.b.mask))
    assert.same({ "float64", "float64", "float64", "int64" },
      { gain.dtype, gain.grad.dtype, model.b.mask.dtype, model.steps.dtype })
    assert.equal("float16", model:to("cpu", "float16").a.gain.dtype)
    assert.equal("float32", model:to(tide.ones(1)).a.gain.dtype)
    assert.is_true(model:to({ memory_format = "channels_last" }).a.mask:is_contiguous("channels_last"))
    checks.fails(function() model:to("int64") end, "must be floating-point, not int64")
    checks.fails(function() model:to("tpu") end, "tpu")
  end)

  it("passes each shared tensor through _apply once", function()
    local model = tied():_apply(function(x) return x * 2 end)
    assert.same({ 4, 16, 6 }, { model.b.gain:item(), model.b.mask:sum():item(), model.steps:item() })
    assert.is_true(model.a.gain.is_leaf)
  end)

  it("clones into new memory, with the same sharing", function()
    local model = tied():eval()
    model.again, model.aliases = model.a, { model.a.gain, model.b }
    model.a:register_parameter("unset", nil)
    local copy = model:clone()
    nn.init.zeros_(model.a.gain)
    assert.same({ 6 }, copy.b(tide.tensor({ 3.0 })):tolist())
    assert.is_true(copy.a ~= model.a and copy.a.mask ~= model.a.mask and copy.a.gain.requires_grad)
    assert.is_true(copy.again == copy.a and copy.a.gain == copy.b.gain and copy.a.mask == copy.b.mask)
    assert.is_true(copy.aliases[1] == copy.a.gain and copy.aliases[2] == copy.b)
    assert.is_false(copy.a.training)
    assert.same(names(pairs(model:state_dict())), names(pairs(copy:state_dict())))
    checks.fails(function() copy.a.unset = 1 end, "already a parameter")
  end)
end)

describe("an error of the user's own in a nested module", function()
  local function failing(problem)
    local leaf = nn.Module:extend("Leaf")()
    function leaf.forward() error(problem, 0) end
    return nn.Sequential({ nn.Identity(), nn.Sequential({ leaf }) }), leaf
  end

  it("reaches pcall with the path, also in a coroutine", function()
    local model, leaf = failing("boom")
    assert.same({ false, "boom" }, { pcall(leaf) })
    assert.same({ false, "boom\n  in 1.0 (Leaf)" }, { pcall(model, 1) })
    assert.same({ false, "boom\n  in 1.0 (Leaf)" }, { coroutine.wrap(pcall)(model, 1) })
  end)

  it("is left alone if it is an object, or a handler has seen it", function()
    local object, calls = {}, 0
    assert.equal(object, select(2, pcall(failing(object), 1)))
    local _, message = xpcall(failing("boom"), function(text)
      calls = calls + 1
      return text
    end, 1)
    assert.same({ "boom", 1 }, { message, calls })
  end)
end)
