local Terminal = require("spec.support.terminal")
local checks = require("spec.support.checks")

local UP, CTRL_C, CTRL_D = "\27[A", "\3", "\4"

local function open(options)
  local terminal = Terminal.open(options)
  terminal:await("tide> ")
  return terminal
end

local function pasted(text)
  return "\27[200~" .. text:gsub("\n", "\r") .. "\27[201~"
end

-- Presses Ctrl-C once `code` has printed "ready", and returns what follows.
local function interrupt(terminal, code)
  terminal:type(code .. "\r")
  terminal:await("\nready\n")
  terminal:type(CTRL_C)
  return terminal:await("tide> ")
end

describe("the REPL on a terminal", function()
  it("edits lines, continues unfinished ones, and leaves on Ctrl-D with status 0 even after errors", function()
    local terminal <close> = open()
    assert.equal("12\n", terminal:enter("3 * 5\1274"))
    assert.equal("2\n", terminal:enter('#"é"'))
    terminal:type("for i = 1, 2 do\r")
    terminal:await("... ")
    assert.equal("1\n2\n", terminal:enter("print(i) end"))
    assert.equal("stdin:1: no\n", terminal:enter("error('no')"))
    terminal:type(CTRL_D)
    assert.equal(0, select(2, terminal:finish()))
  end)

  it("drops the entry on Ctrl-C, and an unfinished one on Ctrl-D", function()
    local terminal <close> = open()
    for _, key in ipairs({ CTRL_C, CTRL_D }) do
      terminal:type("dropped = true if x then\r")
      terminal:await("... ")
      terminal:type(key)
      terminal:await("tide> ")
      assert.equal("nil\n", terminal:enter("dropped"))
    end
  end)

  it("runs a paste as one entry when Enter is pressed, with its tabs and blank lines intact", function()
    local terminal <close> = open()
    terminal:type(pasted("local n = tide.ones(3)\n\t:sum()\n\nlocal s = [[\ta]]\nprint(n:item(), #s, #'\t')") .. "\r")
    assert.matches("\n3.0\t2\t1\n$", terminal:await("tide> "))
    assert.equal("3\n", terminal:enter("1 + " .. pasted("#s")))
  end)

  it("keeps whole entries in a private history file, which sessions that overlap share", function()
    local home <close> = checks.temporary_folder()
    do
      local first <close> = open({ home = home.path })
      local second <close> = open({ home = home.path })
      first:type("6 *\r")
      first:await("... ")
      first:enter("7")
      second:enter("'later'")
    end
    local third <close> = open({ home = home.path })
    third:type(UP .. UP .. "\r")
    third:await("\n42\ntide> ")
    assert.equal('"later"\n', third:enter("'la" .. UP))
    assert.equal("rw-------", require("lfs").attributes(home.path .. "/.local/state/tide/history", "permissions"))
  end)

  it("completes with Tab, and lists what is ambiguous", function()
    local terminal <close> = open()
    assert.equal("[1, 3]\n", terminal:enter("tide.zeros(2, 3):cumsu\t(1):sum(1, { keep\ttrue }).sha\t"))
    terminal:type("nn.ConvTranspose\t")
    terminal:await("ConvTranspose1d  ConvTranspose2d  ConvTranspose3d\n")
  end)

  it("uses colour, unless NO_COLOR is set or the terminal is dumb", function()
    for environment, has_color in pairs({ [""] = true, ["NO_COLOR=1"] = false, ["TERM=dumb"] = false }) do
      local terminal <close> = open({ environment = environment })
      terminal:enter("tide.plot({ 1, 2 }) tide.image.show(tide.rand(2, 2)) return 1")
      terminal:enter("error()")
      assert.equal(has_color, terminal.raw:find("\27%[[%d;]+m") ~= nil, environment)
    end
  end)

  it("draws two pixels in a character, in 24 bits or in xterm's palette", function()
    local code = "tide.image.show(tide.tensor({ { { 255, 0, 0 } }, { { 0, 95, 255 } } }):byte(), { width = 1 })"
    for environment, expected in pairs({
      ["COLORTERM=truecolor"] = "\27[38;2;255;0;0m\27[48;2;0;95;255m▀\27[0m",
      [""] = "\27[38;5;196m\27[48;5;27m▀\27[0m",
    }) do
      local terminal <close> = open({ environment = environment })
      terminal:enter(code)
      assert.truthy(terminal.raw:find(expected, 1, true), terminal.raw)
    end
  end)

  it("is the only place where libedit is loaded", function()
    local probe = "io.open('/proc/self/maps'):read('a'):find('libedit') ~= nil"
    local terminal <close> = open()
    assert.equal("true\n", terminal:enter(probe))
    assert.equal("false\n", (checks.run(("print(%s)"):format(probe))))
  end)
end)

describe("Ctrl-C at the REPL", function()
  local SPIN = "function spin() print('ready') while true do end end"

  it("stops a loop, closes what it had open, and keeps the locals declared before it", function()
    local terminal <close> = open()
    terminal:enter(SPIN)
    local output = interrupt(terminal, "local kept = 5 do local _ <close> = tide.no_grad() spin() end")
    assert.matches("interrupted!", output)
    assert.equal("5\ttrue\n", terminal:enter("kept, tide.is_grad_enabled()"))
  end)

  it("reaches into coroutines, and stops those that resumed them", function()
    local terminal <close> = open()
    terminal:enter(SPIN)
    for _, code in ipairs({
      "coroutine.wrap(function() coroutine.wrap(spin)() end)()",
      "while true do coroutine.resume(coroutine.create(spin)) coroutine.resume(coroutine.create(spin)) end",
      "coroutine.wrap(coroutine.yield)() pcall(coroutine.wrap(error)) spin()",
    }) do
      assert.matches("interrupted!", interrupt(terminal, code))
    end
  end)

  it("gets past a pcall when it is pressed again", function()
    local terminal <close> = open()
    terminal:enter(SPIN)
    terminal:type("while true do pcall(spin) end\r")
    for _ = 1, 2 do
      terminal:await("ready\n")
      terminal:type(CTRL_C)
    end
    assert.matches("interrupted!", terminal:await("tide> "))
    assert.equal("2\n", terminal:enter("1 + 1"))
  end)

  it("leaves a compiled training step usable", function()
    local terminal <close> = open()
    terminal:enter("local m = nn.Linear(8, 8) local sgd = tide.optim.SGD(m:parameters(), { momentum = 0.9 })")
    terminal:enter("local function step() sgd:zero_grad() m(tide.ones(8)):tanh():sum():backward() sgd:step() end")
    terminal:enter("step = tide.compile(step)")
    for _ = 1, 5 do
      assert.matches("interrupted!", interrupt(terminal, "step() print('ready') while true do step() end"))
      assert.equal("true\n", terminal:enter("step() m.weight:isfinite():all():item()"))
    end
  end)
end)
