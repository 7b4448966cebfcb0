local checks = require("spec.support.checks")
local tide = require("tide")

local w = tide.ones(1, { requires_grad = true })

local function records() return (w * 2).requires_grad end

describe("no_grad", function()
  it("covers a call, and passes its arguments and results", function()
    assert.same({ false, nil, 3 }, { tide.no_grad(function(a, b) return records(), a, b end, nil, 3) })
    assert.is_true(records())
  end)

  it("covers a block, and nests with enable_grad", function()
    do
      local _ <close> = tide.no_grad()
      assert.same({ false, true, false }, { records(), tide.enable_grad(records), tide.is_grad_enabled() })
    end
    assert.is_true(records())
  end)

  it("ends with an error", function()
    assert.is_false(pcall(tide.no_grad, error, "stop"))
    assert.is_false(coroutine.resume(coroutine.create(tide.no_grad), error, "stop"))
    assert.is_true(records())
  end)

  it("lapses while its coroutine is suspended", function()
    local resume = coroutine.wrap(tide.no_grad)
    assert.is_false(resume(function()
      coroutine.yield(records())
      return records()
    end))
    assert.is_true(records())
    assert.is_false(resume())
  end)

  it("covers the coroutines that it resumes", function()
    assert.is_false(tide.no_grad(coroutine.wrap(records)))
  end)

  it("gives way to the nearest coroutine's mode, even if that is the older", function()
    local function enabled()
      local _ <close> = tide.enable_grad()
      coroutine.yield()
      return records(), coroutine.wrap(records)(), select(2, coroutine.resume(coroutine.create(records)))
    end
    local wrapped, created = coroutine.wrap(enabled), coroutine.create(enabled)
    wrapped()
    coroutine.resume(created)
    assert.same({ true, true, true }, { tide.no_grad(wrapped) })
    assert.same({ true, true, true, true }, { tide.no_grad(coroutine.resume, created) })
  end)

  it("may be abandoned in a coroutine", function()
    coroutine.wrap(tide.no_grad)(coroutine.yield)
    collectgarbage()
    assert.is_true(records())
  end)

  it("reports a scope that nobody closed", function()
    tide.no_grad()
    collectgarbage()
    checks.fails(records, "modes_spec.lua", "never closed", "<close>")
    assert.is_true(records())
  end)
end)

describe("what takes a function", function()
  it("refuses anything that cannot be called", function()
    local autograd, checkpoint = tide.autograd, tide.utils.checkpoint
    for _, wrong in ipairs({ 3, tide.ones(1), setmetatable({}, {}) }) do
      checks.fails(function() tide.no_grad(wrong) end, "no_grad: expected something to call")
      for _, take in ipairs({ tide.grad, tide.compile, autograd.detect_anomaly, checkpoint.checkpoint }) do
        checks.fails(function() take(wrong) end, "expected a function or a module")
      end
      checks.fails(function() autograd.gradcheck(wrong, tide.ones(1)) end, "gradcheck: expected a function")
    end
    checks.fails(function() checkpoint.checkpoint_sequential(3, 1, tide.ones(1)) end, "layers must be a Sequential")
  end)
end)
