-- Random programs of views, in-place ops, broadcasting and gradients. TIDE_SEED and TIDE_PROGRAMS choose them.
local assert = require("luassert")
local tide = require("tide")
local F = tide.nn.functional

local programs = {}

local SEED = math.tointeger(tonumber(os.getenv("TIDE_SEED") or "1"))
local PROGRAMS = math.tointeger(tonumber(os.getenv("TIDE_PROGRAMS") or "150"))

-- Each takes two earlier values and a number. Those that cannot apply raise errors, which must agree too.
local STEPS = {
  function(a, b) return a + b end,
  function(a, b) return a * b end,
  function(a, b) return (a * b) + (a * b) end,
  function(a, b, n) return a:sub(b, { alpha = n }) end,
  function(a, _, n) return a * n + 1 end,
  function(a) return a:tanh() end,
  function(a) return a:sigmoid():log() end,
  function(a, b) return tide.where(a:gt(b), a, b * 2) end,
  function(a, b) return a:gt(0) * b end,
  function(a) return a:bfloat16():mul(3):add(0.1):float() end,
  function(a, b) return (a:double() + b):float() end,
  function(a, _, n) return a + tide.arange(a:size(-1)):mul(n):cos() end,
  function(a) return a * tide.ones(a.shape):mul_(2) end,
  function(a, b) return a:mul_(b) end,
  function(a, b) return a:add_(b):relu_() end,
  function(a, _, n) return a:clamp_(-n, n) end,
  function(a, b) return a:copy_(b) end,
  function(a) return a:zero_() end,
  function(a) return a:clone() end,
  function(a) return a:detach() end,
  function(a) return a:transpose(1, -1) end,
  function(a) return a:reshape(-1):mul(2):view(a.shape) end,
  function(a) return a[1] end,
  function(a, _, n) return a[math.floor(n) % #a + 1] end,
  function(a) return a[{ "...", { 1, 1 } }] end,
  function(a, b) return a:expand_as(b) end,
  function(a, b)
    a[-1] = b[1]
    return a
  end,
  function(a) return a:square():sum() end,
  function(a) return (a + 1):sum(-1, true) end,
  function(a) return a:exp():amax(1) end,
  function(a) return a:softmax(-1) * 2 end,
  function(a, b) return a:matmul(b:transpose(1, -1)):tanh() end,
  function(a, b) return F.linear(a, b):relu_() end,
  function(a) return F.dropout(a, 0.3) end,
  function(a) return a + tide.randn_like(a) end,
  function(a, b) return a:gather(-1, b:argsort(-1)) end,
  function(a, b) return a:index_select(1, b:long():flatten()) end,
  function(a, b) return a:long() // b:long() * 0.5 end,
  function(a) return a[a:gt(0)] end,
  function(a, b) return a:sum():item() > 0 and a or b end,
  function(a, b) return tide.cat({ a, b }):narrow(1, 2, #a) end,
  function(a) return a:sum():backward({ retain_graph = true }) or a end,
}

local function new_program(inputs)
  local program = {}
  for i = 1, math.random(25) do
    local function operand() return math.max(inputs + i - math.random(math.random(6)), 1) end
    program[i] = {
      step = STEPS[math.random(#STEPS)],
      left = operand(),
      right = math.random(inputs + i - 1),
      number = math.random(3) == 1 and "varies" or math.random(3),
      is_returned = math.random(5) == 1,
    }
  end
  return program
end

-- All that one call of `f(number, inputs...)` gives and changes, in a form that can be compared.
function programs.observe(f, shapes, call)
  tide.manual_seed(call)
  local inputs = {}
  for i, shape in ipairs(shapes) do
    inputs[i] = tide.randn(shape, { requires_grad = i % 2 == 1 })
  end
  local seen = f(call + 0.5, table.unpack(inputs))
  for _, x in ipairs(inputs) do
    table.move({ x, x.grad or false }, 1, 2, #seen + 1, seen)
  end
  seen[#seen + 1] = tide.rand(1)
  for i, value in ipairs(seen) do
    if tide.is_tensor(value) then
      local canonical = value:detach():nan_to_num(12345) -- a NaN's payload may differ
      seen[i] = { value.dtype, tostring(value.shape), value.requires_grad, canonical:tobytes() }
    end
  end
  return seen
end

-- Calls `check(program, shapes, name)` for each, where `shapes` are those of its inputs.
function programs.each(check)
  for number = 1, PROGRAMS do
    math.randomseed(SEED, number)
    local rows = ({ 1, 3, 70, 200 })[math.random(4)]
    local columns = math.random(2) == 1 and rows or ({ 1, 5, 64, 190 })[math.random(4)]
    local shapes = { { columns }, { rows, 1 }, { rows, columns }, { rows, columns } }
    check(new_program(#shapes), shapes, ("program %d of seed %d"):format(number, SEED))
  end
end

-- Two observed tensors may differ by `tolerance` times the largest element.
local function assert_near(a, b, tolerance)
  assert.same({ table.unpack(a, 1, 3) }, { table.unpack(b, 1, 3) })
  local x, y = tide.frombuffer(a[4], { dtype = a[1] }), tide.frombuffer(b[4], { dtype = b[1] })
  assert.is_true((x - y):abs():max():item() <= tolerance * x:abs():max():item())
end

-- Without a tolerance, the bits must be the same.
function programs.assert_same(expected, actual, name, tolerance)
  for i = 1, math.max(#expected, #actual) do
    local is_same = pcall(assert.same, expected[i], actual[i])
      or tolerance and pcall(assert_near, expected[i], actual[i], tolerance)
    assert(is_same, ("%s differs in result %d"):format(name, i))
  end
end

return programs
