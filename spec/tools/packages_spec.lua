local checks = require("spec.support.checks")

-- Runs tools/packages for the lint group on a pretended system that has only `programs`, a table from a name
-- to its shell code. Returns the output, and the exit status.
local function on_system(programs, action)
  local folder <close> = checks.temporary_folder()
  for name, code in pairs(programs) do
    assert(assert(io.open(folder.path .. "/" .. name, "w")):write("#!/bin/sh\n", code, "\n")):close()
  end
  local process = assert(io.popen(([[
    chmod +x %s/* && ln -s $(command -v cat) $(command -v env) $(command -v cp) %s &&
    PATH=%s tools/packages %s lint 2>&1]]):format(folder.path, folder.path, folder.path, action)))
  local output = process:read("a")
  return output, select(3, process:close())
end

local MISSING = "These Debian packages are missing: lua-check\n"

-- One that lacks luacheck, and whose apt-get provides it.
local function debian(user_id)
  return {
    ["clang-format"] = "",
    ["clang-tidy"] = "",
    id = "echo " .. user_id,
    sudo = 'printf "sudo "; exec "$@"',
    ["apt-get"] = 'echo apt-get $1; [ $1 = update ] || cp "$PATH/clang-tidy" "$PATH/luacheck"',
  }
end

describe("setting up packages", function()
  it("says nothing when all are there", function()
    local system = debian(0)
    system.luacheck = ""
    assert.same({ "", 0 }, { on_system(system, "install") })
  end)

  it("names what is missing, updates, and installs it", function()
    local expected = MISSING .. "Installing them with apt-get.\napt-get update\napt-get install\n"
    assert.same({ expected, 0 }, { on_system(debian(0), "install") })
  end)

  it("goes through sudo for anyone but root, and says what to do without it", function()
    local system = debian(1000)
    assert.matches("\nsudo apt%-get update\nsudo apt%-get install\n$", (on_system(system, "install")))
    system.sudo = nil
    local expected = MISSING .. "There is no sudo. As root, run: apt-get update && apt-get install lua-check\n"
    assert.same({ expected, 1 }, { on_system(system, "install") })
  end)

  it("fails if installing did not help", function()
    local system = debian(0)
    system["apt-get"] = ""
    local output, status = on_system(system, "install")
    assert.matches("still cannot be found: lua%-check\n$", output)
    assert.equal(1, status)
  end)

  it("only names what is missing when it checks, or where there is no apt-get", function()
    local system = debian(0)
    local output, status = on_system(system, "check")
    assert.same({ MISSING, 1 }, { output:sub(1, #MISSING), status })
    assert.is_nil(output:find("apt-get update", 1, true))
    system["apt-get"] = nil
    output, status = on_system(system, "install")
    assert.same({ MISSING .. "This system has no apt-get", 1 }, { output:match("^.*apt%-get"), status })
  end)
end)
