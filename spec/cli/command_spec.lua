local checks = require("spec.support.checks")
local tide = require("tide")

local TIDE = arg[-1]

-- Returns what a shell command prints, on either stream, and its exit status.
local function shell(command)
  local process = assert(io.popen(("(%s) 2>&1 </dev/null"):format(command)))
  local output = process:read("a")
  return output, select(3, process:close())
end

local function run(words)
  return shell(TIDE .. " " .. words)
end

-- Runs `code` as a file, whose path is shown as SCRIPT. `words` has %s where the path goes.
local function run_script(code, words)
  local folder <close> = checks.temporary_folder()
  local path = folder.path .. "/s.lua"
  assert(assert(io.open(path, "w")):write(code)):close()
  local output, status = run((words or "%s"):format(path))
  return output:gsub(path:gsub("%p", "%%%0"), "SCRIPT"), status
end

describe("the tide command", function()
  it("gives a script its arguments in ... and in arg, with earlier words at negative indices", function()
    local code = "print(arg[-3], arg[-2], arg[-1], arg[0], #arg, arg[2], ...)"
    local expected = TIDE .. "\t-e\tx=1\tSCRIPT\t3\tb c\t--help\tb c\t-e\n"
    assert.same({ expected, 0 }, { run_script(code, "-e x=1 %s --help 'b c' -e") })
  end)

  it("names the nested module in which any error happened, once", function()
    local code = [[
      local nn = require("tide").nn
      local Broken = nn.Module:extend("Broken")
      function Broken:forward(x) return %s end
      nn.Sequential({ nn.Identity(), nn.Sequential({ Broken() }) })()]]
    for _, fault in ipairs({ "x.size", "require('tide').relu(x)" }) do
      local output = run_script(code:format(fault))
      assert.equal(1, select(2, output:gsub("\n  in 1%.0 %(Broken%)", "")), output)
    end
  end)

  it("runs each -e in order, before the script", function()
    assert.same({ "6\n", 0 }, { run_script("print(x)", "-e 'x = 2' '-ex = x * 3' %s") })
  end)

  it("lets -e use tide without require, and sets no global for it", function()
    assert.same({ "3.0\tnil\n", 0 }, { run("-e 'print(tide.ones(3):sum():item(), _G.tide)'") })
    assert.same({ "nil\n", 0 }, { run_script("print(tide)") })
  end)

  it("reads the script from standard input for -, but not after --", function()
    assert.same({ "-\ta\n", 0 }, { shell(("echo 'print(arg[0], ...)' | %s - a"):format(TIDE)) })
    assert.matches("^tide: cannot open %-", (run("-- -")))
  end)

  it("suggests the command that a missing script resembles", function()
    assert.same({ 'tide: there is no command or script trian\n  hint: did you mean "train"?\n', 1 }, { run("trian") })
  end)

  it("skips a shebang line and still counts it", function()
    assert.matches("^tide: SCRIPT:2: here\n", (run_script("#!/usr/bin/env tide\nerror('here')")))
  end)

  it("exits with 1 after any error, with the status given to os.exit, and otherwise with 0", function()
    assert.same({ "", 0 }, { run_script("return 5") })
    assert.same({ "", 7 }, { run("-e 'os.exit(7)'") })
    assert.same({ "tide: SCRIPT:1: unexpected symbol near '='\n", 1 }, { run_script("= 1") })
    assert.equal(1, select(2, run("no_such_file.lua")))
    local output, status = run_script("print('too far')", "-e 'error()' %s")
    assert.same({ nil, 1 }, { output:find("too far"), status })
  end)

  it("closes the state on the way out, so finalisers run", function()
    assert.same({ "bye\n", 0 }, { run_script("kept = setmetatable({}, { __gc = function() print('bye') end })") })
  end)

  it("shows only the user's frames in a traceback", function()
    local output = run_script([[
      local tide = require("tide")
      local function inner() tide.tensor({ 1 }, { colour = 1 }) end
      tide.no_grad(function() inner() end)
    ]])
    assert.equal('tide: SCRIPT:2: tensor: unknown option "colour"\nstack traceback:\n'
      .. "\tSCRIPT:2: in upvalue 'inner'\n\tSCRIPT:3: in local 'f'\n\tSCRIPT:3: in main chunk\n", output)
  end)

  it("shortens the traceback of a stack overflow", function()
    local output, status = run_script("local function f() return 1 + f() end f()")
    assert.matches("stack overflow.*\n\t%.%.%.\n$", output)
    assert.same({ true, 1 }, { #output < 2000, status })
  end)

  it("prints error objects as lua5.4 does", function()
    assert.equal("tide: mine\n", (run_script("error(setmetatable({}, { __tostring = function() return 'mine' end }))")))
    assert.matches("^tide: %(error object is a table value%)\n.*in function 'error'", (run_script("error({})")))
    assert.matches("^tide: 42\n", (run_script("error(42)")))
  end)

  it("turns Ctrl-C into an error that closes what is open, and dies of a second one", function()
    local interrupt_self = [[
      local pid = io.open("/proc/self/stat"):read("n")
      local function spin() io.popen("kill -INT " .. pid):close() while true do end end
    ]]
    local output, status = run_script(interrupt_self
      .. "local _ <close> = setmetatable({}, { __close = function() print('closed') end }) spin()")
    assert.matches("^closed\ntide: [^\n]*interrupted!", output)
    assert.equal(1, status)

    output, status = run_script(interrupt_self .. "pcall(spin) spin()")
    assert.is_nil(output:find("interrupted!"))
    assert.is_true(status == 2 or status == 130, "the status of SIGINT, with or without a shell between")
  end)

  it("prints its version and its usage", function()
    assert.same({ "tide " .. tide.version .. "\n", 0 }, { run("--version") })
    local usage, status = run("--help")
    assert.same({ 1, 0 }, { (usage:find("^usage: tide")), status })
    assert.same({ "tide: unknown option '--nope'\n" .. usage, 1 }, { run("--nope") })
    assert.same({ "tide: -e needs code to run\n" .. usage, 1 }, { run("-e") })
  end)

  it("describes the machine for info", function()
    local output, status = shell("OMP_NUM_THREADS=1 " .. TIDE .. " info")
    assert.equal(0, status)
    assert.matches("\ndevices +cpu\ninstruction set +%w+ %(available: baseline.*\nthreads +1\n.*/libtide%.so\n", output)
    assert.matches("OpenBLAS: /[^\n]*openblas", output)
    assert.matches("codecs: /[^\n]*/libtide%-codecs%.so\n", output)
    assert.same({ "tide info: takes no arguments, but got 'x'\n", 1 }, { run("info x") })
  end)

  it("has --help for every command that its own help lists", function()
    local count = 0
    for name in run("--help"):match("\ncommands:(.*)"):gmatch("\n  (%l+)") do
      local usage, status = run(name .. " --help")
      assert.same({ name, 0 }, { usage:match("^Usage: tide (%l+)"), status })
      count = count + 1
    end
    assert.equal(7, count)
  end)
end)
