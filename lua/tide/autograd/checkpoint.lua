---Activation checkpointing: trading a second forward pass for the memory of the first.
local autocast = require("tide.amp.autocast")
local callback = require("tide.autograd.callback")
local core = require("tide.core")
local defer = require("tide.defer")
local errors = require("tide.errors")
local is_plain = require("tide.is_plain")
local nested = require("tide.nested")
local replay = require("tide.autograd.replay")
local tide = require("tide")

local gather, scatter = nested.gather, nested.scatter

local checkpoint = {}

---Each run converts weights for itself, so that both reach them by the same path on the tape.
---@param f function
---@param args tide.Packed
---@param casting tide.amp.State
---@return tide.Packed
local function run_once(f, args, casting)
  local _ <close> = autocast.restore(casting)
  return table.pack(f(table.unpack(args, 1, args.n)))
end

---@param f function
---@param args tide.Packed
---@param rng_state tide.Tensor as it was for the first run
---@param casting tide.amp.State likewise
---@return tide.Tensor[]
local function run_again(f, args, rng_state, casting)
  local later_state = tide.get_rng_state()
  local _ <close> = defer(function() tide.set_rng_state(later_state) end)
  local _ <close> = core.open_mode("no_grad", false)
  local _ <close> = replay.open()
  tide.set_rng_state(rng_state)
  return gather(run_once(f, args, casting), callback.requires_grad)
end

---Takes PyTorch's two choices of method, which change nothing here, out of a trailing table of keywords.
---@param ... any
---@return tide.Packed
local function without_options(...)
  local args = table.pack(...)
  local last = args[args.n]
  if is_plain(last) and (last.use_reentrant ~= nil or last.preserve_rng_state ~= nil) then
    local keywords = {}
    for key, value in pairs(last) do
      keywords[key] = value
    end
    keywords.use_reentrant, keywords.preserve_rng_state = nil, nil
    args[args.n] = next(keywords) and keywords
    args.n = next(keywords) and args.n or args.n - 1
  end
  return args
end

---Returns `f(...)` but keeps none of its intermediate values: the backward pass calls it again, with the same random
---numbers. Gradients reach whatever `f` uses, arguments or not.
---@param f any a function or a module
---@param ... any
---@return any ...
function checkpoint.checkpoint(f, ...)
  errors.check_callable(f, "checkpoint")
  local args = without_options(...)
  if not core.is_grad_enabled() or core.traced_graph() then
    return f(table.unpack(args, 1, args.n))
  end
  local rng_state, casting, mark = tide.get_rng_state(), autocast.state(), core.tape_mark()
  local arguments, versions = gather(args), {}
  for i, x in ipairs(arguments) do
    versions[i] = x._version
  end
  local results = run_once(f, args, casting)
  local outputs = gather(results, callback.requires_grad)
  if #outputs == 0 then
    return table.unpack(results, 1, results.n)
  end
  for i, x in ipairs(arguments) do
    errors.check(x._version == versions[i], "checkpoint: the argument %s was changed in place, so the function "
      .. "cannot be called on it again", errors.describe(x))
  end

  local frontier, count = core.tape_frontier(outputs, mark), #outputs
  local skeleton = nested.map(args, function() return rng_state end) -- the arguments' places, without them
  local function backward(grads, saved)
    local create_graph, roots, seeds = core.is_grad_enabled(), {}, {}
    local again = run_again(f, scatter(skeleton, saved), rng_state, casting)
    errors.check(#again == count, "checkpoint: the function gave %d results with gradients, but %d when called again",
      count, #again)
    for i, y in ipairs(again) do
      roots[#roots + 1], seeds[#seeds + 1] = grads[i] and y, grads[i]
    end
    return core.backward(roots, seeds, create_graph, create_graph, frontier, true, true)
  end
  -- The arguments are listed too, so that a result which shares their memory is noticed.
  local inputs = table.move(arguments, 1, #arguments, #frontier + 1, table.move(frontier, 1, #frontier, 1, {}))
  local recorded = core.record_function("checkpoint", inputs, outputs, {}, arguments, callback.new(backward))
  return table.unpack(scatter(results, recorded, callback.requires_grad), 1, results.n)
end

---Runs layers in turn, in `segments` stretches of which all but the last are checkpointed.
---@param layers any a Sequential, or an array of things to call
---@param segments integer
---@param x any
---@return any
function checkpoint.checkpoint_sequential(layers, segments, x)
  errors.check(type(layers) == "table" or core.module.is_module(layers) and layers.__len,
    "checkpoint_sequential: layers must be a Sequential or an array, not %s", errors.describe(layers))
  errors.check(math.type(segments) == "integer" and segments >= 1 and segments <= #layers,
    "checkpoint_sequential: segments must be an integer in 1..%d, not %s", #layers, errors.describe(segments))
  local length = #layers // segments
  local function run(first, last, value)
    for i = first, last do
      value = layers[i](value)
    end
    return value
  end
  for segment = 1, segments - 1 do
    x = checkpoint.checkpoint(run, (segment - 1) * length + 1, segment * length, x)
  end
  return run((segments - 1) * length + 1, #layers, x)
end

return checkpoint
