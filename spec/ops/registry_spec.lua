-- What must hold for every op in the registry, on random arguments made from its samples.
--   build/tide spec/run.lua spec/ops/registry_spec.lua --filter='op softmax '    one op, by its id
--   TIDE_SEED=7 build/tide spec/run.lua spec/ops/registry_spec.lua               other sizes and values
local core = require("tide.core")
local derivatives = require("spec.support.derivatives")
local layouts = require("spec.support.layouts")
local map = require("spec.support.map")
local samples = require("spec.support.samples")
local tide = require("tide")
local trials = require("spec.support.trials")

local agree, cast, run = trials.agree, trials.cast, trials.run

local SEED = math.tointeger(tonumber(os.getenv("TIDE_SEED") or "1"))
local DRAWS_PER_SAMPLE = 2
local PRECISIONS = { "float32", "float64" }
local DTYPES = { "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64" }

local function has_param(op, field, value)
  for _, param in ipairs(op.params) do
    if param[field] == value then
      return true
    end
  end
  return false
end

-- Closing the result puts the setting back.
local function restoring(get, set)
  local original = get()
  return setmetatable({}, { __close = function() set(original) end })
end

-- Gradients ----------------------------------------------------------------------------------------------------------

local function check_derivatives(check)
  return function(case)
    local tensors = case:draw()
    local places = trials.variable_places(case, tensors)
    local function f(variables)
      local arguments = cast(tensors, "float64")
      for i, place in ipairs(places) do
        arguments[place] = variables[i]
      end
      return trials.outputs(case, case:call(arguments))
    end
    check(f, map(places, function(place) return tensors[place] end))
  end
end

-- Runs that must agree -----------------------------------------------------------------------------------------------

local function run_in_layouts(case, tensors, names, weights_layout)
  local arranged = map(tensors, function(x, i)
    local slot = case.slots[i]
    local can_repeat = not slot.written and slot.kind ~= "w" and slot.kind ~= "s"
    return layouts[names[i] == "expanded" and not can_repeat and "strided" or names[i]](x)
  end)
  local function arrange(weight)
    return layouts[weights_layout](weight)
  end
  local expected = run(case, map(arranged, layouts.contiguous), {
    arrange = function(weight) return layouts.contiguous(arrange(weight)) end,
  })
  local ok, actual = pcall(run, case, arranged, { arrange = arrange })
  if not ok and case.op.family == "view" and actual:find("reshape") then
    return {}, {} -- no view has those strides, and the error says what to use
  end
  return expected, assert(ok and actual, actual)
end

