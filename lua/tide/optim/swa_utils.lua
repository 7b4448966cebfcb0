---Averaging a model's weights over the course of training: equally (SWA) or with decay (EMA).
local LRScheduler = require("tide.optim.scheduler")
local Module = require("tide.nn.module")
local core = require("tide.core")
local defer = require("tide.defer")
local errors = require("tide.errors")
local settings = require("tide.settings")
local signature = require("tide.signature")

local is_module = core.module.is_module

local swa_utils = {}

-- Counting updates ----------------------------------------------------------------------------------------------------

---What each count held when it was last advanced. Reading it instead would wait for a GPU at every update.
---@type table<tide.Tensor, {value: integer, version: integer, device: string}>
local known_counts = setmetatable({}, { __mode = "k" })

---@param count tide.Tensor
---@return integer
local function value_of(count)
  local known = known_counts[count]
  local is_current = known and known.version == count._version and known.device == count.device
  return is_current and known.value or count:item() --[[@as integer]]
end

---@param count tide.Tensor
local function advance(count)
  local value = value_of(count) + 1
  count:add_(1)
  known_counts[count] = { value = value, version = count._version, device = count.device }
end

-- Ways to average -----------------------------------------------------------------------------------------------------

---@alias tide.optim.Average fun(averaged: tide.Tensor, current: tide.Tensor, count: tide.Tensor): tide.Tensor
---@alias tide.optim.MultiAverage fun(averaged: tide.Tensor[], current: tide.Tensor[], count: tide.Tensor)

---@param share fun(count: tide.Tensor): number how much of the new average comes from the current value
---@return tide.optim.Average
local function one_by_one(share)
  return function(averaged, current, count)
    local _ <close> = core.open_mode("no_grad", true)
    return averaged + (current - averaged) * share(count)
  end
end

---@param share fun(count: tide.Tensor): number
---@return tide.optim.MultiAverage
local function all_in_place(share)
  return function(averaged, current, count)
    local _ <close> = core.open_mode("no_grad", true)
    local weight = share(count)
    for i, x in ipairs(averaged) do
      if x:is_floating_point() then
        x:lerp_(current[i], weight)
      else
        x:copy_(x:double():lerp_(current[i]:double(), weight))
      end
    end
  end
end

---@param count tide.Tensor
---@return number
local function equal_share(count)
  return 1 / (value_of(count) + 1)
end

---@param name string
---@param make fun(share: function): function
---@return fun(decay?: number|table): function
local function decaying(name, make)
  local read = settings.signature(name, { { "decay", "number", default = 0.999, range = settings.FRACTION } })
  return function(...)
    local share = 1 - read(...).decay
    return make(function() return share end)
  end
end

---An `avg_fn` for an exponential moving average.
swa_utils.get_ema_avg_fn = decaying("get_ema_avg_fn", one_by_one)
---A `multi_avg_fn` for an exponential moving average.
swa_utils.get_ema_multi_avg_fn = decaying("get_ema_multi_avg_fn", all_in_place)

---An `avg_fn` that weighs all updates equally.
---@return tide.optim.Average
function swa_utils.get_swa_avg_fn()
  return one_by_one(equal_share)
end

---A `multi_avg_fn` that weighs all updates equally.
---@return tide.optim.MultiAverage
function swa_utils.get_swa_multi_avg_fn()
  return all_in_place(equal_share)
end

-- AveragedModel -------------------------------------------------------------------------------------------------------

---@param owner string
---@param model any
local function check_model(owner, model)
  errors.check(is_module(model), "%s: model must be a module, not %s", owner, errors.describe(model))
end

---A copy of a model, as `module`, that holds the average of the weights that it has been shown.
---@class tide.optim.AveragedModel: tide.nn.Module
---@overload fun(model: tide.nn.Module, ...: any): tide.optim.AveragedModel
local AveragedModel = Module:extend("AveragedModel")
swa_utils.AveragedModel = AveragedModel

local DEVICE = { "device", "string", optional = true }

local init_args = signature("AveragedModel", {
  { "model", "any" }, DEVICE, { "avg_fn", "function", optional = true },
  { "multi_avg_fn", "function", optional = true }, { "use_buffers", "boolean", default = false },
})

---@param ... any model, device, avg_fn, multi_avg_fn, use_buffers
function AveragedModel:init(...)
  local args = init_args(...)
  check_model("AveragedModel", args.model)
  errors.check(not (args.avg_fn and args.multi_avg_fn), "AveragedModel: give avg_fn or multi_avg_fn, not both")
  self.module = args.model:clone()
  if args.device then
    self.module:to(args.device)
  end
  self:register_buffer("n_averaged", core.functions.zeros({}, { dtype = "int64", device = args.device }))
  self.avg_fn, self.multi_avg_fn, self.use_buffers = args.avg_fn, args.multi_avg_fn, args.use_buffers
end

---@param ... any
---@return any ...
function AveragedModel:forward(...)
  return self.module(...)
end

