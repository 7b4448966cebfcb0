-- The generic op spec is only as good as its check of gradients, so this gives that check wrong ones.
local derivatives = require("spec.support.derivatives")
local tide = require("tide")

local function inputs()
  tide.manual_seed(1)
  math.randomseed(1)
  return { tide.randn(300, { dtype = "float64" }) }
end

describe("the check of gradients", function()
  it("finds one element in 300 that is wrong by 1%", function()
    local leak = tide.zeros(300, { dtype = "float64" })
    leak[7] = 0.01
    assert.error_matches(function()
      derivatives.check(function(x) return { x[1] + leak * x[1]:detach() } end, inputs())
    end, "input 1: the gradient gives the slope")
  end)

  it("finds a gradient that is missing", function()
    assert.error_matches(function()
      derivatives.check(function(x) return { x[1]:detach():exp() } end, inputs())
    end, "the slope 0,")
  end)

  it("finds a wrong second gradient behind a right first one", function()
    local function square(x)
      local fixed = x[1]:detach()
      return { fixed * (2 * x[1] - fixed) }
    end
    derivatives.check(square, inputs())
    assert.error_matches(function() derivatives.check_second(square, inputs()) end, "the gradient gives the slope")
  end)

  it("is not misled by a kink within its first step", function()
    local near_kink = inputs()[1]:sign() * 3e-7
    assert.no_error(function()
      derivatives.check(function(x) return { x[1]:abs() } end, { near_kink })
    end)
  end)
end)
