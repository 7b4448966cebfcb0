---Generators of random numbers, and the functions that act on the default one.
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local random = { default_generator = core.default_generator }

---What PyTorch seeds a new generator with.
local FIRST_SEED = 67280421310721
---A state is its version, the seed, and the number of random ops since.
local STATE_FORMAT, STATE_VERSION = "<Bi8i8", 1
local STATE_SIZE = STATE_FORMAT:packsize()

---A source of random numbers, for the `generator` option. It serves every device.
---@class tide.Generator
local Generator = {}

local seed_args = signature("manual_seed", { { "seed", "integer" } })

---@param ... any seed
---@return tide.Generator self
function Generator:manual_seed(...)
  core.write_generator(self, seed_args(...).seed, 0)
  return self
end

---Seeds the generator from the operating system.
---@return integer seed
function Generator:seed()
  return Generator.manual_seed(self, core.entropy()):initial_seed()
end

---@return integer seed the one that it was last given
function Generator:initial_seed()
  return (core.read_generator(self))
end

---@return tide.Tensor state of uint8, which `tide.save` can write
function Generator:get_state()
  return core.from_bytes(STATE_FORMAT:pack(STATE_VERSION, core.read_generator(self)), "uint8")
end

local state_args = signature("set_state", { { "new_state", "tensor" } })

---@param ... any new_state, from `get_state`
---@return tide.Generator self
function Generator:set_state(...)
  local state = state_args(...).new_state
  errors.check(state.dtype == "uint8" and state.ndim == 1 and #state == STATE_SIZE,
    "set_state: %s is not a generator's state\n  get_state and get_rng_state give u8[%d]", errors.describe(state),
    STATE_SIZE)
  local version, seed, stream = STATE_FORMAT:unpack(state:tobytes())
  errors.check(version == STATE_VERSION, "set_state: the state has version %d, but this tide reads %d", version,
    STATE_VERSION)
  core.write_generator(self, seed, stream)
  return self
end

---@return tide.Generator copy which goes on from the same state
function Generator:clone_state()
  local copy = core.new_generator()
  core.write_generator(copy, core.read_generator(self))
  return copy
end

function core.generator_metatable.__index(_, name)
  if not Generator[name] then
    errors.raise('a Generator has no field "%s"%s', name, errors.suggest(tostring(name), Generator))
  end
  return Generator[name]
end

function core.generator_metatable.__tostring(generator)
  return ("Generator(seed=%d, draws=%d)"):format(core.read_generator(generator))
end

local generator_args = signature("Generator", { { "device", "string", default = "cpu" } })

---A generator of its own, with a fixed seed until it is given another.
---@param ... any device, which changes no draw
---@return tide.Generator
function random.Generator(...)
  core.functions.empty(0, { device = generator_args(...).device }) -- refuses a device that does not exist
  return core.new_generator():manual_seed(FIRST_SEED)
end

---Seeds tide's default generator, and leaves Lua's alone.
---@param ... any seed
---@return tide.Generator default
function random.manual_seed(...)
  return core.default_generator:manual_seed(...)
end

---Seeds the default generator from the operating system.
---@return integer seed
function random.seed()
  return core.default_generator:seed()
end

---The seed of the default generator.
---@return integer
function random.initial_seed()
  return core.default_generator:initial_seed()
end

---The state of the default generator.
---@return tide.Tensor
function random.get_rng_state()
  return core.default_generator:get_state()
end

---Restores what `get_rng_state` gave.
---@param ... any new_state, from `get_rng_state`
function random.set_rng_state(...)
  core.default_generator:set_state(...)
end

return random