---Adds the two models' members of one kind to the lists of `pairing`, once they are known to match.
---@param pairing {own: tide.Tensor[], theirs: tide.Tensor[]}
---@param kind "parameters"|"buffers"
---@param copy tide.nn.Module
---@param model tide.nn.Module
local function pair_up(pairing, kind, copy, model)
  local own, theirs = copy[kind](copy), model[kind](model)
  errors.check(#own == #theirs, "update_parameters: the model has %d %s, but the average has %d", #theirs, kind, #own)
  for i, x in ipairs(own) do
    if x.shape ~= theirs[i].shape then
      errors.raise("update_parameters: item %d of the model's %s is %s, but the average has %s", i, kind,
        errors.describe(theirs[i]), errors.describe(x))
    end
    table.insert(pairing.own, x)
    table.insert(pairing.theirs, theirs[i]:to(x))
  end
end

---Takes the model's weights into the average. Buffers are copied, unless `use_buffers` has them averaged too.
---@param model tide.nn.Module
function AveragedModel:update_parameters(model)
  check_model("update_parameters", model)
  local _ <close> = core.open_mode("no_grad", true)
  local averaged, copied, count = { own = {}, theirs = {} }, { own = {}, theirs = {} }, self.n_averaged
  local is_first = value_of(count) == 0
  pair_up(is_first and copied or averaged, "parameters", self.module, model)
  pair_up(self.use_buffers and not is_first and averaged or copied, "buffers", self.module, model)

  if self.avg_fn then
    for i, x in ipairs(averaged.own) do
      x:copy_(self.avg_fn(x, averaged.theirs[i], count))
    end
  elseif not is_first then
    (self.multi_avg_fn or swa_utils.get_swa_multi_avg_fn())(averaged.own, averaged.theirs, count)
  end
  for i, x in ipairs(copied.own) do
    x:copy_(copied.theirs[i])
  end
  advance(count)
end

-- BatchNorm's statistics ----------------------------------------------------------------------------------------------

---@param loader any
---@return function iterator that gives each input first
---@return any ... its state
local function inputs_of(loader)
  if type(loader) == "function" then
    return loader
  elseif (type(loader) == "table" or is_module(loader)) and loader.batches then
    return loader:batches()
  end
  errors.check(type(loader) == "table", "update_bn: loader must be a DataLoader, a list or an iterator, not %s",
    errors.describe(loader))
  local place = 0
  return function()
    place = place + 1
    return loader[place]
  end
end

local update_args = signature("update_bn", { { "loader", "any" }, { "model", "any" }, DEVICE })

---Sets the running statistics of every BatchNorm to their means over one pass through the data.
---@param ... any loader: a DataLoader, a list of batches or an iterator over them; model; device
function swa_utils.update_bn(...)
  local args = update_args(...)
  check_model("update_bn", args.model)
  local modes, norms = {}, {}
  for _, module in ipairs(args.model:modules()) do
    modes[module] = module.training
    norms[module] = module._is_batch_norm and { module.momentum } or nil
  end
  if not next(norms) then
    return
  end
  local function restore()
    for module, training in pairs(modes) do
      module.training = training
    end
    for norm, saved in pairs(norms) do
      norm.momentum = saved[1]
    end
  end
  local _ <close> = defer(restore)
  local _ <close> = core.open_mode("no_grad", true)
  local batches = table.pack(inputs_of(args.loader))
  for norm in pairs(norms) do
    norm:reset_running_stats()
    norm.momentum = nil
  end
  args.model:train()
  for batch in table.unpack(batches, 1, batches.n) do
    local input = type(batch) == "table" and batch[1] or batch
    args.model(args.device and input:to(args.device) or input)
  end
end

-- SWALR ---------------------------------------------------------------------------------------------------------------

---Takes the rate to `swa_lr` in `anneal_epochs` steps, and keeps it there.
local SWALR = LRScheduler:extend("SWALR")
swa_utils.SWALR = SWALR

local swalr_args = settings.signature("SWALR", {
  { "optimizer", "table" }, { "swa_lr", "number|list", range = settings.NOT_NEGATIVE },
  { "anneal_epochs", "integer", default = 10, range = settings.NOT_NEGATIVE },
  { "anneal_strategy", "string", default = "cos", range = settings.either("cos", "linear") },
  { "last_epoch", "integer", default = -1 },
})

---@param ... any optimizer, swa_lr, anneal_epochs, anneal_strategy, last_epoch
function SWALR:init(...)
  local args = swalr_args(...)
  local groups, target = self.groups_of("SWALR", args.optimizer), args.swa_lr
  errors.check(type(target) == "number" or #target == #groups, "SWALR: swa_lr must have an item for each of %d groups",
    #groups)
  for i, group in ipairs(groups) do
    group.swa_lr = type(target) == "number" and target or target[i]
  end
  self.anneal_epochs, self.anneal_strategy = args.anneal_epochs, args.anneal_strategy
  self.first_epoch = args.last_epoch + 1
  LRScheduler.init(self, args.optimizer, args.last_epoch)
end

function SWALR:next_lr(lr, _, group)
  local function still_to_go(step)
    local progress = self.anneal_epochs > 0 and math.min(math.max(step / self.anneal_epochs, 0), 1) or 1
    return self.anneal_strategy == "cos" and (1 + math.cos(math.pi * progress)) / 2 or 1 - progress
  end
  local step, target = self.last_epoch - self.first_epoch, self.optimizer.param_groups[group].swa_lr or lr
  local before = still_to_go(step - 1)
  return before > 0 and target + (lr - target) * still_to_go(step) / before or target
end

return swa_utils
