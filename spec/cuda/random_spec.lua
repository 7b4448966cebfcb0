local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")

gpu.need(describe, pending)("on a GPU, a random op", function()
  it("draws the CPU's very bits, wherever its tensor starts", function()
    local function draw(device)
      tide.manual_seed(7)
      local x = tide.zeros({ 1003 }, { device = device })
      x:narrow(1, 2, 1001):uniform_()
      return { x:cpu():tobytes(), tide.randint(math.mininteger, math.maxinteger, { 9 }, { device = device }):tolist() }
    end
    assert.same(draw("cpu"), draw("cuda"))
  end)

  it("shuffles as the CPU does", function()
    gpu.check_same(function(device) return tide.randperm(2500, { device = device }) end)
  end)

  it("refuses a parameter that has no meaning, and the GPU goes on", function()
    local x = tide.tensor({ 1, 0 / 0, 0 }):cuda()
    checks.fails(function() return x:poisson():tolist() end, "rates must be finite and not negative, but element 2 is")
    checks.fails(function() return x:bernoulli():tolist() end, "probabilities must be in [0, 1], but element 2 is")
    assert.same({ 1, 0 }, x[{ { 1, 3, 2 } }]:bernoulli():tolist())
  end)
end)
