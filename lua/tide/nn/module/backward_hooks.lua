---Showing hooks the gradients that pass through one call of a module.
local callback = require("tide.autograd.callback")
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")

local backward_hooks = {}

---@param module tide.nn.Module
---@param entries tide.nn.HookEntry[]
---@param grads tide.Packed which each hook may replace
---@param ... tide.Packed the hooks' other argument
---@return tide.Packed
local function run(module, entries, grads, ...)
  for _, entry in ipairs(entries) do
    local returned = table.pack(entry.hook(module, grads, ...))
    local given = type(returned[1]) == "table" and returned[1] or returned
    if returned[1] ~= nil or returned.n > 1 then
      local count = given.n or #given
      errors.check(count == grads.n or (not given.n and count < grads.n and not grads[count + 1]),
        "a backward hook of %s returned %d gradients in place of %d", module.__name, count, grads.n)
      for i = 1, grads.n do
        local old, new = grads[i], given[i]
        errors.check(new == nil or (core.is_tensor(new) and old and new.shape == old.shape),
          "a backward hook of %s returned %s in place of gradient %d, which is %s", module.__name,
          errors.describe(new), i, errors.describe(old))
      end
      grads = table.move(given, 1, grads.n, 1, { n = grads.n })
    end
  end
  return grads
end

---Returns the arguments that `forward` must get, and the function that its results must go through.
---@param module tide.nn.Module
---@param pre_hooks tide.nn.HookEntry[]
---@param hooks tide.nn.HookEntry[]
---@param args tide.Packed
---@return tide.Packed args
---@return fun(results: tide.Packed): tide.Packed
function backward_hooks.watch(module, pre_hooks, hooks, args)
  local inputs, count, grad_output = callback.tensors_in(args, callback.requires_grad), args.n, nil
  local has_inputs = not callback.is_empty(inputs)
  if has_inputs and hooks[1] then
    args = callback.merged(args, core.intercept(inputs, false, callback.new(function(grad_input)
      local seen = grad_output
      grad_output = nil
      return seen and run(module, hooks, grad_input, seen) or grad_input
    end)))
  end

  local function on_output(grads)
    grads = run(module, pre_hooks, grads)
    if has_inputs then
      grad_output = grads
    else
      run(module, hooks, { n = count }, grads)
    end
    return grads
  end
  return args, function(results)
    local outputs = callback.tensors_in(results, callback.requires_grad)
    if callback.is_empty(outputs) then
      local may_hide = type(results[1]) == "table" and has_inputs or nested.gather(results, callback.requires_grad)[1]
      errors.check(not may_hide,
        "%s returned a table, in which its backward hooks cannot see gradients\n  return tensors as several results",
        module.__name)
      return results
    end
    return callback.merged(results, core.intercept(outputs, true, callback.new(on_output)))
  end
end

return backward_hooks
