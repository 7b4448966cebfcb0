-- Gradients against finite differences, for a function from a list of float64 tensors to another.
local map = require("spec.support.map")
local tide = require("tide")

local derivatives = {}

-- A difference across a kink is wrong, so any one of these steps may confirm a gradient. A wrong gradient
-- matches at none, since the tolerance is the same for all.
local STEPS = { 1e-6, 1e-7, 1e-8 }
local TOLERANCE, NOISE = 1e-6, 1e-8

local function randoms_like(tensors)
  tide.manual_seed(math.random(0))
  return map(tensors, function(x) return tide.randn(x.shape, { dtype = x.dtype }) end)
end

-- The gradient for each input, with zeros where none flows. Outputs whose weight is false play no part.
function derivatives.pull_back(outputs, weights, inputs, create_graph)
  local roots, seeds = {}, {}
  for i, output in ipairs(outputs) do
    if weights[i] and output.requires_grad then
      roots[#roots + 1], seeds[#seeds + 1] = output, weights[i]
    end
  end
  local options = { allow_unused = true, retain_graph = true, create_graph = create_graph }
  local grads = #roots > 0 and #inputs > 0 and tide.autograd.grad(roots, inputs, seeds, options) or {}
  return map(inputs, function(x, i) return grads[i] or x:zeros_like() end)
end

-- The slope of the weighted outputs when input `index` moves along `direction`, and the outputs' length.
local function difference(f, inputs, weights, index, direction, step)
  local function moved(distance)
    return f(map(inputs, function(x, i) return i == index and x:add(direction, { alpha = distance }) or x end))
  end
  local above, below, slope, squares = moved(step), moved(-step), 0, 0
  for i, weight in ipairs(weights) do
    if weight then
      -- An output that does not move may be infinite, as a masked score is.
      local is_still = above[i]:eq(below[i])
      slope = slope + ((above[i] - below[i]):masked_fill(is_still, 0) * weight):sum():item() / (2 * step)
      squares = squares + above[i]:masked_fill(is_still, 0):square():sum():item()
    end
  end
  return slope, math.sqrt(squares)
end

local function check_slope(f, inputs, weights, index, grad, what)
  local direction = randoms_like({ grad })[1]
  local terms = grad * direction
  local expected, size, slopes = terms:sum():item(), terms:abs():sum():item(), {}
  for i, step in ipairs(STEPS) do
    local slope, length = difference(f, inputs, weights, index, direction, step)
    if math.abs(slope - expected) <= TOLERANCE * size + NOISE * (1 + length) then
      return
    end
    slopes[i] = slope
  end
  error(("%s: the gradient gives the slope %.10g, but differences give %s"):format(what, expected,
    table.concat(slopes, ", ")), 0)
end

-- Only input `alone`, if it is given, requires a gradient.
local function as_leaves(inputs, alone)
  return map(inputs, function(x, i) return x:detach():requires_grad_(alone == nil or i == alone) end)
end

-- Checks all inputs together, then each alone, then the first and the last output alone.
function derivatives.check(f, inputs)
  local leaves = as_leaves(inputs)
  local outputs = f(leaves)
  local weights = randoms_like(outputs)
  for i, grad in ipairs(derivatives.pull_back(outputs, weights, leaves)) do
    check_slope(f, inputs, weights, i, grad, "input " .. i)
  end
  for i = 1, #inputs > 1 and #inputs or 0 do
    local alone = as_leaves(inputs, i)
    local grad = derivatives.pull_back(f(alone), weights, { alone[i] })[1]
    check_slope(f, inputs, weights, i, grad, ("input %d alone"):format(i))
  end
  for _, kept in ipairs(#outputs > 1 and { 1, #outputs } or {}) do
    local one_weight = map(weights, function(weight, i) return i == kept and weight end)
    for i, grad in ipairs(derivatives.pull_back(outputs, one_weight, leaves)) do
      check_slope(f, inputs, one_weight, i, grad, ("input %d, from output %d alone"):format(i, kept))
    end
  end
end

-- Checks the backward pass of `f`, as a function of the inputs followed by the gradients that are fed in.
function derivatives.check_second(f, inputs)
  local function backward(all)
    local leaves = map(inputs, function(_, i)
      return all[i].requires_grad and all[i] or all[i]:detach():requires_grad_()
    end)
    return derivatives.pull_back(f(leaves), { table.unpack(all, #inputs + 1) }, leaves, true)
  end
  local weights = randoms_like(f(inputs))
  derivatives.check(backward, table.move(weights, 1, #weights, #inputs + 1, { table.unpack(inputs) }))
end

return derivatives
