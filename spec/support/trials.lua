-- Runs a case of spec/support/samples.lua forward and backward, and compares what two such runs produce.
local derivatives = require("spec.support.derivatives")
local map = require("spec.support.map")
local tide = require("tide")

local trials = {}

-- Relative to an element's size plus the typical size in its tensor.
local TOLERANCES = { float64 = 1e-10, float32 = 5e-5, float16 = 1e-2, bfloat16 = 6e-2 }

-- Copies, with the floats in `dtype`.
function trials.cast(tensors, dtype)
  return map(tensors, function(x) return x:is_floating_point() and x:to(dtype, { copy = true }) or x:clone() end)
end

-- The places among `tensors` of those that can have a gradient.
function trials.variable_places(case, tensors)
  local places = {}
  for i, x in ipairs(tensors) do
    if x:is_floating_point() and not case.slots[i].written and not case.op.is_constant then
      places[#places + 1] = i
    end
  end
  return places
end

-- The results that can carry a gradient.
function trials.outputs(case, results)
  local outputs = {}
  for i = 1, results.n do
    if results[i] and results[i]:is_floating_point() and not case.op.auxiliary[i] then
      outputs[#outputs + 1] = results[i]
    end
  end
  return outputs
end

-- The gradients to feed into `outputs`: the same in every run, and exact in every dtype.
local function weights_for(outputs)
  tide.manual_seed(2)
  return map(outputs, function(y) return (tide.randint(-16, 17, y.shape) / 8):to(y.dtype) end)
end

-- Returns a list of { name, value }: the results, the arguments that were written, and the gradients.
-- It uses `tensors` up. The options are `in_place`, `no_grad`, and `arrange`, which remakes each weight.
function trials.run(case, tensors, options)
  options = options or {}
  local places = options.no_grad and {} or trials.variable_places(case, tensors)
  local leaves = map(places, function(place)
    tensors[place] = tensors[place]:detach():requires_grad_()
    return tensors[place]
  end)
  if options.in_place then
    tensors[1] = tensors[1]:clone() -- a leaf cannot be written to
  end
  local results, seen = case:call(tensors, options.in_place), {}
  assert(not options.in_place or results[1] == tensors[1], "the twin does not return its first argument")

  for i = 1, results.n do
    local value = results[i] and (case.op.is_unspecified and results[i]:zeros_like() or results[i]:detach())
    seen[#seen + 1] = value and { name = "result " .. i, value = value }
  end
  for i, slot in ipairs(case.slots) do
    seen[#seen + 1] = slot.written and { name = "written tensor " .. i, value = tensors[i] } or nil
  end
  local outputs = trials.outputs(case, results)
  local weights = weights_for(outputs)
  weights = options.arrange and map(weights, options.arrange) or weights
  for i, grad in ipairs(derivatives.pull_back(outputs, weights, leaves)) do
    seen[#seen + 1] = { name = "the gradient of tensor " .. places[i], value = grad }
  end
  return seen
end

local function mismatch(expected, actual)
  if expected.shape ~= actual.shape then
    return ("has the shape %s, not %s"):format(actual.shape, expected.shape)
  end
  local is_close
  if expected:is_floating_point() and actual:is_floating_point() then
    local tolerance = math.max(TOLERANCES[expected.dtype], TOLERANCES[actual.dtype])
    local wide = expected:double()
    local typical = wide:where(wide:isfinite(), 0):square():sum():item() / math.max(wide:numel(), 1)
    is_close = actual:double():isclose(wide, tolerance, tolerance * math.max(math.sqrt(typical), 0.1), true)
  else
    is_close = actual:eq(expected)
  end
  local wrong = is_close:flatten():logical_not():nonzero()
  if #wrong > 0 then
    local first = wrong[1]:item()
    return ("%s differs in %d places; element %d is %s, not %s"):format(actual.shape, #wrong, first,
      actual:flatten()[first]:item(), expected:flatten()[first]:item())
  end
end

function trials.first_mismatch(expected, actual)
  if #expected ~= #actual then
    return ("got %d tensors, not %d"):format(#actual, #expected)
  end
  for i, item in ipairs(expected) do
    local problem = mismatch(item.value, actual[i].value)
    if problem then
      return item.name .. " " .. problem
    end
  end
end

-- `both(tensors)` makes two runs, which must agree. Rounding can put a value on either side of a step, so a
-- mismatch is tried again with the same sizes and new values; a fault does not go away like that.
function trials.agree(case, what, both)
  local problem
  for _ = 1, 3 do
    problem = trials.first_mismatch(both(case:draw()))
    if not problem then
      return
    end
  end
  error(what .. ": " .. problem, 0)
end

return trials
