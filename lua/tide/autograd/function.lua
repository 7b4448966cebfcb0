---`tide.autograd.Function`: an operation whose gradient is written in Lua.
local callback = require("tide.autograd.callback")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

---What `forward` leaves for `backward`. It takes any other fields too.
---@class tide.autograd.Context
---@field needs_input_grad boolean[] one for each argument
---@field saved_tensors tide.Packed inside `backward`
---@field package _to_save tide.Packed?
---@field package _constants table<tide.Tensor, boolean>
---@field package _dirty table<tide.Tensor, boolean>
---@field package _materializes boolean
---@field [string] any
local Context = { __name = "tide.autograd.Context" }
Context.__index = Context

---@param method string
---@param ctx any
---@param ... any
---@return tide.Packed
local function tensor_args(method, ctx, ...)
  errors.check(getmetatable(ctx) == Context, "%s: call it with a colon, as ctx:%s(...)", method, method)
  local tensors = table.pack(...)
  for i = 1, tensors.n do
    errors.check(tensors[i] == nil or core.is_tensor(tensors[i]),
      "%s: argument %d must be a tensor or nil, not %s\n  hint: keep other values in fields of ctx", method, i,
      errors.describe(tensors[i]))
  end
  return tensors
end

---Keeps tensors for `backward`, which fails if they have been changed in place by then.
---@param ... tide.Tensor?
function Context:save_for_backward(...)
  self._to_save = tensor_args("save_for_backward", self, ...)
end

for method, field in pairs({ mark_non_differentiable = "_constants", mark_dirty = "_dirty" }) do
  Context[method] = function(ctx, ...)
    local tensors = tensor_args(method, ctx, ...)
    for i = 1, tensors.n do
      ctx[field][tensors[i] or false] = true
    end
  end
end

---With false, `backward` gets nil instead of zeros for a result that no gradient reached.
---@param value boolean
function Context:set_materialize_grads(value)
  self._materializes = value
end

---@class tide.autograd.Function
---@field name string
---@field forward fun(ctx: tide.autograd.Context, ...: any): ...
---@field backward fun(ctx: tide.autograd.Context, ...: tide.Tensor?): ...
---@field apply fun(...: any): ...
---@overload fun(...: any): ...
local Function = { __name = "tide.autograd.Function" }

---@param self tide.autograd.Function
---@param ctx tide.autograd.Context
---@param results tide.Packed
---@param count integer of arguments
---@return function
local function gradient_callback(self, ctx, results, count)
  -- Holding a result itself would keep its tape alive, and so this callback, for ever.
  local kinds = {}
  for i = 1, results.n do
    local y = results[i]
    kinds[i] = core.is_tensor(y) and { y.shape, { dtype = y.dtype, device = y.device } }
  end
  return callback.new(function(grads, saved)
    for i, kind in ipairs(kinds) do
      grads[i] = grads[i] or kind and ctx._materializes and core.functions.zeros(kind[1], kind[2]) or nil
    end
    ctx.saved_tensors = saved
    local given = table.pack(self.backward(ctx, table.unpack(grads, 1, grads.n)))
    ctx.saved_tensors = nil
    for i = 1, math.max(given.n, count) do
      errors.check(i <= given.n or not ctx.needs_input_grad[i],
        "%s: backward returned %d values, but argument %d needs a gradient\n  return one for each argument, or nil",
        self.name, given.n, i)
      errors.check(given[i] == nil or (i <= count and core.is_tensor(given[i])),
        "%s: backward returned %s as value %d\n  it must return a tensor or nil for each of the %d arguments",
        self.name, errors.describe(given[i]), i, count)
    end
    return given
  end)
end

---@param self tide.autograd.Function
---@param ctx tide.autograd.Context
---@param args tide.Packed
---@return tide.Packed
local function run_forward(self, ctx, args)
  local _ <close> = core.open_mode("no_grad", true)
  return table.pack(self.forward(ctx, table.unpack(args, 1, args.n)))
end

---@param ... any
---@return any ...
function Function:__call(...)
  if core.traced_graph() then
    return require("tide.jit.op").record(self, {}, ...)
  end
  local args = table.pack(...)
  local inputs, versions, needs, records = callback.tensors_in(args), {}, {}, false
  for i = 1, args.n do
    needs[i] = inputs[i] ~= nil and inputs[i].requires_grad and core.is_grad_enabled()
    versions[i], records = inputs[i] and inputs[i]._version, records or needs[i]
  end
  local ctx = setmetatable({ needs_input_grad = needs, _constants = {}, _dirty = {}, _materializes = true }, Context)
  local results = run_forward(self, ctx, args)
  if not records then
    return table.unpack(results, 1, results.n)
  end

  local outputs, overwrites = callback.tensors_in(results, function(y) return not ctx._constants[y] end), {}
  for i = 1, results.n do
    errors.check(type(results[i]) ~= "table" or not core.is_tensor(rawget(results[i], 1)),
      "%s: forward returned a list of tensors, which no gradient would reach\n  return them as several results",
      self.name)
    for k = 1, args.n do
      local y = outputs[i]
      overwrites[i] = overwrites[i] or y and y == inputs[k] and (ctx._dirty[y] or y._version ~= versions[k])
    end
  end
  local saved = ctx._to_save or {}
  ctx._to_save, ctx._constants, ctx._dirty = nil, {}, {}
  local recorded = core.record_function(self.name, inputs, outputs, overwrites, saved,
    gradient_callback(self, ctx, results, args.n))
  return table.unpack(callback.merged(results, recorded), 1, results.n)
end

local function_args = signature("Function", {
  "*", { "name", "string", default = "Function" }, { "forward", "function" }, { "backward", "function" },
})

---`forward(ctx, ...)` runs unrecorded. `backward(ctx, ...)` gets a gradient for each result, and returns one, or nil,
---for each argument.
---@param ... any name, forward and backward, by name
---@return tide.autograd.Function
return function(...)
  local self = setmetatable(function_args(...), Function --[[@as table]])
  function self.apply(...)
    return self(...)
  end

  callback.functions[self], callback.functions[self.apply] = self, self
  return self
end
