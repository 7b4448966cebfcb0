-- Faults that come back one function at a time, each tried on a whole family.
local checks = require("spec.support.checks")
local tide = require("tide")
local nn, F = tide.nn, tide.nn.functional

describe("an integer that no double holds", function()
  local N = 9007199254740993
  local function zero() return tide.zeros(1, { dtype = "int64" }) end
  local function neighbours() return tide.tensor({ N - 1, N }) end

  for name, compute in pairs({
    full = function() return tide.full({ 1 }, N) end,
    fill_ = function() return zero():fill_(N) end,
    arange = function() return tide.arange(N, N + 1) end,
    randint = function() return tide.randint(N, N + 1, { 1 }) end,
    add = function() return zero() + N end,
    alpha = function() return zero():add(tide.tensor({ 1 }), { alpha = N }) end,
    floor_divide = function() return tide.tensor(3 * N) // 3 end,
    remainder = function() return tide.tensor(N) % (N + 1) end,
    pow = function() return tide.tensor(N) ^ 1 end,
    clamp = function() return zero():clamp(N) end,
    where = function() return tide.where(zero():eq(0), N, zero()) end,
    masked_fill = function() return zero():masked_fill(zero():eq(0), N) end,
    scatter = function() return zero():scatter(1, tide.tensor({ 1 }), N) end,
    pad = function() return F.pad(zero(), { 1, 0 }, "constant", N)[1] end,
    sum = function() return tide.tensor({ N - 1, 1 }):sum() end,
    cumsum = function() return tide.tensor({ N - 1, 1 }):cumsum(1)[2] end,
    matmul = function() return tide.tensor({ N }):matmul(tide.tensor({ 1 })) end,
    max = function() return neighbours():max() end,
    sort = function() return neighbours():sort(1, true)[1] end,
    unique = function() return tide.unique(neighbours())[2] end,
    eq = function() return neighbours()[neighbours():eq(N)] end,
    storage = function() return tide.tensor(neighbours():storage()[2]) end,
  }) do
    it("comes through " .. name, function()
      local result = compute():item()
      assert.same({ "integer", N }, { math.type(result), result })
    end)
  end
end)

describe("a size that is a float", function()
  for name, make in pairs({
    zeros = function(n) return tide.zeros(n) end,
    view = function(n) return tide.ones(4):view(n, -1) end,
    narrow = function(n) return tide.ones(4):narrow(1, 1, n) end,
    topk = function(n) return (tide.ones(4):topk(n)) end,
    subscript = function(n) return tide.ones(4)[{ { 1, n } }] end,
    set_ = function(n) return tide.zeros(0):set_(tide.ones(4), 0, { n }) end,
    Linear = function(n) return nn.Linear(1, n).weight end,
    Conv1d = function(n) return nn.Conv1d(1, 1, { n }).weight[{ 1, 1 }] end,
    LayerNorm = function(n) return nn.LayerNorm({ n }).weight end,
  }) do
    it("must be whole for " .. name, function()
      assert.equal(2, #make(4 / 2))
      checks.fails(function() make(2.5) end, "2.5")
    end)
  end
end)

describe("a tensor in a condition", function()
  it("is true whatever it holds, so only its item can decide", function()
    local no = tide.tensor(1):eq(2)
    assert.same({ true, false }, { no and true, no:item() })
  end)
end)

describe("normalising values far from zero", function()
  local x = tide.tensor({ 10000.0, 10001, 10002, 10003 })
  for name, normalise in pairs({
    BatchNorm1d = function() return nn.BatchNorm1d(1)(x:view(4, 1)) end,
    BatchNorm2d = function() return nn.BatchNorm2d(1)(x:view(1, 1, 2, 2)) end,
    BatchNorm3d = function() return nn.BatchNorm3d(1)(x:view(2, 1, 1, 2, 1)) end,
    InstanceNorm1d = function() return nn.InstanceNorm1d(1)(x:view(1, 1, 4)) end,
    GroupNorm = function() return nn.GroupNorm(1, 2)(x:view(1, 2, 2)) end,
    LayerNorm = function() return nn.LayerNorm(4)(x) end,
    std = function() return (x - x:mean()) / x:std({ correction = 0 }) end,
  }) do
    it("keeps their differences in " .. name, function()
      checks.near({ -1.3416, -0.4472, 0.4472, 1.3416 }, normalise():flatten(), 1e-4)
    end)
  end
end)

describe("a loss between a column and a row", function()
  local row = tide.tensor({ 0.1, 0.2, 0.4 })
  for _, name in ipairs({
    "mse_loss", "l1_loss", "smooth_l1_loss", "huber_loss", "kl_div", "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
  }) do
    it("is an error in " .. name, function()
      checks.fails(function() F[name](row:view(3, 1), row) end, "[3, 1]", "[3]")
    end)
  end
end)
