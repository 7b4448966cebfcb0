---Batches from a data set. The order of an epoch and every random draw in it are functions of the seed, the epoch
---and the position, so those three are the whole state, and reading ahead changes nothing.
local Pass = require("tide.data.pass")
local core = require("tide.core")
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local options = require("tide.data.options")
local share = require("tide.global.share")
local signature = require("tide.signature")

local STATE_VERSION = 1
local MOST_BATCH, MOST_WORKERS, MOST_PREFETCH = 1 << 24, 256, 1024

---@class tide.data.DataLoader
---@field dataset tide.data.Dataset
---@field batch_size integer
---@field epoch integer the one that is under way or comes next, from 1
---@field skipped integer the damaged samples that have been left out so far
---@field options table<string, any> this and the fields below are for tide.data.Pass alone
---@field share tide.data.RankShare? with a placement
---@field seed integer? drawn when it is first needed
---@field taken integer batches of this epoch
---@field owner table? marks the pass that moves the position; nil between passes
local DataLoader = { __name = "tide.data.DataLoader" }

---@param value any
---@param method string
local function check_receiver(value, method)
  errors.check(getmetatable(value) == DataLoader, "%s: the receiver is %s\n  hint: call it with a colon", method,
    errors.describe(value))
end

---Iterates over the batches of the next epoch, or over the rest of the one that `load_state_dict` stopped in. The
---threads end when the loop does, however it does.
---@return fun(): any ...
---@return nil
---@return nil
---@return any pass which the loop closes
function DataLoader:batches()
  check_receiver(self, "batches")
  if self.owner then
    self:set_epoch(self.epoch + 1)
  end
  local pass = Pass.start(self)
  return function() return pass:next() end, nil, nil, pass
end

local epoch_args = signature("set_epoch", { { "epoch", "integer" } })

---Makes the next `batches` give this epoch from its start.
---@param ... any epoch, from 1
function DataLoader:set_epoch(...)
  check_receiver(self, "set_epoch")
  local epoch = epoch_args(...).epoch
  errors.check(epoch >= 1, "set_epoch: epochs count from 1, but got %d", epoch)
  self.epoch, self.taken, self.owner = epoch, 0, nil
end

---The number of batches that this rank gets in an epoch.
---@return integer
function DataLoader:__len()
  return (select(2, Pass.share_of(self.options, Pass.epoch_length(self))))
end

---@return string
function DataLoader:__tostring()
  return ("DataLoader of %d batches of %d"):format(#self, self.batch_size)
end

function DataLoader.__pairs()
  errors.raise("cannot iterate over a DataLoader itself\n  hint: write `for x, y in loader:batches() do`")
end

DataLoader.__call = DataLoader.__pairs

---Under `ipairs`, a loop would silently run no times.
function DataLoader.__index(_, key)
  return type(key) == "number" and DataLoader.__pairs() or DataLoader[key]
end

---What two loaders must agree on for a position to mean the same to both. They also need batches of one size,
---counted over all ranks, but may share them differently.
local SETTINGS = { "version", "length", "shuffle", "drop_last" }

---@param loader tide.data.DataLoader
---@return table<string, any>
local function settings_of(loader)
  local args = loader.options
  return {
    version = STATE_VERSION, length = Pass.epoch_length(loader), batch_size = args.batch_size, shuffle = args.shuffle,
    drop_last = args.drop_last, world_size = args.world_size,
  }
end

---The position after the last batch that was given, as plain data for `tide.save`.
---@return table<string, any>
function DataLoader:state_dict()
  check_receiver(self, "state_dict")
  local state = settings_of(self)
  state.seed, state.epoch, state.taken, state.skipped = Pass.seed_of(self), self.epoch, self.taken, self.skipped
  return state
end

local LEAST_COUNTS = { seed = math.mininteger, epoch = 1, taken = 0, skipped = 0, batch_size = 1, world_size = 1 }
local load_args = signature("load_state_dict", { { "state_dict", "table" } })

---Goes to a saved position, and takes its seed. A failure changes nothing.
---@param ... any state_dict
function DataLoader:load_state_dict(...)
  check_receiver(self, "load_state_dict")
  local state, own = load_args(...).state_dict, settings_of(self)
  for name, least in pairs(LEAST_COUNTS) do
    errors.check(math.type(state[name]) == "integer" and state[name] >= least,
      "load_state_dict: this is not a DataLoader's state: its %s is %s", name, errors.describe(state[name]))
  end
  for _, name in ipairs(SETTINGS) do
    errors.check(state[name] == own[name], "load_state_dict: %s was %s when the state was saved, but is %s now",
      name == "length" and "an epoch's length" or name, state[name], own[name])
  end
  errors.check(state.batch_size * state.world_size == own.batch_size * own.world_size,
    "load_state_dict: batch_size was %d on %d ranks when the state was saved, but is %d on %d now\n"
    .. "  the ranks together must take as many samples in a batch", state.batch_size, state.world_size, own.batch_size,
    own.world_size)
  self:set_epoch(state.epoch)
  self.seed, self.taken, self.skipped = state.seed, state.taken, state.skipped
end

local loader_args = signature("DataLoader", {
  { "dataset", "any" }, { "batch_size", "integer", default = 1 }, { "shuffle", "boolean", default = false },
  { "sampler", "any", optional = true }, "*",
  { "seed", "integer", optional = true }, { "generator", "any", optional = true },
  { "drop_last", "boolean", default = false }, { "collate_fn", "function", optional = true },
  { "num_workers", "integer", optional = true }, { "prefetch", "integer", default = 2 },
  { "pin_memory", "boolean", default = false }, options.RANK, options.WORLD_SIZE, options.PLACEMENT, options.SBP,
})

---@param args table<string, any>
---@param name string
---@param least integer
---@param most integer
local function check_range(args, name, least, most)
  errors.check(args[name] >= least and args[name] <= most, "DataLoader: %s must be from %d to %d, not %d", name, least,
    most, args[name])
end

---@param ... any dataset, batch_size, shuffle and sampler, and the options in docs/data.md
---@return tide.data.DataLoader
return function(...)
  local args = loader_args(...)
  args.num_workers = args.num_workers or core.get_num_threads()
  args.pin_memory = args.pin_memory and core.cuda_device_count() > 0
  check_range(args, "batch_size", 1, MOST_BATCH)
  check_range(args, "num_workers", 0, MOST_WORKERS)
  check_range(args, "prefetch", 0, MOST_PREFETCH)
  options.check_ranks("DataLoader", args)
  dataset.length("DataLoader", args.dataset)
  errors.check(not (args.shuffle and args.sampler), "DataLoader: a sampler decides the order, so shuffle must be false")
  errors.check(args.sampler == nil or type(args.sampler) == "table" or type(args.sampler) == "userdata",
    "DataLoader: sampler must be a list of positions, or have `#s` and `s()`, but is %s", errors.describe(args.sampler))
  return setmetatable({
    dataset = args.dataset, batch_size = args.batch_size, options = args, epoch = 1, taken = 0, skipped = 0,
    seed = args.seed or not args.generator and options.shared_seed(args) or nil,
    share = share.new("DataLoader", args),
  }, DataLoader)
end
