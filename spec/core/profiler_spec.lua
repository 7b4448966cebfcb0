local checks = require("spec.support.checks")
local files = require("spec.support.files")
local json = require("dkjson")
local tide = require("tide")
local nn, profile = tide.nn, tide.profiler.profile

local function by_name(rows)
  local named = {}
  for _, row in ipairs(rows) do
    named[row.name] = row
  end
  return named
end

local function labels(report)
  local list = {}
  for i, event in ipairs(report.events) do
    list[i] = ("%s %s %s"):format(event.is_backward and "<" or ">", event.name, event.module)
  end
  return list
end

describe("the profiler", function()
  local model = nn.Sequential({ nn.Tanh(), nn.Sequential({ nn.Sigmoid() }) })

  it("charges each op and its gradient to its module, in a graph too", function()
    local x = tide.ones(1024):requires_grad_()
    for _, run in ipairs({ model, tide.jit.trace(model, x) }) do
      local report = profile(function() run(x):sum():backward() end)
      local seen = labels(report)
      assert.same({ "> tanh Sequential/0", "> sigmoid Sequential/1/0", "> sum " }, { table.unpack(seen, 1, 3) })
      assert.same({ "< sigmoid Sequential/1/0", "< tanh Sequential/0" }, { table.unpack(seen, #seen - 1) })
      local modules = by_name(report:totals("module"))
      assert.same({ 4, 2, 2 },
        { modules.Sequential.calls, modules["Sequential/0"].calls, modules["Sequential/1"].calls })
      assert.equal(4096, report.events[1].bytes)
    end
  end)

  it("counts a fused stage once, under the names of its ops", function()
    local report, y = profile(tide.compile(model), tide.zeros(1 << 16))
    assert.equal(0.5, y[1]:item())
    assert.equal(1, by_name(report:totals())["[tanh+sigmoid]"].calls)
    assert.equal("> tanh+sigmoid Sequential/0", labels(report)[#report.events])
  end)

  it("counts no moment twice", function()
    local Twice = tide.autograd.Function({
      forward = function(_, x) return x * 2 end, backward = function(_, grad) return grad:matmul(grad) end,
    })
    local report = profile(function() Twice(tide.ones(64, 64):requires_grad_()):sum():backward() end)
    local inner, outer = table.unpack(report.events, #report.events - 1)
    assert.same({ "matmul", true, "Function" }, { inner.name, inner.is_backward, outer.name })
    assert.near(outer.seconds - inner.seconds, outer.own_seconds, 1e-9)
  end)

  it("prints tables and writes a Chrome trace", function()
    local report = profile(function(x) x[1] = model(x)[2] end, tide.ones(2))
    assert.matches("^Op +Calls +Forward ms +Backward ms +Share +MB\n[^\n]+\nand 3 more$",
      report:table({ row_limit = 1 }))
    assert.matches("\nSequential/1/0 +1 ", tostring(report))
    local folder <close> = checks.temporary_folder()
    report:export_chrome_trace(folder.path .. "/trace.json")
    local events = json.decode(files.read(folder.path .. "/trace.json")).traceEvents
    assert.same({ 4, "tanh", "X", "assignment" }, { #events, events[1].name, events[1].ph, events[4].name })
    checks.fails(function() report:export_chrome_trace(folder.path .. "/missing/trace.json") end, "missing")
  end)

  it("writes UTF-8 whatever a module's name is", function()
    local folder <close> = checks.temporary_folder()
    local named = tide.nn.Sequential()
    named:add_module("caf\xe9", tide.nn.Tanh())
    profile(named, tide.ones(1)):export_chrome_trace(folder.path .. "/trace.json")
    assert.equal("Sequential/caf?", json.decode(files.read(folder.path .. "/trace.json")).traceEvents[1].args.module)
  end)

  it("follows a deep recursion without reading the whole stack for each op", function()
    local function count(x, left) return left == 0 and x or (count(x + 1, left - 1)) end
    local report, total = profile(count, tide.tensor(0), 10000)
    assert.same({ 10000, 10000 }, { #report.events, total:item() })
  end)

  it("stops when the function fails, and does not nest", function()
    checks.fails(function() profile(profile, print) end, "already")
    assert.same({}, profile(function() end).events)
  end)
end)
