local checks = require("spec.support.checks")

local TIDE = arg[-1]

local function write(path, text)
  assert(assert(io.open(path, "w")):write(text)):close()
end

-- What the REPL prints, on either stream, for `input`, and its exit status.
local function converse(input, words)
  local folder <close> = checks.temporary_folder()
  write(folder.path .. "/input", input)
  local process = assert(io.popen(("cat %s/input | %s %s 2>&1"):format(folder.path, TIDE, words or "")))
  local output = process:read("a")
  return output, select(3, process:close())
end

describe("the REPL on a pipe", function()
  it("prints results and nothing else, and keeps the last in _", function()
    assert.same({ "3\n30\nnil\n31\n1\tnil\t2\n", 0 }, { converse("1 + 2\n_ * 10\nnil\n_ + 1\n\n5;\n1, nil, 2") })
    assert.same({ "", 0 }, { converse("") })
  end)

  it("goes on after an error, names its line, and ends with status 1", function()
    assert.same({ "stdin:3: no\nstdin:4: unexpected symbol near '*'\n4\n", 1 },
      { converse("#!/usr/bin/env tide\nlocal a = 4\nerror('no')\n1 + * 2\na\n") })
    assert.equal('stdin:1: tensor: unknown option "colour"\n', (converse("tide.tensor(1, { colour = 1 })")))
    assert.same({ "stdin:2: 'end' expected (to close 'if' at line 1) near <eof>\n", 1 }, { converse("if x then\n") })
  end)

  it("joins lines that continue a statement, and leaves the others to io.read", function()
    assert.equal('"ab"\n3.0\n"next"\n',
      (converse("local s = 'a'\n  .. 'b'\ns\ntide.ones(3)\n:sum()\n  :item()\nio.read()\nnext\n")))
  end)

  it("answers each line before the next one is written", function()
    local folder <close> = checks.temporary_folder()
    assert(os.execute(("mkfifo %s/input"):format(folder.path)))
    local output <close> = assert(io.popen(("timeout 120 %s <%s/input"):format(TIDE, folder.path)))
    local input <close> = assert(io.open(folder.path .. "/input", "w"))
    for i = 1, 2 do
      input:write(i, " * 2\n"):flush()
      assert.equal(tostring(2 * i), output:read("l"))
    end
  end)

  it("closes <close> variables at the end, the newest first, even past one that fails", function()
    assert.same({ "false\nstdin:2: variable 'n' got a non-closable value\nc\nb\na\n", 1 }, { converse([[
local function on_close(f, s) return setmetatable({}, { __close = function() f(s, 0) end }) end local _ <close> = nil
local _ <close> = tide.no_grad() print(tide.is_grad_enabled()) local n <close> = 1
local x <close> = on_close(function(s) print(s) end, "a")
local x <close> = on_close(function() error(setmetatable({}, { __tostring = function() return "b" end })) end)
local x <close> = on_close(function(s) print(s) end, "c")
exit
print("too far")]]) })
  end)

  it("starts with -i where the script and -e left off, even after an error", function()
    local folder <close> = checks.temporary_folder()
    write(folder.path .. "/s.lua", "#!/bin/tide\nlocal b = a + ...\nerror('here')")
    assert.equal(folder.path .. "/s.lua:3: here\n5\n",
      (converse("b", ("-i -e 'local a = 2' %s/s.lua 3"):format(folder.path))))
  end)

  it("keeps coroutines and modes as they are in a script", function()
    assert.equal("true\t1\tnil\n7\ntrue\n", (converse([[
coroutine.resume(coroutine.create(function(a) return a, nil end), 1)
select(2, pcall(coroutine.wrap(function() error(7) end)))
tide.no_grad(coroutine.wrap(function() return tide.enable_grad(coroutine.wrap(tide.is_grad_enabled)) end))]])))
  end)

  it("times code", function()
    assert.matches("^42\n[%d.]+ %S+s %([%d.]+ %S*s of processor time%)\n7\n$", (converse("%time local a = 7 a * 6\na")))
    assert.matches("^there is no %%tim; ", (converse("%tim 1")))
  end)
end)

describe("%timeit", function()
  it("reports the time of one run, by the clock", function()
    local core, now = require("tide.core"), 0
    local clock = stub(core, "time", function() return now end)
    finally(function() clock:revert() end)
    assert.equal("3 ms per run (median of 7 rounds of 40; best 3 ms)",
      require("tide.repl.timing").repeatedly(function() now = now + 0.003 end))
  end)
end)
