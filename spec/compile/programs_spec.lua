-- Random programs must give, compiled, the very bits that they give eagerly.
--   TIDE_SEED=7 TIDE_PROGRAMS=5000 build/tide spec/run.lua spec/compile/programs_spec.lua
local core = require("tide.core")
local programs = require("spec.support.programs")
local tide = require("tide")

local function execute(program, number, ...)
  local values, returned, count = { ... }, {}, select("#", ...)
  for i, line in ipairs(program) do
    local ok, result = pcall(line.step, values[line.left], values[line.right],
      line.number == "varies" and number or line.number)
    values[count + i] = ok and result or values[line.left]
    returned[i] = not ok and result:match("^[^\n]*") or line.is_returned and result or false
  end
  local last = values[#values]
  returned[#returned + 1] = last:detach()
  if last.requires_grad then
    returned[#returned + 1] = pcall(last.backward, last:sum())
  end
  for i = count + 1, #values do -- what is not returned may then be optimised away
    local is_seen = program[i - count].is_returned
    for _, other in ipairs(table.move(returned, 1, #returned, count + 1, { ... })) do
      is_seen = is_seen or rawequal(other, values[i])
    end
    core.close(not is_seen and values[i])
  end
  return returned
end

describe("a random program", function()
  it("gives the same values, gradients, errors and draws when compiled", function()
    programs.each(function(program, shapes, name)
      local function f(...) return execute(program, ...) end
      local compiled = tide.compile(f)
      for call = 1, 3 do
        programs.assert_same(programs.observe(f, shapes, call), programs.observe(compiled, shapes, call),
          ("call %d of %s"):format(call, name))
      end
      compiled:graph():lint({ strict = true })
    end)
  end)
end)
