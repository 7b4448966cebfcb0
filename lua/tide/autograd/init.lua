---Gradients, and the modes that decide whether they are recorded.
local core = require("tide.core")
local defer = require("tide.defer")
local errors = require("tide.errors")
local is_callable = require("tide.is_callable")
local signature = require("tide.signature")

---@class tide.autograd
local autograd = {}

---@param value tide.Tensor|tide.Tensor[]|nil
---@return tide.Tensor[]
local function as_list(value)
  return type(value) == "table" and value or { value }
end

---@param owner string
---@param outputs tide.Tensor|tide.Tensor[]
---@param gradients tide.Tensor|tide.Tensor[]|nil
---@param args {retain_graph: boolean?, create_graph: boolean}
---@return tide.Tensor[] roots
---@return tide.Tensor[] seeds
---@return boolean retain_graph
local function plan_pass(owner, outputs, gradients, args)
  local roots, seeds = as_list(outputs), as_list(gradients)
  errors.check(#roots > 0, "%s: there are no outputs", owner)
  errors.check(#seeds <= #roots, "%s: got %d gradients for %d outputs", owner, #seeds, #roots)
  if args.retain_graph == nil then
    return roots, seeds, args.create_graph
  end
  return roots, seeds, args.retain_graph
end

local NO_SEEDS = {}
local RETAIN_GRAPH = { "retain_graph", "boolean", optional = true }
local CREATE_GRAPH = { "create_graph", "boolean", default = false }

local backward_args = signature("backward", {
  { "tensors", "tensor|list" }, { "grad_tensors", "tensor|table", optional = true }, RETAIN_GRAPH, CREATE_GRAPH,
})

---Adds to `grad` of every leaf that `tensors` were computed from.
---@overload fun(tensors: tide.Tensor|tide.Tensor[], opts?: {grad_tensors?: tide.Tensor|tide.Tensor[], retain_graph?: boolean, create_graph?: boolean})
function autograd.backward(...)
  local args = backward_args(...)
  local roots, seeds, retain_graph = plan_pass("backward", args.tensors, args.grad_tensors, args)
  core.backward(roots, seeds, retain_graph, args.create_graph)
end

local method_args = signature("backward", {
  { "self", "tensor" }, { "gradient", "tensor", optional = true }, RETAIN_GRAPH, CREATE_GRAPH,
})

---`y:backward(gradient, retain_graph, create_graph)`
---@param ... any
function autograd.backward_method(...)
  if select("#", ...) == 1 and core.is_tensor(...) then -- as in every training step, so it spares the parsing
    core.backward({ ... }, NO_SEEDS, false, false)
    return
  end
  local args = method_args(...)
  local roots, seeds, retain_graph = plan_pass("backward", args.self, args.gradient, args)
  core.backward(roots, seeds, retain_graph, args.create_graph)
end

local grad_args = signature("grad", {
  { "outputs", "tensor|list" }, { "inputs", "tensor|list" }, { "grad_outputs", "tensor|table", optional = true },
  RETAIN_GRAPH, CREATE_GRAPH, "*", { "allow_unused", "boolean", default = false },
})

---The gradient of `outputs` with respect to each of `inputs`. No tensor's `grad` changes.
---@param ... any outputs, inputs, grad_outputs, retain_graph, create_graph, and allow_unused by name
---@return {[integer]: tide.Tensor, n: integer}
function autograd.grad(...)
  local args = grad_args(...)
  local roots, seeds, retain_graph = plan_pass("grad", args.outputs, args.grad_outputs, args)
  local inputs = as_list(args.inputs)
  local grads = core.backward(roots, seeds, retain_graph, args.create_graph, inputs, args.allow_unused)
  grads.n = #inputs
  return grads
end

---@param name string
---@param no_grad boolean
---@return fun(f?: function, ...: any): ...
local function mode(name, no_grad)
  return function(...)
    if select("#", ...) == 0 then
      return core.open_mode("no_grad", no_grad, true)
    end
    local f = ...
    if not is_callable(f) then
      errors.raise("%s: expected something to call, or no argument, but got %s", name, errors.describe(f))
    end
    local _ <close> = core.open_mode("no_grad", no_grad)
    return f(select(2, ...))
  end
end

---Calls `f(...)` without recording; with no argument, returns a scope for a `<close>` variable.
autograd.no_grad = mode("no_grad", true)

---The opposite of `no_grad`, for use inside it.
autograd.enable_grad = mode("enable_grad", false)

---The scopes that `set_grad_enabled` has opened, which need not be closed.
---@type table<thread, tide.Scope>
local standing = setmetatable({}, { __mode = "k" })

---Sets the mode until the coroutine's innermost scope ends, or the result is closed. With `f`, only for `f(...)`.
---@param enabled boolean
---@param ... any f and its arguments
---@return any ...
function autograd.set_grad_enabled(enabled, ...)
  errors.check(type(enabled) == "boolean", "set_grad_enabled: mode must be true or false, not %s",
    errors.describe(enabled))
  if select("#", ...) > 0 then
    return mode("set_grad_enabled", not enabled)(...)
  end
  local earlier, choice = core.set_own_no_grad(not enabled)
  if earlier ~= nil then
    return defer(function() core.set_own_no_grad(earlier, choice) end)
  end
  local scope = core.open_mode("no_grad", not enabled)
  standing[coroutine.running()] = scope
  return scope
end

---Turns anomaly detection on or off for the whole Lua state. While it is on, the tape notes the line of each op, and
---a backward pass stops at the first gradient that holds a NaN.
---@param is_on boolean
---@return table scope which, if it is put in a `<close>` variable, restores the earlier setting
function autograd.set_detect_anomaly(is_on)
  errors.check(type(is_on) == "boolean", "set_detect_anomaly: expected true or false, but got %s",
    errors.describe(is_on))
  local earlier = core.detect_anomalies(is_on)
  return defer(function() core.detect_anomalies(earlier) end)
end

---Calls `f(...)` with anomaly detection; with no argument, returns a scope for a `<close>` variable.
---@param f? function
---@param ... any
---@return any ...
function autograd.detect_anomaly(f, ...)
  if f == nil then
    return autograd.set_detect_anomaly(true)
  end
  errors.check_callable(f, "detect_anomaly")
  local _ <close> = autograd.set_detect_anomaly(true)
  return f(...)
end

---How many calls of functions made by `differentiate` are in progress, in each coroutine.
---@type table<thread, integer>
local depths = setmetatable({}, { __mode = "k" })

local leave = defer(function()
  local thread = coroutine.running()
  depths[thread] = (depths[thread] or 1) - 1
end)

---Turns a function whose result has one element into one that gives its gradient with respect to its
---first argument. The result can be differentiated again.
---@param f fun(x: tide.Tensor, ...: any): tide.Tensor
---@return fun(x: tide.Tensor, ...: any): tide.Tensor
function autograd.differentiate(f)
  errors.check_callable(f, "grad")
  return function(x, ...)
    errors.check(core.is_tensor(x), "grad: the first argument must be a tensor, not %s", errors.describe(x))
    local thread = coroutine.running()
    local depth = depths[thread] or 0
    -- An enclosing call may be following a tensor that `f` closes over.
    local is_followed = core.is_grad_enabled() and (x.requires_grad or depth > 0)
    depths[thread] = depth + 1
    local _ <close> = leave
    local _ <close> = core.open_mode("no_grad", false)

    local input = is_followed and x.requires_grad and x:view_as(x) or x:detach():requires_grad_()
    local y = f(input, ...)
    errors.check(core.is_tensor(y) and y:numel() == 1,
      "grad: the function must return a tensor of one element, not %s", errors.describe(y))
    local grad = y.requires_grad and core.backward({ y }, {}, true, is_followed, { input }, true)[1]
    return grad or x:zeros_like()
  end
end

return autograd
