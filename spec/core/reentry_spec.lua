-- Lua code that tide calls in the middle of its work may do anything, and tide must be usable afterwards.
local tide = require("tide")
local nn = tide.nn

-- Each runs `during` somewhere inside a pass over a layer, and gives it the things that are in use.
local places = {}

places["a tensor's hook"] = function(things, during)
  things.y = things.model(things.x):exp()
  things.y:register_hook(during)
  things.y:sum():backward()
end

places["a module's forward hook"] = function(things, during)
  things.model[1]:register_forward_hook(function(_, _, y)
    things.y = y
    during()
  end)
  things.model(things.x):sum():backward()
end

places["a module's backward hook"] = function(things, during)
  things.model[2]:register_full_backward_hook(during)
  things.y = things.model(things.x)
  things.y:sum():backward()
end

for _, half in ipairs({ "forward", "backward" }) do
  places["a custom function's " .. half] = function(things, during)
    local Square = tide.autograd.Function({
      forward = function(ctx, y)
        things.y = y
        ctx:save_for_backward(y)
        if half == "forward" then during() end
        return y * y
      end,
      backward = function(ctx, grad)
        if half == "backward" then during() end
        return 2 * grad * ctx.saved_tensors[1]
      end,
    })
    Square.apply(things.model(things.x)):sum():backward()
  end
end

places["a checkpoint"] = function(things, during)
  tide.utils.checkpoint.checkpoint(function(x)
    things.y = things.model(x)
    during()
    return things.y:exp()
  end, things.x):sum():backward()
end

places["a trace"] = function(things, during)
  tide.jit.trace(function(x)
    things.y = things.model(x)
    return tide.cond(things.y:sum():gt(100), function(y)
      during()
      return y:add_(1)
    end, tide.exp, things.y)
  end, things.x)(things.x)
end

places["a graph's Lua op"] = function(things, during)
  local op = tide.jit.op(function(y)
    things.y = y
    if things.graph then during() end
    return y
  end)
  things.graph = tide.jit.trace(function(x) return things.model(op(x * 2)) + x end, things.x)
  things.graph(things.x):sum():backward()
end

places["a data set"] = function(things, during)
  things.y = things.x * 2
  local dataset = setmetatable({}, {
    __len = function() return 2 end,
    __index = function(_, i)
      if math.type(i) then
        during()
        return things.y[i]
      end
    end,
  })
  things.loader = tide.data.DataLoader(dataset, 2)
  for batch in things.loader:batches() do things.model(batch) end
end

places["a compiled function"] = function(things, during)
  tide.compile(function(x)
    things.y = things.model(x):exp()
    during()
    things.y:sum():backward()
  end)(things.x)
end

places["a hook in a compiled function"] = function(things, during)
  tide.compile(places["a tensor's hook"])(things, during)
end

places["a finaliser"] = function(things, during)
  things.y = things.model(things.x):exp()
  local is_finalised = false
  setmetatable({}, {
    __gc = function()
      is_finalised = true
      pcall(during)
    end,
  })
  repeat things.y:sum():backward({ retain_graph = true }) until is_finalised or not collectgarbage("isrunning")
end

local function tensors_of(things)
  return { things.x, things.y, things.weight }
end

local function for_each_tensor(f)
  return function(things)
    for _, x in ipairs(tensors_of(things)) do pcall(tide.no_grad, f, x) end
  end
end

local deeds = {
  raises = function() error({}) end,
  yields = function() coroutine.yield() end,
  collects = function(things)
    things.x, things.y, things.graph = nil, nil, nil
    collectgarbage("step")
  end,
  ["runs backward"] = function(things) tide.enable_grad(function() things.y:sum():backward() end) end,
  ["starts again"] = function(things, place) tide.enable_grad(place, things, function() end) end,
  ["leaves a mode and a trace open"] = function(things)
    coroutine.wrap(tide.no_grad)(tide.compile(coroutine.yield))
    coroutine.wrap(tide.jit.trace)(function(x) coroutine.yield(x * 2) end, things.x)
  end,
  ["closes its tensors"] = for_each_tensor(function(x) local _ <close> = x end),
  ["empties its tensors"] = for_each_tensor(function(x) x:resize_(0) end),
  ["grows its tensors"] = for_each_tensor(function(x) x:resize_(64, 64) end),
  ["frees their storages"] = for_each_tensor(function(x) x:storage():resize_(0) end),
  ["replaces their data"] = for_each_tensor(function(x) x.data = tide.ones(1, { dtype = "float16" }) end),
  ["detaches them"] = for_each_tensor(function(x) x:detach_() end),
  ["edits the module tree"] = function(things)
    things.model:double()
    things.model[1].weight, things.model[2] = nil, nn.Sequential()
  end,
  ["destroys the graph's nodes"] = function(things)
    things.graph:erase_output(1)
    for node in things.graph:return_node():prev():reverse_iterator() do node:destroy() end
  end,
}

local function assert_usable(deed)
  local x = tide.tensor({ 1.0, 2.0 }, { requires_grad = true })
  local square = tide.compile(function() return (x * x):sum() end)
  square():backward()
  assert.same({ { 2, 4 }, 1 }, { x.grad:tolist(), square:stats().compiles }, deed)
end

describe("tide stays usable whatever is done in", function()
  for name, place in pairs(places) do
    it(name, function()
      for deed_name, deed in pairs(deeds) do
        local model = nn.Sequential({ nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 2) })
        local things = { model = model, weight = model[1].weight, x = tide.ones(2, 2, { requires_grad = true }) }
        local has_run = false
        local abandoned = coroutine.create(place)
        coroutine.resume(abandoned, things, function()
          if not has_run then
            has_run = true
            deed(things, place)
          end
        end)
        assert.is_true(has_run, deed_name)
        assert_usable(deed_name)
      end
    end)
  end
end)

describe("nesting without end is an error", function()
  local function fails(f, text)
    assert.error_matches(f, text)
    assert_usable()
  end

  it("in compiled functions", function()
    local compiled
    compiled = tide.compile(function(x) return table.unpack({ assert(pcall(compiled, x + 1)) }) end)
    fails(function() compiled(tide.ones(1)) end, "stack overflow")
  end)

  it("in a graph that runs itself through a Lua op", function()
    local graph
    graph = tide.jit.trace(tide.jit.op(function(x) return graph and graph(x) or x end), tide.ones(1))
    fails(function() graph(tide.ones(1)) end, "stack overflow")
  end)

  it("in a table that contains itself", function()
    local cycle = {}
    cycle[1] = cycle
    fails(function() tide.tensor(cycle) end, "more than 12 deep")
    fails(function() tide.jit.trace(tide.exp, cycle) end, "more than 5 tables deep")
    fails(function() tide.data.DataLoader({ cycle }, 1):batches()() end, "contains itself")
  end)
end)
