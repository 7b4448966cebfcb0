local checks = require("spec.support.checks")
local tide = require("tide")

describe("a progress bar", function()
  -- Its clock gains four seconds at each step.
  local SCRIPT = [[
    local tide, core, now = require("tide"), require("tide.core"), 0
    function core.time() return now end
    function core.terminal_columns() return %s end
    local bar <close> = tide.progress(40, "training", { unit = "images" })
    for step = 1, 4 do
      now = now + 4
      bar:advance(2, { loss = tide.tensor(1 / step), epoch = 1 })
    end]]

  local function output(columns, environment)
    return (checks.run(SCRIPT:format(columns), "TERM=xterm NO_COLOR= " .. (environment or "")))
  end

  it("writes an occasional plain line to a log, and a last one", function()
    assert.equal("training   6/40  0.50 images/s  1:08 left  epoch 1  loss 0.3333\n"
      .. "training   8/40  0.50 images/s  in 0:16  epoch 1  loss 0.25\n", output(nil))
  end)

  it("redraws one line on a terminal, in colour unless NO_COLOR is set", function()
    local coloured, plain = output(120), output(120, "NO_COLOR=1")
    assert.matches("^[^\n]*\n$", coloured)
    assert.matches("\27[36m", coloured, 1, true)
    assert.matches("\rtraining  " .. ("━"):rep(6) .. ("╌"):rep(24) .. "   8/40", plain, 1, true)
    assert.is_nil(plain:find("\27%[%d+m"))
  end)

  it("never reaches the edge of a narrow terminal", function()
    for _, columns in ipairs({ 20, 72 }) do
      for line in output(columns, "NO_COLOR=1"):gmatch("\r([^\27]*)") do
        assert.is_true(utf8.len(line) < columns, line)
      end
    end
  end)

  it("takes a file for a log, and a total of nothing", function()
    local stream <close> = io.tmpfile()
    tide.progress(0, { stream = stream }):close()
    stream:seek("set")
    assert.matches("^0/0  0.00 steps/s  in %d+:%d%d\n$", stream:read("a"))
  end)

  it("refuses what is not a count or a file", function()
    checks.fails(function() tide.progress(-1) end, "total", "-1")
    checks.fails(function() tide.progress(1, { stream = "log.txt" }) end, "open file", "log.txt")
    checks.fails(function() tide.progress(1):advance(0.5) end, "count must be an integer")
  end)
end)
