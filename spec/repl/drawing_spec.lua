local checks = require("spec.support.checks")
local tide = require("tide")

-- What `draw` writes to a file, given its arguments and then its options.
local function drawn(draw, ...)
  local args = table.pack(...)
  local file <close> = io.tmpfile()
  args[args.n].stream = file
  draw(...)
  file:seek("set")
  return file:read("a")
end

describe("tide.plot", function()
  local function plot(...)
    local options = select(-1, ...)
    options.width, options.height = 20, 2
    return drawn(tide.plot, ...)
  end

  it("puts points at the corners of their ranges, with labelled axes", function()
    assert.equal("   T\n1 ┤                ⠈\n0 ┤⡀\n  └┬───────┬───────┬\n   10     15      20\n",
      plot({ 10, 20 }, { 0, 1 }, { kind = "scatter", title = "T" }))
  end)

  it("joins points, except across what is not finite", function()
    assert.matches("⠉⠉⠉⠉⠉⠉⠉⠉⠉", plot({ 1, 1, 0 / 0, 0 }, { x = { 0, 9, 10, 16 } }))
    assert.matches("^1 ┤⠁\n0 ┤ +⢀\n", plot({ 1, math.huge, 0 }, {}))
  end)

  it("draws tensors, lists and lists of scalars alike", function()
    local x = tide.tensor({ 1.0, 3, 2 }, { requires_grad = true })
    assert.equal(plot({ 1, 3, 2 }, {}), plot(x, {}))
    assert.equal(plot({ 1, 3, 2 }, {}), plot(x:unbind(1), {}))
    assert.equal(plot({ { 1, 2 }, { 4, 3 } }, {}), plot(tide.tensor({ { 1, 4 }, { 2, 3 } }), {}))
  end)

  it("tells named series apart without colour", function()
    assert.matches("^1 ┤xx+\n0 ┤••.*\n   • a  x b\n$", plot({ b = { 1, 1 }, a = { 0, 0 } }, {}))
  end)

  it("has a logarithmic scale, and counts for a histogram", function()
    assert.matches("^100 ┤.*\n  1 ┤", plot({ 1, 0, 100 }, { log = true }))
    assert.matches("^4 ┤⡏⠉.*⢹\n0 ┤⡇ +⠘⠒.*⢲\n", plot({ 1, 1, 1, 1, 2 }, { kind = "histogram", bins = 2 }))
  end)

  it("copes with any range", function()
    for _, values in ipairs({ { 0, 0 }, { -1.7e308, 1.7e308 }, { 5e-324, 0 }, { 5e-324 }, { 1, 1 + 2 ^ -52 } }) do
      assert.is_nil(plot(values, {}):find("[ni][an][nf]"))
    end
  end)

  it("refuses what it cannot draw", function()
    checks.fails(function() tide.plot({}) end, "no finite")
    checks.fails(function() tide.plot({ 1, 2 }, { 1 }) end, "x has 2 values, but y has 1")
    checks.fails(function() tide.plot({ 1, "2" }) end, 'item 2 of y is the string "2"')
    checks.fails(function() tide.plot(tide.ones(2, 2, 2)) end, "f32[2, 2, 2]")
  end)
end)

describe("tide.image.show", function()
  local RAMP = tide.tensor({ { 0, 0.25, 0.5, 0.75, 1 } })

  it("draws shades where there is no colour, for any layout and dtype", function()
    local color = RAMP:expand(3, 2, 5)
    for _, image in ipairs({ RAMP, RAMP * 8 - 3, (RAMP * 4):long(), color, (color * 255):byte():permute(2, 3, 1) }) do
      assert.equal(" ░▒▓█\n", drawn(tide.image.show, image, { width = 5 }))
    end
  end)

  it("shrinks to 80 by 24, and lays a batch out as a grid", function()
    assert.equal(("█"):rep(80) .. "\n", drawn(tide.image.show, tide.ones(20, 800), {}))
    assert.equal(("█\n"):rep(22), drawn(tide.image.show, tide.ones(440, 10), {}))
    assert.equal(("%s\n  ██  ██  \n%s\n"):format((" "):rep(10), (" "):rep(10)),
      drawn(tide.image.show, tide.ones(2, 1, 2, 2), { width = 10 }))
  end)

  it("refuses what is not an image", function()
    checks.fails(function() tide.image.show(tide.ones(3)) end, "f32[3]")
    checks.fails(function() tide.image.show(tide.ones(0, 3)) end, "no pixels")
    checks.fails(function() tide.image.show(tide.ones(2, 2), { width = 100000 }) end, "too many")
  end)
end)
