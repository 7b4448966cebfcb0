local checks = require("spec.support.checks")
local tide = require("tide")

local MB = 1 << 20

-- Runs `body` in a fresh process whose collector is in `mode`, and returns the numbers that it prints.
-- The body never calls collectgarbage. `peak()` is the most megabytes in use since it was last called.
local function measure(mode, body)
  local output, status = checks.run(([[
    collectgarbage(%q)
    local tide = require("tide")
    local nn, F = tide.nn, tide.nn.functional
    tide.set_num_threads(1)
    local function peak()
      local bytes = tide.memory_stats().peak
      tide.reset_peak_memory_stats()
      return bytes / (1 << 20)
    end
    %s
    assert(collectgarbage("incremental") == %q, "the collector's mode has changed")
  ]]):format(mode, body, mode))
  assert.equal(0, status, output)
  local numbers = {}
  for word in output:gmatch("%S+") do numbers[#numbers + 1] = tonumber(word) end
  return table.unpack(numbers)
end

-- Every activation is 4 MB. Six are saved for backward, which works on two or three more.
local TRAINING = [[
  local x = tide.randn(1024, 1024)
  local function train(model, steps)
    local optimizer = tide.optim.SGD(model:parameters(), { lr = 1e-9 })
    for _ = 1, steps do
      optimizer:zero_grad()
      model(x):sum():backward()
      optimizer:step()
    end
    return peak()
  end
]]
local LIVE_SET = 4 * (1 + 6 + 3)

for _, mode in ipairs({ "generational", "incremental" }) do
  describe("memory under the " .. mode .. " collector", function()
    it("stays bounded while 40 MB tensors are made and dropped", function()
      local peak, reserved = measure(mode, [[
        for _ = 1, 1000 do tide.empty(10 << 20)[1] = 1 end
        print(peak(), tide.memory_stats().reserved / (1 << 20))
      ]])
      assert.is_true(peak <= 4 * 40 and reserved <= 4 * 40, peak)
    end)

    it("does not keep one step's output through the next", function()
      local peak = measure(mode, [[
        local x = tide.ones(6 << 20, { requires_grad = true })
        local upstream = tide.ones_like(x)
        for _ = 1, 8 do tide.autograd.grad(-x, x, upstream) end
        print(peak())
      ]])
      assert.is_true(peak < 4.5 * 24, peak)
    end)

    it("is reclaimed inside one forward call, and inside no_grad", function()
      local in_forward, in_no_grad = measure(mode, [[
        local Wasteful = nn.Module:extend("Wasteful")
        function Wasteful:forward(x)
          for _ = 1, 1000 do tide.empty_like(x) end
          return peak()
        end
        local x = tide.ones(1 << 20)
        print(Wasteful()(x), tide.no_grad(Wasteful.forward, nil, x))
      ]])
      assert.is_true(in_forward <= 64 and in_no_grad <= 64, in_forward .. " " .. in_no_grad)
    end)

    it("stays flat and near the live set in training", function()
      local early, late = measure(mode, TRAINING .. [[
        local Scaled = nn.Module:extend("Scaled")
        function Scaled:init() self.gain = nn.Parameter(tide.ones(1024)) end
        function Scaled:forward(h)
          for _ = 1, 6 do h = (h * self.gain + 1):relu() end
          return h
        end
        print(train(Scaled(), 10), train(Scaled(), 30))
      ]])
      assert.is_true(early <= 2 * LIVE_SET and late <= 2 * LIVE_SET, early .. " " .. late)
    end)

    it("stays near the live set for a Sequential beside a million tables", function()
      local peak = measure(mode, TRAINING .. [[
        local world, layers = {}, { nn.BatchNorm1d(1024) }
        for i = 1, 1000000 do world[i] = {} end
        for i = 2, 6 do layers[i] = nn.ReLU() end
        layers[7] = nn.AdaptiveAvgPool1d(1)
        print(train(nn.Sequential(layers), 20))
      ]])
      assert.is_true(peak <= 2 * LIVE_SET, peak)
    end)

    it("counts the bookkeeping of tiny tensors", function()
      local peak = measure(mode, [[
        local x = tide.ones(1)
        for _ = 1, 300000 do x = x + 1 end
        print(peak())
      ]])
      assert.is_true(peak <= 8, peak)
    end)
  end)
end

describe("a handle", function()
  local function allocated() return tide.memory_stats().allocated end

  before_each(function() collectgarbage("stop") end)
  after_each(function() collectgarbage("restart") end)

  it("frees its tensor when it is closed", function()
    local before = allocated()
    local escaped
    do
      local x <close> = tide.ones(MB)
      escaped = x
      assert.equal(before + 4 * MB, allocated())
    end
    assert.equal(before, allocated())
    checks.fails(function() return escaped + 1 end, "closed")
    checks.fails(function() return escaped.shape end, "closed")
  end)

  it("spares other handles and views of the same tensor", function()
    local x = tide.ones(2)
    local view
    do
      local _ <close> = x:float()
      local y <close> = x * 2
      view = y[1]
    end
    assert.same({ 2, 2 }, { x:sum():item(), view:item() })
  end)

  it("is not needed by the tape, which frees what it saved as backward passes", function()
    local w = tide.ones(1, { requires_grad = true })
    local before = allocated()
    local loss
    do
      local wide <close> = w:expand(MB)
      local saved <close> = wide:exp()
      loss = saved:sum()
    end
    assert.is_true(allocated() >= before + 4 * MB)
    loss:backward()
    assert.is_true(allocated() < before + MB)
  end)
end)

describe("running out of memory", function()
  it("collects and tries again before it is an error", function()
    local output = checks.run([[
      local tide = require("tide")
      local function fits(bytes) return pcall(function() local _ <close> = tide.empty(bytes // 4) end) end
      local size = 1 << 40
      while not fits(size) do size = size // 2 end
      collectgarbage("stop")
      for _ = 1, 4 do tide.empty(size // 4) end
      print("done")
    ]])
    assert.matches("done\n$", output)
  end)
end)
