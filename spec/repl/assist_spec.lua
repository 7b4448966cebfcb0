local Scope = require("tide.repl.scope")
local checks = require("spec.support.checks")
local complete = require("tide.repl.complete")
local help = require("tide.repl.help")
local inspect = require("tide.repl.inspect")
local tide = require("tide")

local nn = tide.nn

local function scope_with(variables)
  local scope = Scope.new()
  scope:declare("tide", tide)
  for name, value in pairs(variables or {}) do
    scope:declare(name, value)
  end
  return scope
end

describe("completion", function()
  local net = nn.Sequential({ nn.Linear(2, 2) })
  local scope = scope_with({
    image = tide.ones(2), net = net, fast = tide.compile(net), sgd = tide.optim.SGD(net:parameters()),
    nest = { { inner = 1 }, ["a b"] = { deep = 1 } }, generator = tide.Generator(),
  })

  for typed, inserted in pairs({
    ["y = ima"] = "ge", ["setmeta"] = "table", ["whi"] = "le", ["string.rev"] = "erse", ["('x'):rev"] = "erse",
    ["nest[1].in"] = "ner", ["nest['a b'].d"] = "eep", ["nothing.x"] = "", ["if x then\n"] = "  ",
    ["image.requ"] = "ires_grad", ["image:unsq"] = "ueeze", ["image[1]:exp():tol"] = "ist", ["image:ndi"] = "",
    ["net:named_par"] = "ameters", ["net[1].wei"] = "ght", ["net[1].weight.sha"] = "pe", ["fast:named_par"] = "ameters",
    ["sgd:zero"] = "_grad", ["generator:manual"] = "_seed", ["tide.nn.Multihead"] = "Attention",
    ["tide.models.resnet5"] = "0", ["tide.autograd.Func"] = "tion", ["?tide.linalg.pin"] = "v",
    ["image:sum(f(1), { keep"] = "dim = ", ["tide.nn.Conv2d(1, 2, { dil"] = "ation = ",
    ["tide.optim.Adam(p, { betas = { 0, 0 }, weight"] = "_decay = ", ["tide.nn.Linear{ in_"] = "features = ",
    ["net:parameters({ rec"] = "urse = ", ["tide.stack({ ima"] = "ge", ['image:to("bf'] = 'loat16"',
  }) do
    it(("of %q"):format(typed), function()
      assert.equal(inserted, (complete(scope, typed)))
    end)
  end

  it("lists the options that have not been given, and a signature after a bracket", function()
    assert.same({ "", "dtype    keepdim" }, { complete(scope, "image:sum({ dim = 1, ") })
    assert.matches("^flatten%(Tensor input, Dim start_dim", select(2, complete(scope, "image:flatten(")))
  end)

  it("finds files", function()
    local folder <close> = checks.temporary_folder()
    assert(require("lfs").mkdir(folder.path .. "/photos"))
    assert.equal("otos/", (complete(scope, ("load('%s/ph"):format(folder.path))))
    assert.equal("", (complete(scope, ("load('%s/none/"):format(folder.path))))
  end)

  it("runs none of the user's code", function()
    local calls = 0
    local function count() calls = calls + 1 end
    local Lazy, looped = nn.Module:extend("Lazy"), {}
    Lazy.__index = count
    local own = scope_with({
      f = count, t = setmetatable({}, { __index = count, __pairs = count, __call = count, __len = count }), m = Lazy(),
      looped = setmetatable(looped, { __index = looped }),
    })
    calls = 0
    for _, typed in ipairs({ "t.", "t.a.", "t[1]:", "f().", "t():", "t(", "f({ ", "m.a.", "m[1].", "looped.a." }) do
      complete(own, typed)
      help.about(own, typed .. "x")
    end
    assert.equal(0, calls)
  end)
end)

describe("?name", function()
  local scope = scope_with({ x = tide.ones(1), mine = function(a, b) return a, b end, net = nn.Linear(1, 1) })

  it("gives signatures and descriptions", function()
    for subject, pattern in pairs({
      ["x:log1p"] = "^log1p%(Tensor input%) %-> Tensor\n  log%(1 %+ x%), accurate near 0%.$",
      ["x:add_"] = "^add_%(.*first argument",
      cross_entropy = "^cross_entropy%(Tensor input, Tensor target",
      ["tide.nn.Linear"] = "^Linear%(integer in_features, integer out_features, boolean bias=true,.*\n  %S",
      net = "^Linear%(",
      ["tide.optim.AdamW"] = "number weight_decay=0%.01.*shrinks the parameters directly",
      ["net:train"] = "^train%(boolean mode=true%)",
      ["tide.time"] = "^time%(%)\n  Wall%-clock seconds",
      ["tide.image"] = "make_grid",
      mine = "^mine%(a, b%)$",
    }) do
      assert.matches(pattern, help.about(scope, subject))
    end
  end)

  it("suggests the nearest name", function()
    assert.same({ nil, 'nothing is called x:summ\n  hint: did you mean "sum"?' }, { help.about(scope, "x:summ") })
  end)
end)

describe("a result", function()
  local function shown(value)
    local file <close> = io.tmpfile()
    return inspect({ value, n = 1 }, file)
  end

  it("shows a table's items and then its sorted fields", function()
    assert.equal('{ 1, "a\\n", [0.5] = {}, ["end"] = true, f = function(x, ...) }',
      shown({ 1, "a\n", [0.5] = {}, ["end"] = true, f = function(x, ...) return x, ... end }))
  end)

  it("summarises the tensors in a table, in the order of a state dict", function()
    local layer = nn.Linear(3, 2)
    nn.init.ones_(layer.bias)
    assert.equal("{ weight = f32[2, 3], bias = f32[2] {1., 1.} }", shown(layer:state_dict()))
  end)

  it("marks cycles, but not what is only shared", function()
    local t, shared = {}, { 1 }
    t.a, t.b, t.t = shared, shared, t
    assert.equal("{ a = { 1 }, b = { 1 }, t = <cycle> }", shown(t))
  end)

  it("stays short for what is long, wide, deep or binary", function()
    local long, wide, deep = {}, {}, {}
    for i = 1, 10000 do
      long[i], wide["k" .. i], deep = i, long, { deep, deep }
    end
    assert.matches("100, %.%.%. 9900 more\n}$", shown(long))
    assert.matches("^\"\\xff\\x00.*%.%.%. %(20000 bytes%)$", shown(("\255\0"):rep(10000)))
    for _, value in ipairs({ long, wide, deep }) do
      assert.is_true(#shown(value) < 4000)
    end
  end)
end)
