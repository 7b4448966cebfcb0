-- Every op, forward and backward, must give under every layout of each input what it gives in one process.
--   mpirun -n 2 build/tide spec/global/jobs/registry.lua [PATTERN [MESH [TYPE]]]
-- MESH is such as "{ { 0, 1 }, { 2, 3 } }", and TYPE is cpu or cuda.
package.path = "./?.lua;" .. package.path
local core = require("tide.core")
local map = require("spec.support.map")
local samples = require("spec.support.samples")
local spread = require("spec.support.spread")
local tide = require("tide")
local trials = require("spec.support.trials")

local pattern, mesh, device_type = ...
local placement = mesh and tide.placement(device_type or "cpu", assert(load("return " .. mesh))())
  or tide.placement.all("cpu")
math.randomseed(math.tointeger(tonumber(os.getenv("TIDE_SEED") or "1")), tide.env.get_world_size())

local function any_of(list)
  return list[math.random(#list)]
end

local function run_spread(case, tensors, layouts, options)
  local function arrange(weight)
    return spread.over(weight, placement, any_of(spread.layouts(placement, weight.ndim)))
  end
  local inputs = map(tensors, function(x, i) return spread.over(x, placement, layouts[i]) end)
  local seen = trials.run(case, inputs, { no_grad = options.no_grad, in_place = options.in_place, arrange = arrange })
  return map(seen, function(item)
    local leaves_gpu = tostring(case):find("'cpu'") and item.value.placement == tide.placement("cpu", placement.ranks)
    assert(item.value.placement == placement or leaves_gpu, item.name .. " is not on the placement")
    return { name = item.name, value = spread.gather(item.value) }
  end)
end

-- Each input takes each of its layouts in turn, beside any for the others. For the products that is not enough to
-- meet each rule, so they get every combination.
local function combinations(case, tensors)
  local choices, list = map(tensors, function(x) return spread.layouts(placement, x.ndim) end), {}
  if case.op.id == "product" then
    for _, left in ipairs(choices[1]) do
      for _, right in ipairs(choices[2]) do
        list[#list + 1] = { left, right }
      end
    end
    return list
  end
  for round = 1, math.max(0, table.unpack(map(choices, function(layouts) return #layouts end))) do
    list[#list + 1] = map(choices, function(layouts) return layouts[round] or any_of(layouts) end)
    local shifted = map(choices, function(layouts, i) return layouts[(round + i - 2) % #layouts + 1] end)
    list[#list + 1] = #tensors > 1 and shifted or nil
  end
  return list
end

local function can_run_in_place(case, tensors)
  return case.op.has_in_place and pcall(case.call, case, trials.cast(tensors, "float64"), true)
end

local function check_case(case)
  local tensors, runs = case:draw(), 0
  local modes = { {}, { no_grad = true } }
  if can_run_in_place(case, tensors) then
    modes[3], modes[4] = { in_place = true }, { in_place = true, no_grad = true }
  end
  local expected = map(modes, function(mode) return trials.run(case, trials.cast(tensors, "float64"), mode) end)
  for i, layouts in ipairs(combinations(case, tensors)) do
    for _, mode in ipairs({ 1, 2 + i % (#modes - 1) }) do
      local ok, problem = pcall(function()
        return trials.first_mismatch(expected[mode], run_spread(case, tensors, layouts, modes[mode]))
      end)
      if not ok or problem then
        error(("%s as {%s}%s%s: %s"):format(case, table.concat(map(layouts, spread.describe), ", "),
          modes[mode].in_place and " in place" or "", modes[mode].no_grad and " without gradients" or "", problem), 0)
      end
      runs = runs + 1
    end
  end
  return runs
end

local function check_factory(case)
  local expected, runs = trials.run(case, {}), 0
  for _, layout in ipairs(spread.layouts(placement, expected[1].value.ndim)) do
    case.arguments.placement, case.arguments.sbp = placement, layout
    local made = trials.run(case, {}, { arrange = function(x) return x:to(placement.device) end })[1]
    assert(made.value.sbp == layout, ("%s is %s"):format(case, made.value.sbp))
    local problem = trials.first_mismatch(expected, { { value = spread.gather(made.value) } })
    assert(not problem, ("%s as %s: %s"):format(case, spread.describe(layout), problem))
    runs = runs + 1
  end
  return runs
end

local ops, runs = 0, 0
for _, op in ipairs(core.describe_ops()) do
  if op.family ~= "sparse" and op.id:find(pattern or "") then
    ops = ops + 1
    for _, sample in ipairs(samples.of(op)) do
      local case = not sample.is_large and samples.case(op, sample.text)
      if case and #case.slots > 0 then
        runs = runs + check_case(case)
      elseif case and op.signature:find("bool requires_grad") then
        runs = runs + check_factory(case)
      end
    end
  end
end
if tide.env.get_rank() == 0 then
  print(("%d ops agree in %d runs"):format(ops, runs))
end
