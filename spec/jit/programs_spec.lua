-- The graph of a random program must do, on other inputs, what the program does.
--   TIDE_SEED=7 TIDE_PROGRAMS=5000 build/tide spec/run.lua spec/jit/programs_spec.lua
local programs = require("spec.support.programs")
local tide = require("tide")

-- The program as a function, without the lines that are `skipped`. It notes in `place` which line it has reached.
local function as_function(program, skipped, place)
  return function(...)
    local values, returned = { ... }, {}
    for i, line in ipairs(program) do
      place.line = i
      local left, number = values[line.left], line.number == "varies" and 1.5 or line.number
      values[#values + 1] = skipped[i] and left or line.step(left, values[line.right], number)
      returned[#returned + 1] = line.is_returned and values[#values] or nil
    end
    returned[#returned + 1] = values[#values]
    return returned
  end
end

local function with_backward(f)
  return function(_, ...)
    local returned = f(...)
    local last = returned[#returned]
    returned[#returned + 1] = last.requires_grad and pcall(last.backward, last:sum())
    return returned
  end
end

-- Leaves out each line that fails or that a trace refuses, until there is none.
local function traceable(program, shapes)
  local skipped, place, graph = {}, {}, nil
  local f = as_function(program, skipped, place)
  local function trace(_, ...)
    graph = tide.jit.trace(f, ...)
    return {}
  end
  while not pcall(programs.observe, trace, shapes, 1) do
    assert(not skipped[place.line], "the trace fails outside the program's lines")
    skipped[place.line] = true
  end
  return f, graph
end

local function simplified(graph)
  for _, pass in ipairs({ "fold_constants", "eliminate_common_subexpressions", "eliminate_dead_code" }) do
    tide.jit.passes[pass](graph)
  end
  return graph
end

describe("the trace of a random program", function()
  it("gives its values, gradients and draws, also when parsed, simplified or compiled", function()
    local compared, total = 0, 0
    programs.each(function(program, shapes, name)
      local f, graph = traceable(program, shapes)
      local text = graph:text({ weights = true })
      local is_valid, expected = pcall(programs.observe, with_backward(f), shapes, 2)
      for version, run in pairs({
        traced = graph, parsed = tide.jit.parse(text), simplified = simplified(tide.jit.parse(text)),
        compiled = tide.compile(graph),
      }) do
        local has_run, actual = pcall(programs.observe, with_backward(run), shapes, 2)
        total, compared = total + 1, compared + (has_run and is_valid and 1 or 0)
        if not is_valid then -- but an op that fails may be dead code
          assert(not has_run or version == "simplified", ("%s, %s, does not fail"):format(name, version))
        elseif has_run then
          -- Merging two nodes changes the order in which their gradients are added.
          programs.assert_same(expected, actual, ("%s, %s,"):format(name, version), version == "simplified" and 1e-6)
        else
          assert(actual:find("prim::Guard", 1, true), ("%s, %s, fails: %s"):format(name, version, actual))
        end
      end
    end)
    assert.is_true(compared > 0.8 * total)
  end)
end)
