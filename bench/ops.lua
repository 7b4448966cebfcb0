-- Times the ops of op_cases.lua beside PyTorch, at two sizes and in two strided layouts, and flags the slow ones.
--   build/tide bench/ops.lua --python PYTHON [--rounds N] [--seconds S] [PATTERN...]
local argparse = require("argparse")
local json = require("dkjson")
local tide = require("tide")

local here = arg[0]:match("^.*/") or ""
local catalogue = dofile(here .. "op_cases.lua")

local ORDINARY, TENFOLD = 1, 2
local VARIANTS = {
  { title = "ordinary", size = ORDINARY, layout = "contiguous" },
  { title = "tenfold", size = TENFOLD, layout = "contiguous" },
  { title = "transposed", size = ORDINARY, layout = "transposed" },
  { title = "stepped", size = ORDINARY, layout = "stepped" },
}
local WORST_RATIO = 1.5
-- For ten times the work. Leaving a cache costs as much, so an op that still beats PyTorch is not flagged.
local WORST_GROWTH = 25

local parser = argparse("bench/ops.lua", "Times single ops beside PyTorch.")
parser:argument("patterns", "Lua patterns for the names of the ops; all of them by default"):args("*")
parser:option("--python", "an interpreter that has the packages of bench/peers/requirements.txt", "python3")
parser:option("--rounds", "how often each side takes its turn", "3"):convert(tonumber)
parser:option("--seconds", "time spent sampling each figure in each round", "0.02"):convert(tonumber)
local args = parser:parse()

local function is_wanted(name)
  for _, pattern in ipairs(args.patterns) do
    if name:find(pattern) then
      return true
    end
  end
  return #args.patterns == 0
end

-- The inputs that an expression names, at one size.
local function inputs_of(expression, size)
  local specs = {}
  for name in expression:gmatch("[%w_]+") do
    local input = catalogue.inputs[name]
    if input then
      local positions = type(input.positions) == "table" and input.positions[size] or input.positions
      specs[name] =
      { shape = input[size], positions = positions, range = input.range, mask = input.mask, dtype = input.dtype }
    end
  end
  return specs
end

-- One for each variant of each wanted case, in that order.
local function list_jobs()
  local jobs = {}
  for _, case in ipairs(catalogue.cases) do
    for _, backward in ipairs({ false, case.backward }) do
      local name = case[1] .. (backward and ", backward" or "")
      for _, variant in ipairs(is_wanted(name) and VARIANTS or {}) do
        jobs[#jobs + 1] = {
          name = name,
          tide = case[2],
          torch = case[3],
          backward = backward,
          inputs = inputs_of(case[2], variant.size),
          layout = variant.layout,
          seconds = args.seconds,
        }
      end
    end
  end
  return jobs
end

local function elements(spec)
  if spec.positions then
    return tide.randint(1, spec.positions + 1, spec.shape)
  elseif spec.range then
    return tide.empty(spec.shape):uniform_(table.unpack(spec.range))
  end
  return spec.mask and tide.rand(spec.shape):lt(0.5) or tide.randn(spec.shape)
end

local function make_input(spec, layout)
  local x = elements(spec)
  x = spec.dtype and x:to(spec.dtype) or x
  if layout == "transposed" and x:dim() > 1 then
    return x:transpose(-1, -2):contiguous():transpose(-1, -2)
  end
  return layout == "stepped" and tide.stack({ x, x }, -1):select(-1, 1) or x
end

local function make_step(job)
  local names, leaves = { tide = tide, F = tide.nn.functional }, {}
  for name, spec in pairs(job.inputs) do
    names[name] = make_input(spec, job.layout)
    if job.backward and names[name]:is_floating_point() then
      leaves[#leaves + 1] = names[name]:requires_grad_()
    end
  end
  local forward = assert(load("return " .. job.tide, job.name, "t", names))
  if not job.backward then
    return forward
  end
  local result = forward()
  local options = { grad_outputs = { tide.randn_like(result) }, retain_graph = true }
  return function()
    return table.unpack(tide.autograd.grad({ result }, leaves, options))
  end
end

-- Results are freed within the time, as Python frees PyTorch's.
local function best_time(step, seconds)
  local best, calls, stop = math.huge, 0, tide.time() + seconds
  while calls < 3 or tide.time() < stop do
    local start = tide.time()
    do
      local _ <close>, second = step()
      local _ <close> = second
    end
    best, calls = math.min(best, tide.time() - start), calls + 1
  end
  return best
end

local function pytorch_times(jobs)
  local path = os.tmpname()
  assert(assert(io.open(path, "w")):write(json.encode(jobs))):close()
  local process = assert(io.popen(("%q %q %q"):format(args.python, here .. "peers/torch_ops.py", path)))
  local output = process:read("a")
  os.remove(path)
  assert(process:close(), "peers/torch_ops.py failed")
  return json.decode(output)
end

local function row(...)
  print(("%-34s %8s %9s %8s %11s %8s %7s  %s"):format(...))
end

local jobs, ours, theirs = list_jobs(), {}, {}
for _ = 1, args.rounds do
  for i, time in ipairs(pytorch_times(jobs)) do
    theirs[i] = math.min(theirs[i] or math.huge, time)
    ours[i] = math.min(ours[i] or math.huge, best_time(make_step(jobs[i]), args.seconds))
  end
end

print("tide's time over PyTorch's; growth is tide's tenfold time over its ordinary one")
row("op", "tide us", VARIANTS[1].title, VARIANTS[2].title, VARIANTS[3].title, VARIANTS[4].title, "growth", "")
local flagged = 0
for before = 0, #jobs - 1, #VARIANTS do
  local ratios, flag = {}, ""
  for i = 1, #VARIANTS do
    local ratio = ours[before + i] / theirs[before + i]
    ratios[i], flag = ("%.2f"):format(ratio), ratio > WORST_RATIO and "SLOW" or flag
  end
  local growth = ours[before + TENFOLD] / ours[before + ORDINARY]
  if growth > WORST_GROWTH and ours[before + TENFOLD] > theirs[before + TENFOLD] then
    flag = flag .. " GROWS"
  end
  flagged = flagged + (flag == "" and 0 or 1)
  local microseconds = ("%.0f"):format(1e6 * ours[before + ORDINARY])
  row(jobs[before + 1].name, microseconds, ratios[1], ratios[2], ratios[3], ratios[4], ("%.1f"):format(growth), flag)
end
print(("%d of %d flagged"):format(flagged, #jobs // #VARIANTS))