local function check_layouts(case)
  for round = 1, #layouts.NAMES + 2 do
    -- The last rounds mix layouts.
    local function choose()
      return layouts.NAMES[round] or layouts.NAMES[math.random(#layouts.NAMES + 1)] or "contiguous"
    end
    local names, weights_layout, dtype = map(case.slots, choose), choose(), PRECISIONS[math.random(2)]
    local what = ("%s as {%s}, with %s gradients"):format(dtype, table.concat(names, ", "), weights_layout)
    agree(case, what, function(tensors) return run_in_layouts(case, cast(tensors, dtype), names, weights_layout) end)
  end
end

-- Compares a run under the setting `value` with one under `base`.
local function check_setting(case, get, set, base, value)
  local _ <close> = restoring(get, set)
  for _, dtype in ipairs(PRECISIONS) do
    local layout = ({ "contiguous", "contiguous", "channels_last", "permuted" })[math.random(4)]
    agree(case, ("%s %s with %s against %s"):format(layout, dtype, value, base), function(tensors)
      set(base)
      local for_base, for_value = map(cast(tensors, dtype), layouts[layout]), map(cast(tensors, dtype), layouts[layout])
      local expected = run(case, for_base)
      set(value)
      return expected, run(case, for_value)
    end)
  end
end

local function check_instruction_sets(case)
  local _, available = core.get_isa()
  for i = 2, #available do
    check_setting(case, core.get_isa, core.set_isa, available[1], available[i])
  end
end

local function check_threads(case)
  check_setting(case, tide.get_num_threads, tide.set_num_threads, 1, 2)
end

local function check_float32(case)
  agree(case, "float32 against float64", function(tensors)
    local narrow = cast(tensors, "float32")
    return run(case, cast(narrow, "float64")), run(case, narrow)
  end)
end

local function check_reference(case)
  for _, dtype in ipairs(PRECISIONS) do
    -- An op without a gradient function runs its kernel only when nothing is recorded.
    for _, no_grad in ipairs({ true, false }) do
      agree(case, dtype .. " against the composite", function(tensors)
        local actual = run(case, cast(tensors, dtype), { no_grad = no_grad })
        local _ <close> = core.open_mode("use_reference", true)
        return run(case, cast(tensors, dtype), { no_grad = no_grad }), actual
      end)
    end
  end
end

local function check_twin(case)
  local tensors = case:draw()
  local first, result = tensors[1], case:call(cast(tensors, "float64"))[1]
  if case.arguments[1] ~= case.slots[1] or case.op.family ~= "view" and result.shape ~= first.shape then
    assert.is_false(pcall(case.call, case, tensors, true), "the result cannot fit in the first argument")
    return
  end
  for _, no_grad in ipairs({ true, false }) do
    agree(case, "in place", function(drawn)
      local target = map(drawn, layouts.strided)
      return run(case, drawn, { no_grad = no_grad }), run(case, target, { no_grad = no_grad, in_place = true })
    end)
  end
end

-- Safety -------------------------------------------------------------------------------------------------------------

local function check_arguments_unchanged(case)
  for _, dtype in ipairs(PRECISIONS) do
    for _, no_grad in ipairs({ true, false }) do
      local tensors, watched = cast(case:draw(), dtype), {}
      local function watch(x, name)
        watched[#watched + 1] = { name = name, tensor = x, bytes = x:tobytes() }
        return x
      end
      for i, slot in ipairs(case.slots) do
        if not slot.written then
          watch(tensors[i], "tensor " .. i)
        end
      end
      run(case, tensors, { no_grad = no_grad, arrange = function(x, i) return watch(x, "incoming gradient " .. i) end })
      for _, item in ipairs(watched) do
        assert(item.tensor:tobytes() == item.bytes, item.name .. " has changed")
      end
    end
  end
end

-- What the passes on graphs assume: see runtime/graph/aliases.c.
local function check_sharing(case)
  local op, tensors = case.op, case:draw()
  local may_share = op.family == "view" or op.family == "composite" and not op.has_reference
  local shareable = not may_share and 0 or
    has_param(op, "type", "Tensor[]") and op.params[1].type ~= "Tensor" and #tensors or 1
  local results = case:call(tensors)
  for i = shareable + 1, #tensors do
    for k = 1, results.n do
      local is_shared = results[k] and results[k]:numel() > 0 and
        results[k]:untyped_storage() == tensors[i]:untyped_storage()
      assert(not is_shared, ("result %d shares the memory of tensor %d"):format(k, i))
    end
  end
end

-- The op may refuse, with an error that names it. If it accepts, its backward pass must run too.
local function check_works_or_refuses(case, tensors, what)
  for _, no_grad in ipairs({ true, false }) do
    local ok, problem = pcall(run, case, map(tensors, layouts.contiguous), { no_grad = no_grad })
    if not ok and not problem:find("^[^\n]*samples%.lua:%d+: " .. case.op.name .. ": %S") then
      error(("%s: %s"):format(what, problem), 0)
    end
  end
end

local function replacing(tensors, place, replacement)
  return map(tensors, function(x, i) return i == place and replacement or x:clone() end)
end

local function check_dtypes(case)
  local tensors = case:draw()
  for _, dtype in ipairs(DTYPES) do
    check_works_or_refuses(case, cast(tensors, dtype), "floats as " .. dtype)
    local place = math.random(math.max(#tensors, 1))
    if #tensors > 0 then
      local converted = replacing(tensors, place, tensors[place]:to(dtype))
      check_works_or_refuses(case, converted, ("tensor %d alone as %s"):format(place, dtype))
    end
  end
end

local function check_empty(case)
  for _, letter in ipairs(case:letters()) do
    local emptied = samples.case(case.op, case.text, { [letter] = 0 })
    local is_drawn, tensors = pcall(emptied.draw, emptied) -- a size such as n-1 is now negative
    if is_drawn then
      check_works_or_refuses(emptied, tensors, tostring(emptied))
    end
  end
end

local function check_wrong_shapes(case)
  local tensors = case:draw()
  for place, x in ipairs(tensors) do
    local variants = { x:unsqueeze(1), x:numel() > 0 and x:flatten()[1] or nil }
    for dim = 1, x.ndim do
      variants[#variants + 1] = x:narrow(dim, 1, x:size(dim) // 2)
    end
    for _, variant in ipairs(variants) do
      local what = ("tensor %d with the shape %s"):format(place, variant.shape)
      check_works_or_refuses(case, replacing(tensors, place, variant:clone()), what)
    end
  end
end

-- The walk -----------------------------------------------------------------------------------------------------------

local function is_differentiable(op)
  return not op.is_constant and (op.result_count > 0 or op.returns_list)
end

-- `large` ones also run on the samples that are big enough for threads.
local PROPERTIES = {
  { "has the gradient that differences give", check_derivatives(derivatives.check), only = is_differentiable },
  {
    "has the second gradient that differences give",
    check_derivatives(derivatives.check_second),
    only = is_differentiable,
  },
  { "gives the same for every layout", check_layouts, large = true },
  { "gives the same on every instruction set", check_instruction_sets },
  { "gives the same on two threads", check_threads, large = true },
  {
    "gives the same in float32 as in float64",
    check_float32,
    large = true,
    only = function(op) return not has_param(op, "type", "Generator") end,
  },
  { "gives what its composite gives", check_reference, only = function(op) return op.has_reference end },
  {
    "gives the same in place",
    check_twin,
    only = function(op) return op.has_in_place or has_param(op, "name", "inplace") end,
  },
  { "changes only the arguments that it declares", check_arguments_unchanged },
  { "shares no memory but that of its first argument", check_sharing },
  { "takes or refuses every dtype", check_dtypes },
  { "takes or refuses empty tensors", check_empty },
  { "takes or refuses other shapes", check_wrong_shapes },
}

-- Each test has a seed of its own, so that it meets the same cases whatever else runs.
local function seed(name)
  local hash = 0
  for i = 1, #name do
    hash = hash * 31 + name:byte(i)
  end
  math.randomseed(SEED, hash)
end

local function for_each_case(op, property)
  seed(op.id .. property[1])
  -- Threads have a property of their own. On a busy machine they would make the others ten times slower.
  local _ <close> = restoring(tide.get_num_threads, tide.set_num_threads)
  tide.set_num_threads(1)
  for _, sample in ipairs(samples.of(op)) do
    for _ = 1, not sample.is_large and DRAWS_PER_SAMPLE or property.large and 1 or 0 do
      local case = samples.case(op, sample.text)
      local ok, problem = pcall(property[2], case)
      if not ok then
        error(("%s\n%s"):format(case, problem), 0)
      end
    end
  end
end

local dense_ops = {} -- spec/ops/sparse_spec.lua has the others
for _, op in ipairs(core.describe_ops()) do
  dense_ops[#dense_ops + 1] = op.family ~= "sparse" and op or nil
end

for _, op in ipairs(dense_ops) do
  describe("op " .. op.id, function()
    it("has samples and a line of documentation", function()
      assert.is_true(#samples.of(op) > 0, "only pointwise ops and reductions can do without .samples")
      assert.is_string(op.doc)
    end)

    for _, property in ipairs(PROPERTIES) do
      if not property.only or property.only(op) then
        it(property[1], function() for_each_case(op, property) end)
      end
    end
  end)
end
