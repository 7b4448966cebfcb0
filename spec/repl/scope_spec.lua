local Scope = require("tide.repl.scope")
local entry = require("tide.repl.entry")

-- Runs each entry in one scope, and returns the values of the last. Errors in the others are ignored.
local function session(...)
  local scope, entries = Scope.new(), { ... }
  local function run(code)
    return assert(scope:load(entry.to_lua(code), "=entry"))()
  end
  for i = 1, #entries - 1 do
    pcall(run, entries[i])
  end
  return run(entries[#entries])
end

describe("the REPL's locals", function()
  it("last, without becoming globals", function()
    assert.same({ 3, nil }, { session("local a = 2", "a + 1, _G.a") })
    assert.same({ 1, nil, 3 }, { session("local a, b = 1 local c; c = 3", "a, b, c") })
    assert.equal(120, session("local function f(n) return n < 2 and 1 or n * f(n - 1) end", "f(5)"))
  end)

  it("are shared with closures in both directions", function()
    assert.same({ 11, 11 }, { session("local n = 0", "local function f() n = n + 1 return n end", "n = 10", "f(), n") })
  end)

  it("shadow, so that earlier closures keep the earlier variable", function()
    assert.same({ 1, 2 }, { session("local a = 1", "local function f() return a end", "local a = a + 1", "f(), a") })
    assert.is_nil(session("local print = nil", "print"))
  end)

  it("stay constant", function()
    assert.equal(10, session("local k <const> = 5", "k * 2"))
    assert.error_matches(function() session("local k <const> = {}", "k = 1") end, "assign to const variable 'k'")
    assert.equal(2, session("local k <const> = 1", "local k = k", "k = k + 1", "k"))
    assert.equal(1, session("local k <const> n = nil local m = 1", "m"))
  end)

  it("are only the outermost ones", function()
    assert.same({}, { session("do local a = 1 end for b = 1, 2 do local c = 1 end repeat local d = 1 until d",
      "local s = 'local e = 1' --[=[ ]] local f = 1 ]=] local g = function() local h = 1 end", "a, b, c, d, e, f, h") })
  end)

  it("are kept up to an error, a jump or a return", function()
    assert.same({ 1, nil }, { session("local a = 1 error() local b = 2", "a, b") })
    assert.equal(1, session("local a = 1", "local a = error()", "a"))
    assert.equal(3, session("local i = 0 ::again:: i = i + 1 if i < 3 then goto again end return", "i"))
    assert.equal(1, session("local a = 1 -- a comment", "a -- another"))
  end)

  it("can outnumber the 200 of a function", function()
    local entries = {}
    for i = 1, 300 do
      entries[i] = ("local v%d = %d"):format(i, i)
    end
    entries[301] = "v1 + v300"
    assert.equal(301, session(table.unpack(entries)))
  end)

  it("include _ENV", function()
    assert.equal(4, session("local _ENV = { x = 4 }", "x"))
  end)

  it("can be added to real files", function()
    local sources = require("tide.command").sources()
    for _, name in ipairs({ "repl/lexer", "repl/init", "nn/layer", "autograd/init" }) do
      assert(Scope.new():load(entry.to_lua(sources[("@[tide]/%s.lua"):format(name)]), name))
    end
  end)
end)

describe("an entry", function()
  it("is unfinished only if more lines could make it valid", function()
    for _, code in ipairs({ "if x then", "f(1,", "1 +", "x =", "s = [[", "--[[", "x = 1 y *", "%time do", "x:" }) do
      assert.is_true(entry.is_unfinished(code .. "\n"), code)
    end
    for _, code in ipairs({ "", "x", "x, y", "x;", "x = 1 y", "'open", "end", "x y z", "x = = 1", "?f(", "-- do" }) do
      assert.is_false(entry.is_unfinished(code .. "\n"), code)
    end
  end)
end)
