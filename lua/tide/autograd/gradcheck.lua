---Checking gradients against finite differences.
local callback = require("tide.autograd.callback")
local core = require("tide.core")
local defer = require("tide.defer")
local errors = require("tide.errors")
local signature = require("tide.signature")

local ops, requires_grad = core.functions, callback.requires_grad
local gradcheck = {}

local PARAMS = {
  { "func", "any" }, { "inputs", "tensor|list" }, "*",
  { "eps", "number", default = 1e-6 }, { "atol", "number", default = 1e-5 }, { "rtol", "number", default = 1e-3 },
  { "raise_exception", "boolean", default = true },
}

---@param values table an array, which may carry `n`
---@param keep fun(x: tide.Tensor): boolean
---@return tide.Tensor[] tensors
---@return integer[] places
local function select_tensors(values, keep)
  local tensors, places = {}, {}
  for i = 1, values.n or #values do
    if core.is_tensor(values[i]) and keep(values[i]) then
      tensors[#tensors + 1], places[#places + 1] = values[i], i
    end
  end
  return tensors, places
end

---@param func function
---@param inputs any[]
---@return tide.Tensor[]
local function float_results(func, inputs)
  local results = table.pack(func(table.unpack(inputs)))
  return (select_tensors(type(results[1]) == "table" and results[1] or results, core.Tensor.is_floating_point))
end

---@param tensors tide.Tensor[]
---@return tide.Tensor
local function flat(tensors)
  local pieces = {}
  for i, x in ipairs(tensors) do
    pieces[i] = x:to_dense():reshape(-1):double()
  end
  return ops.cat(pieces)
end

---@param evaluate fun(): tide.Tensor
---@param x tide.Tensor
---@param eps number
---@return tide.Tensor jacobian with a row for each element of the results
local function by_differences(evaluate, x, eps)
  local data, original, columns = x:detach(), x:detach():clone(), {}
  local _ <close> = defer(function() data:copy_(original) end)
  local function shifted(element, step)
    local values = original:reshape(-1):clone()
    values[element]:add_(step)
    data:copy_(values:view(x.shape))
    return evaluate():detach()
  end
  for element = 1, x:numel() do
    columns[element] = (shifted(element, eps) - shifted(element, -eps)) / (2 * eps)
  end
  return ops.stack(columns, 2)
end

---@param evaluate fun(): tide.Tensor
---@param x tide.Tensor
---@return tide.Tensor jacobian
local function by_backward(evaluate, x)
  local y, rows = evaluate(), {}
  for element = 1, y:numel() do
    local grad = y.requires_grad and core.backward({ y[element] }, {}, true, false, { x }, true)[1]
    rows[element] = flat({ grad or x:zeros_like() })
  end
  return ops.stack(rows)
end

---@param owner string
---@param func function
---@param inputs any[]
---@param args table<string, any>
---@return boolean
local function compare(owner, func, inputs, args)
  local _ <close> = core.open_mode("no_grad", false)
  local variables, places = select_tensors(inputs, requires_grad)
  errors.check(#variables > 0, "%s: no input requires a gradient", owner)
  local function evaluate()
    local results = float_results(func, inputs)
    errors.check(#results > 0, "%s: the function returned no floating-point tensor", owner)
    return flat(results)
  end
  for i, x in ipairs(variables) do
    errors.check(x.dtype == "float64" or args.eps > 1e-5,
      "%s: input %d is %s, which is too coarse for a step of %g\n  hint: use double()", owner, places[i],
      errors.describe(x), args.eps)
    if x:numel() > 0 and evaluate():numel() > 0 then
      local actual, expected = by_backward(evaluate, x), by_differences(evaluate, x, args.eps)
      local wrong = (~actual:isclose(expected, args.rtol, args.atol)):nonzero():tolist()[1]
      if wrong then
        errors.check(not args.raise_exception, "%s: the derivative of element %d of the results by element %d of "
          .. "input %d is %.6g\n  finite differences give %.6g", owner, wrong[1], wrong[2], places[i],
          actual[wrong]:item(), expected[wrong]:item())
        return false
      end
    end
  end
  return true
end

---@param inputs tide.Tensor|any[]
---@return any[]
local function as_list(inputs)
  return type(inputs) == "table" and inputs or { inputs }
end

local first_args, second_args = signature("gradcheck", PARAMS), signature("gradgradcheck", PARAMS)

---Whether the gradients of `func(inputs...)` are right, for each input that requires one. If not, that is an error
---unless `raise_exception` is false.
---@param ... any func, inputs, and eps, atol, rtol and raise_exception by name
---@return boolean
function gradcheck.gradcheck(...)
  local args = first_args(...)
  errors.check_callable(args.func, "gradcheck")
  return compare("gradcheck", args.func, as_list(args.inputs), args)
end

---The same for second derivatives.
---@param ... any as for `gradcheck`
---@return boolean
function gradcheck.gradgradcheck(...)
  local args = second_args(...)
  errors.check_callable(args.func, "gradgradcheck")
  local _ <close> = core.open_mode("no_grad", false)
  local inputs = as_list(args.inputs)
  local function result()
    return flat(float_results(args.func, inputs))
  end
  local first = result()
  local seed = ops.linspace(0.5, 2, first:numel(), { dtype = "float64", device = first.device }):requires_grad_()
  local function gradients()
    local grads = core.backward({ result() }, { seed }, true, true, (select_tensors(inputs, requires_grad)), true)
    return table.unpack(grads, 1, #inputs)
  end
  return compare("gradgradcheck", gradients, table.move({ seed }, 1, 1, #inputs + 1, { table.unpack(inputs) }), args)
end

return gradcheck
