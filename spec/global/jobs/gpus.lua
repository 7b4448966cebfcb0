-- Global tensors and collectives on GPUs, on any number of ranks. It writes in the folder that it is given.
package.path = "./?.lua;" .. package.path
local assert = require("luassert")
local spread = require("spec.support.spread")
local tide = require("tide")

local folder = ...
local B, P, S = tide.sbp.broadcast, tide.sbp.partial_sum, tide.sbp.split
local RANK, SIZE = tide.env.get_rank(), tide.env.get_world_size()
local GPUS, CPUS = tide.placement.all("cuda"), tide.placement.all("cpu")
local OWN = "cuda:" .. tide.env.get_local_rank() % tide.cuda.device_count()
local T = tide.tensor

local function counting(...)
  return tide.arange(1.0, tide.empty(...):numel() + 1):view(...)
end

do -- "cuda" is this rank's GPU.
  assert.equal(OWN, tide.ones(1):cuda().device)
  assert.equal(OWN, tide.cuda.current_stream().device)
  assert.same({ "cuda", CPUS.ranks }, { GPUS.type, GPUS.ranks })
end

do -- Every conversion keeps the value, and gives each rank its piece.
  local placements = { GPUS, CPUS, tide.placement("cuda", { SIZE - 1 }) }
  placements[#placements + 1] = SIZE >= 3 and tide.placement("cuda", { 2, 0 }) or nil
  placements[#placements + 1] = SIZE == 4 and tide.placement("cuda", { { 0, 1 }, { 2, 3 } }) or nil
  for _, x in ipairs({ counting(5, 3), SIZE < 3 and counting(1, 2) or nil }) do
    spread.check_conversions(x, placements, function(y) return y:to_local().device == (y.is_cpu and "cpu" or OWN) end)
  end
end

do -- Moving, printing, saving and loading.
  local x = T({ { 1.0, 2 }, { 3, 4 }, { 5, 6 } }, { placement = GPUS, sbp = S(1) })
  assert.equal(3.5, x:mean():item())
  assert.matches("5%.?0*, 6.*placement%(\"cuda\", {0.*sbp={split%(1%)}", tostring(x):gsub("\n", ""), nil)
  assert.is_true(x.is_cuda and x:cuda() == x and x:cpu().placement == CPUS and x:cpu():cuda().placement == GPUS)
  assert.is_true(x:cpu():cuda().sbp == { S(1) })
  assert.same({ 5, 6 }, x[x:gt(4)]:tolist())
  assert.matches("this rank keeps its pieces on " .. OWN, select(2, pcall(x.cuda, x, 99)))
  assert.same({}, tide.zeros(0, 3, { placement = GPUS, sbp = P }):to_global(nil, B):tolist())

  local path = folder .. "/pieces.safetensors"
  tide.save({ x = x }, path)
  assert.same(x:tolist(), tide.load(path).x:tolist())
  local layer = tide.nn.Linear(2, 3):to_global(CPUS, B):to_global(nil, S(1)):to("cuda")
  layer:load_state_dict({ weight = tide.load(path).x, bias = tide.zeros(3) })
  assert.is_true(layer.weight.placement == GPUS and layer.weight.sbp == { S(1) } and tide.equal(layer.weight, x))
end

do -- A gradient goes back to the device of its tensor.
  local x = tide.ones(2, { requires_grad = true })
  x:to_global(GPUS, S(1)):cpu():cuda():to_global(nil, B):mul(3):sum():backward()
  assert.same({ "cpu", { 3, 3 } }, { x.grad.device, x.grad:tolist() })
end

do -- Ranks with different seeds draw what the first would alone.
  tide.manual_seed(7)
  local expected = tide.rand(5, 3, { device = "cuda" })
  tide.manual_seed(7 + RANK)
  assert.same(expected:tolist(), tide.rand(5, 3, { placement = GPUS, sbp = S(2) }):tolist())
end

do -- Collectives, also for a tensor that is on another rank's GPU.
  local comm, total, last = tide.comm, SIZE * (SIZE + 1) // 2, SIZE - 1
  for _, dtype in ipairs({ "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float64" }) do
    assert.equal(total, comm.all_reduce(T({ RANK + 1 }, { dtype = dtype }):cuda()):item(), dtype)
  end
  assert.same({ true, false }, comm.all_reduce(T({ RANK == last, false }):cuda()):tolist())
  assert.equal(total, comm.all_reduce(T({ RANK + 1.0 }):cuda(0)):item())
  assert.equal(last, comm.broadcast(T({ RANK + 0.0 }):cuda(), last):item())
  local rows = tide.cat(comm.all_gather({}, T({ RANK + 1.0 }):cuda()))
  assert.same({ OWN, counting(SIZE):tolist() }, { rows.device, rows:tolist() })
  if RANK == 0 and SIZE > 1 then
    comm.send(counting(2, 3):cuda():t(), last)
  elseif RANK == last and SIZE > 1 then
    local received = comm.recv(0)
    assert.same({ OWN, { { 1, 4 }, { 2, 5 }, { 3, 6 } } }, { received.device, received:tolist() })
  end

  local x = tide.full({ 100000 }, RANK + 1.0, { device = "cuda" })
  do
    local _ <close> = tide.cuda.stream(tide.cuda.Stream())
    comm.all_reduce(x:mul_(2))
  end
  assert(x:cpu():eq(2 * total):all():item())
end
