local checks = require("spec.support.checks")
local tide = require("tide")

describe("random numbers", function()
  it("are the same if an op runs out of memory after drawing them, and is tried again", function()
    assert.same({ "", 0 }, { checks.run([[
      local tide = require("tide")
      local x = tide.ones(1 << 18)
      local function dropped()
        tide.manual_seed(1)
        return tide.nn.functional.dropout(x, 0.5):narrow(1, 1, 64):tobytes()
      end
      local expected = dropped()
      collectgarbage("stop")
      tide.limit_memory(8 << 20)
      for garbage = 16, 27 do
        collectgarbage()
        tide.empty(garbage << 16)
        assert(dropped() == expected)
      end
    ]]) })
  end)

  checks.with_settings_restored()

  it("are Philox4x32-10's", function()
    -- The known answer for a zero key and counter that comes with the Random123 library.
    local words = { 0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8 }
    tide.manual_seed(0)
    for i, draw in ipairs(tide.rand(4):tolist()) do
      assert.equal((words[i] >> 8) / 2 ^ 24, draw)
    end
  end)

  it("depend on the seed and the position, not on threads, size or layout", function()
    local function draw(count, x)
      tide.set_num_threads(count)
      tide.manual_seed(7)
      return x:normal_():flatten():narrow(1, 1, 90000):tobytes()
    end
    local expected = draw(1, tide.empty(90000))
    assert.is_true(expected == draw(3, tide.empty(200001)))
    assert.is_true(expected == draw(2, tide.empty(300, 300).T))
    assert.is_false(tide.equal(tide.rand(9), tide.rand(9)))
  end)

  it("leave Lua's own generator alone", function()
    math.randomseed(1)
    local expected = math.random(1 << 40)
    math.randomseed(1)
    tide.manual_seed(2)
    assert.equal(expected, math.random(1 << 40))
  end)

  for _, dtype in ipairs({ "float32", "float64", "bfloat16" }) do
    it("have the moments of their distribution in " .. dtype, function()
      tide.manual_seed(1)
      local uniform = tide.rand(200000, { dtype = dtype }):double()
      assert.is_true(uniform:min():item() >= 0 and uniform:max():item() < 1)
      checks.near({ 0.5, 1 / 12 }, tide.stack({ uniform:mean(), uniform:var() }), 0.005)
      local normal = tide.randn(200000, { dtype = dtype }):double()
      checks.near({ 0, 1, 1 }, tide.stack({ normal:mean(), normal:var(), (normal ^ 4):mean() / 3 }), 0.02)
      checks.near(0, normal:view(-1, 2):select(2, 1):mul(normal:view(-1, 2):select(2, 2)):mean(), 0.02)
    end)
  end

  it("exclude randint's upper end, and give randperm's positions from 1", function()
    tide.manual_seed(1)
    local draws, positions = tide.randint(-1, 2, { 1000 }), tide.randperm(50):tolist()
    assert.same({ -1, 1 }, { draws:min():item(), draws:max():item() })
    assert.are_not.same(tide.arange(1, 51):tolist(), positions)
    table.sort(positions)
    assert.same(tide.arange(1, 51):tolist(), positions)
  end)

  it("drop out the right share and keep the mean", function()
    tide.manual_seed(1)
    local x = tide.ones(100000)
    local dropped = tide.nn.functional.dropout(x, 0.25)
    checks.near({ 0.25, 1 }, tide.stack({ dropped:eq(0):float():mean(), dropped:mean() }), 0.01)
    assert.equal(0, tide.nn.functional.dropout(x, 1):sum():item())
    assert.is_true(tide.equal(x, tide.nn.functional.dropout(x, 0.25, false)))
  end)
end)
