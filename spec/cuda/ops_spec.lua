-- Every op in the registry on a GPU against the CPU, forward and backward, on arguments made from its samples.
--   --filter='op softmax '   one op, by its id
--   TIDE_THOROUGH=1          every sample in every dtype and layout, and the large ones
--   TIDE_PART=2/4            the second of every four ops
local core = require("tide.core")
local gpu = require("spec.support.gpu")
local layouts = require("spec.support.layouts")
local map = require("spec.support.map")
local samples = require("spec.support.samples")
local tide = require("tide")
local trials = require("spec.support.trials")

local DTYPES = { "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64" }

local function device_param(op)
  for i, param in ipairs(op.params) do
    if param.type == "Device" then
      return i, param.name
    end
  end
end

-- Returns what trials.run does, on the CPU, or else false and the error.
local function run_on(device, case, tensors, layout, no_grad)
  local place, name = device_param(case.op)
  if place then
    case.arguments[case.arguments[place] and place or name] = device
  end
  local moved = map(tensors, function(x, i)
    local can_repeat = not case.slots[i].written and not case.slots[i].kind:find("[ws]")
    return layouts[layout == "expanded" and not can_repeat and "strided" or layout](x:to(device))
  end)
  local has_run, outcome = pcall(function()
    local seen = trials.run(case, moved, { no_grad = no_grad, arrange = function(x) return x:to(device) end })
    tide.cuda.synchronize()
    return map(seen, function(item)
      assert(item.value.device:find(device), item.name .. " is on " .. item.value.device)
      return { name = item.name, value = item.value:cpu() }
    end)
  end)
  -- A call that failed on the host may have been refused on the GPU too, which the next must not hear of.
  pcall(tide.cuda.synchronize)
  return has_run, outcome
end

-- A call that the CPU refuses must be refused.
local function compare(case, dtype, layout, no_grad)
  trials.agree(case, ("%s %s"):format(layout, dtype), function(drawn)
    local tensors = trials.cast(drawn, dtype)
    local is_valid, expected = run_on("cpu", case, tensors, layout, no_grad)
    local has_run, actual = run_on("cuda", case, tensors, layout, no_grad)
    if not is_valid then
      assert(not has_run, ("%s: only the CPU says: %s"):format(dtype, expected))
      return {}, {}
    end
    assert(has_run, ("%s %s: %s"):format(layout, dtype, actual))
    for i, item in ipairs(expected) do
      assert(not actual[i] or actual[i].value.dtype == item.value.dtype, item.name .. " has another dtype")
    end
    return expected, actual
  end)
end

local function for_each_case(op, limit, check)
  math.randomseed(math.tointeger(tonumber(os.getenv("TIDE_SEED") or "1")))
  for i, sample in ipairs(samples.of(op)) do
    if gpu.is_thorough or i <= limit and not sample.is_large then
      local case = samples.case(op, sample.text)
      local ok, problem = pcall(check, case, sample.is_large)
      assert(ok, ("%s\n%s"):format(case, problem))
    end
  end
end

local function check_op(op)
  -- All pointwise ops share one kernel, whose layouts program_spec.lua covers, and composites have none.
  local has_kernel = op.family == "opaque" or op.has_reference

  it("gives the CPU's results and gradients", function()
    for_each_case(op, op.family == "pointwise" and 1 or math.huge, function(case)
      compare(case, "float32", "contiguous")
    end)
  end)

  if gpu.is_thorough or has_kernel or op.family == "pointwise" or op.family == "reduction" then
    it("takes the dtypes that the CPU takes", function()
      local dtypes = gpu.is_thorough and DTYPES or { "int64", "float64", has_kernel and "bfloat16" or nil }
      for_each_case(op, 1, function(case, is_large)
        for _, dtype in ipairs(is_large and {} or dtypes) do
          -- Rounding the steps of a gradient to 16 bits leaves too little to compare.
          compare(case, dtype, "contiguous", not (gpu.is_thorough and dtype == "float64"))
        end
      end)
    end)
  end

  if gpu.is_thorough or has_kernel then
    it("takes any layout, and empty tensors", function()
      for_each_case(op, 1, function(case, is_large)
        for _, layout in ipairs(is_large and { "permuted" } or layouts.NAMES) do
          compare(case, "float32", layout, not gpu.is_thorough)
        end
        for _, letter in ipairs(is_large and {} or case:letters()) do
          local emptied = samples.case(op, case.text, { [letter] = 0 })
          if pcall(emptied.draw, emptied) then
            compare(emptied, "float32", "contiguous", not gpu.is_thorough)
          end
        end
      end)
    end)
  end
end

gpu.need(describe, pending)("on a GPU,", function()
  local part, parts = (os.getenv("TIDE_PART") or "1/1"):match("^(%d+)/(%d+)$")
  for i, op in ipairs(core.describe_ops()) do
    if op.family ~= "sparse" and (i - part) % parts == 0 then
      describe("op " .. op.id, function() check_op(op) end)
    end
  end
end)
