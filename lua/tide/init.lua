---tide: tensors, gradients, modules and data for Lua.
local core = require("tide.core")
local autocast = require("tide.amp.autocast")
local autograd = require("tide.autograd")
local control_flow = require("tide.control_flow")
local files = require("tide.files")
local lazy = require("tide.lazy")
local random = require("tide.random")
local sparse = require("tide.sparse")
local storage = require("tide.storage")
local tensor = require("tide.tensor")
require("tide.global.methods")
require("tide.tensor_type")

---@class tide: tide.Functions
---@field [string] any the packages, which are loaded on first use
local tide = {
  version = core.version,

  tensor = tensor.tensor,
  frombuffer = tensor.frombuffer,
  tensordot = require("tide.tensordot"),
  equal = tensor.equal,
  allclose = tensor.allclose,
  is_tensor = core.is_tensor,
  is_floating_point = core.Tensor.is_floating_point,
  numel = core.Tensor.numel,
  tensor_buffer = core.tensor_buffer,
  tensor_buffer_to_tensor = function(...) return require("tide.data.buffers").tensor_buffer_to_tensor(...) end,
  tensor_to_tensor_buffer = function(...) return require("tide.data.buffers").tensor_to_tensor_buffer(...) end,
  is_storage = storage.is_storage,
  UntypedStorage = storage.UntypedStorage,
  save = files.save,
  load = files.load,
  linalg = core.linalg,

  sparse_coo_tensor = sparse.sparse_coo_tensor,
  sparse = { mm = sparse.mm },

  autograd = lazy({
    backward = autograd.backward,
    grad = autograd.grad,
    detect_anomaly = autograd.detect_anomaly,
    set_detect_anomaly = autograd.set_detect_anomaly,
  }, {
    Function = function() return require("tide.autograd.function") end,
    gradcheck = function() return require("tide.autograd.gradcheck").gradcheck end,
    gradgradcheck = function() return require("tide.autograd.gradcheck").gradgradcheck end,
  }),
  utils = lazy({}, { checkpoint = function() return require("tide.autograd.checkpoint") end }),
  cond = control_flow.cond,
  while_loop = control_flow.while_loop,
  grad = autograd.differentiate,
  no_grad = autograd.no_grad,
  enable_grad = autograd.enable_grad,
  set_grad_enabled = autograd.set_grad_enabled,
  is_grad_enabled = core.is_grad_enabled,
  autocast = autocast.autocast,
  is_autocast_enabled = autocast.is_enabled,
  get_autocast_dtype = autocast.get_dtype,

  Generator = random.Generator,
  default_generator = random.default_generator,
  manual_seed = random.manual_seed,
  seed = random.seed,
  initial_seed = random.initial_seed,
  get_rng_state = random.get_rng_state,
  set_rng_state = random.set_rng_state,

  time = core.time,
  get_num_threads = core.get_num_threads,
  set_num_threads = core.set_num_threads,
  limit_threads = core.limit_threads,
  limit_memory = core.limit_memory,
  memory_stats = core.memory_stats,
  reset_peak_memory_stats = core.reset_peak_memory_stats,
  empty_cache = core.empty_cache,
}

-- Without PyTorch's constants, `{ dtype = tide.int64 }` would hold nil, and silently mean the default.
tide.inf, tide.nan, tide.pi, tide.e = math.huge, math.abs(0 / 0), math.pi, math.exp(1)
tide.short, tide.int, tide.long, tide.half, tide.float, tide.double =
  "int16", "int32", "int64", "float16", "float32", "float64"
for _, name in ipairs({
  "bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64",
  "contiguous_format", "preserve_format", "channels_last", "channels_last_3d",
}) do
  tide[name] = name
end

for name, op in pairs(core.functions) do
  tide[name] = op
end

local function load_package(name)
  return require("tide." .. name)
end

---Loaded on first use, so that a host that wants only tensors pays for nothing else.
local packages = {}
for _, name in ipairs({
  "amp", "comm", "compile", "cuda", "data", "distributions", "env", "image", "jit", "models", "nn", "optim",
  "placement", "plot", "profiler", "progress", "sbp", "summary", "train",
}) do
  packages[name] = load_package
end

return lazy(tide, packages)
