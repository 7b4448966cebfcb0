---The training loop. A step's random draws depend only on the seed and its number, and all else that changes is
---in `state_dict`, so a run that is resumed from any hook goes on bit for bit.
local Buckets = require("tide.train.buckets")
local Class = require("tide.class")
local batch = require("tide.train.batch")
local errors = require("tide.errors")
local evaluate = require("tide.train.evaluate")
local nested = require("tide.nested")
local options = require("tide.train.options")
local ranks = require("tide.train.ranks")
local settings = require("tide.settings")
local tide = require("tide")

local STATE_VERSION = 1
local HOOKS = { on_start = true, on_step = true, on_epoch = true, on_finish = true }

---@class tide.train.State
---@field step integer updates so far
---@field epoch integer the one that is under way or comes next
---@field epoch_steps integer
---@field epoch_samples number
---@field epoch_loss number summed over those samples
---@field measured_at integer the step of the latest validation
---@field figures table<string, number>? of that validation
---@field confusion integer[][]?
---@field best {step: integer, figures: table<string, number>}?
---@field stale_epochs integer since the best
---@field is_stopped boolean
---@field extra table for hooks

---@class tide.train.Trainer: tide.Class
---@field model tide.nn.Module
---@field optimizer tide.optim.Optimizer
---@field scheduler tide.optim.LRScheduler?
---@field scaler tide.amp.GradScaler enabled only for float16
---@field state tide.train.State
---@field options table<string, any>
---@field steps_per_epoch integer
---@field private hooks table[]
---@field private unread {losses: tide.Tensor[], samples: number[]} of the steps that the epoch's totals still lack
---@field private backward function
---@field private update function
---@overload fun(options: table<string, any>): tide.train.Trainer
local Trainer = Class:extend("Trainer")

local trainer_args = settings.signature("Trainer", options.with({
  { "model", "module" }, { "optimizer", "table" }, { "loader", "any" }, { "validation", "any", optional = true },
  { "loss", "function|module", default = tide.nn.functional.cross_entropy }, { "scheduler", "table", optional = true },
  { "schedule_every", "string", default = "step", range = settings.either("step", "epoch") },
  { "autocast", "string", optional = true, range = settings.either("bfloat16", "float16") },
  { "device", "string", optional = true }, { "dtype", "string", optional = true },
  { "is_interrupted", "function", default = function() return false end },
}))

---@param value number
---@return boolean
local function is_finite(value)
  return math.abs(value) < math.huge
end

---How many updates one pass through a loader makes.
---@param loader tide.data.DataLoader
---@param accumulate integer
---@return integer
function Trainer.count_steps(loader, accumulate)
  local batches = ranks.sum_numbers(ranks.own == 0 and #loader or 0) -- no rank has more than the first
  return math.ceil(batches / accumulate)
end

---@param args table<string, any>
local function check_parts(args)
  errors.check_method(args.optimizer, "zero_grad", "Trainer: optimizer must be an optimiser")
  errors.check_method(args.loader, "batches", "Trainer: loader must be a DataLoader")
  if args.validation then
    errors.check_method(args.validation, "batches", "Trainer: validation must be a DataLoader")
  end
  if args.scheduler then
    errors.check_method(args.scheduler, "step", "Trainer: scheduler must be a scheduler")
    errors.check(not args.scheduler.needs_metric or args.schedule_every == "epoch",
      'Trainer: %s follows a figure of each epoch, so schedule_every must be "epoch"', args.scheduler.__name)
  end
  for name, parameter in args.model:named_parameters() do
    errors.check(ranks.count == 1 or parameter.is_local,
      'Trainer: "%s" is global, but each rank needs a local model\n  the Trainer shares out the work itself', name)
  end
end

---@param ... any the options in docs/experiments.md
function Trainer:init(...)
  local args = trainer_args(...)
  check_parts(args)
  args.device = args.device or batch.device_for(args.model)
  args.monitor = args.monitor or args.validation and "val_loss" or "train_loss"
  args.mode = args.mode or options.mode_of(args.monitor)
  self.options, self.model, self.optimizer, self.scheduler = args, args.model, args.optimizer, args.scheduler
  self.steps_per_epoch = Trainer.count_steps(args.loader, args.accumulate)
  errors.check(self.steps_per_epoch > 0, "Trainer: the training data has no batches")
  self.state = {
    step = 0, epoch = 1, epoch_steps = 0, epoch_samples = 0, epoch_loss = 0, measured_at = 0, stale_epochs = 0,
    is_stopped = false, extra = {},
  }
  self.scaler = tide.amp.GradScaler({ enabled = args.autocast == "float16" })
  self.hooks, self.unread = {}, { losses = {}, samples = {} }
  self:add_hooks(args.hooks)

  local function forward(inputs, targets)
    local _ <close> = batch.autocast(args)
    return args.loss(self.model(inputs), targets)
  end
  local function backward(inputs, targets, share)
    local loss = forward(batch.prepare(args, inputs, targets, true))
    errors.check(tide.is_tensor(loss) and loss:numel() == 1, "the loss must be a tensor of one element, not %s",
      errors.describe(loss))
    loss = loss * share
    self.scaler:scale(loss):backward()
    return loss:detach()
  end
  local function update()
    if args.clip_grad_norm then
      self.scaler:unscale_(self.optimizer)
      tide.nn.utils.clip_grad_norm_(self.model:parameters(), args.clip_grad_norm)
    end
    self.scaler:step(self.optimizer)
    self.scaler:update()
  end
  self.backward = args.compile and tide.compile(backward) or backward
  self.update = args.compile and tide.compile(update) or update
end

---@param hooks table<string, function> they run after those that were added before
function Trainer:add_hooks(hooks)
  for name, hook in pairs(hooks) do
    errors.check(HOOKS[name], 'unknown hook "%s"%s', name, errors.suggest(tostring(name), HOOKS))
    errors.check(type(hook) == "function", "the hook %s must be a function, not %s", name, errors.describe(hook))
  end
  table.insert(self.hooks, hooks)
end

---@private
---@param name string
---@param ... any
function Trainer:notify(name, ...)
  for _, hooks in ipairs(self.hooks) do
    if hooks[name] then
      hooks[name](self, ...)
    end
  end
end

---Ends the run after this step. Under mpirun, every rank must call it.
function Trainer:stop()
  self.state.is_stopped = true
end

---@private
---@param use integer tells apart the things that happen at one step
function Trainer:reseed(use)
  local stream = (2 * self.state.step + use) * ranks.count + ranks.own
  tide.manual_seed(self.options.seed * 0x9E3779B97F4A7C15 + stream)
  math.randomseed(self.options.seed, stream)
end

---@private
---@param group any[][] this rank's batches, as inputs, targets and their size
---@param samples number of all ranks
---@return tide.Tensor|0 loss this rank's part of it
function Trainer:find_gradients(group, samples)
  self.optimizer:zero_grad()
  local buckets <close> = ranks.count > 1 and Buckets.new(self.model:parameters()) or nil
  local loss = 0
  for i, part in ipairs(group) do
    if buckets and i == #group then
      buckets:watch()
    end
    loss = loss + self.backward(part[1], part[2], part[3] / samples):double():reshape({})
  end
  if buckets then
    buckets:finish()
  end
  return loss
end

---Reading a loss waits for a GPU, so there it is done only for a step that is logged, or that starts an epoch.
---@private
---@param loss tide.Tensor|0
---@return number? value over all ranks
function Trainer:read_if_due(loss)
  if type(loss) == "number" then
    return (ranks.sum_numbers(loss))
  end
  local is_due = self.state.epoch_steps == 0 or (self.state.step + 1) % self.options.log_every == 0
  return (is_due or loss.device == "cpu" or ranks.count > 1) and ranks.sum_numbers(loss:item()) or nil
end

---@private
---@param loss number
---@param samples number
function Trainer:count_loss(loss, samples)
  local state = self.state
  state.epoch_samples, state.epoch_loss = state.epoch_samples + samples, state.epoch_loss + loss * samples
end

---Adds to the state the losses that were left on a GPU.
---@return boolean whether all of this epoch's are finite
function Trainer:catch_up()
  local unread = self.unread
  if #unread.losses > 0 then
    self.unread = { losses = {}, samples = {} }
    for i, loss in ipairs(tide.stack(unread.losses):tolist()) do
      self:count_loss(loss, unread.samples[i])
    end
  end
  return is_finite(self.state.epoch_loss)
end

---Only a hook that looks at the loss waits for it.
---@param figures table<string, number>
---@param loss tide.Tensor
local function read_on_demand(figures, loss)
  local function read()
    setmetatable(figures, nil).loss = rawget(figures, "loss") or loss:item()
    return figures
  end
  setmetatable(figures, {
    __index = function(_, name) return name == "loss" and read().loss or nil end,
    __pairs = function() return pairs(read()) end,
  })
end

---Makes one update from the next `accumulate` batches, as one batch of all their samples would.
---@private
---@param next_batch fun(): any, any
---@return "interrupted"|"diverged"? problem
function Trainer:step(next_batch)
  local state, args = self.state, self.options
  if ranks.sum_numbers(args.is_interrupted() and 1 or 0) > 0 then
    return "interrupted"
  end
  self:reseed(0)
  local group, samples = {}, 0
  for inputs, targets in next_batch do
    group[#group + 1] = { inputs, targets, batch.size(inputs, targets) }
    samples = samples + group[#group][3]
    if #group == args.accumulate then
      break
    end
  end
  samples = ranks.sum_numbers(samples)
  if samples == 0 then -- whole batches were skipped as damaged
    state.epoch_steps = self.steps_per_epoch
    return nil
  end

  local loss = self:find_gradients(group, samples)
  local value = self:read_if_due(loss)
  if value and not (self:catch_up() and is_finite(value)) then
    return "diverged"
  end
  local figures = { loss = value, lr = self.optimizer.param_groups[1].lr }
  self.update()
  if self.scheduler and args.schedule_every == "step" then
    self.scheduler:step()
  end
  state.step, state.epoch_steps = state.step + 1, state.epoch_steps + 1
  if value then
    self:count_loss(value, samples)
  else ---@cast loss tide.Tensor
    table.insert(self.unread.losses, loss)
    table.insert(self.unread.samples, samples)
    read_on_demand(figures, loss)
  end
  self:notify("on_step", figures)
end

---The mean training loss of this epoch, and each figure of the validation data under a name that starts with val_.
---@param max_batches? integer
---@return table<string, number>? figures nil if it was interrupted
---@return integer[][]? confusion
function Trainer:measure(max_batches)
  self:catch_up()
  local state, args = self.state, self.options
  local figures = { train_loss = state.epoch_loss / state.epoch_samples }
  ---@type table<string, number>?, integer[][]?
  local measured, confusion = {}, nil
  if args.validation then
    self:reseed(1)
    ranks.follow_first(self.model:buffers())
    args.validation:set_epoch(1)
    measured, confusion = evaluate(self.model, args.validation, {
      loss = args.loss, metrics = args.metrics, transform = args.transform, device = args.device, dtype = args.dtype,
      autocast = args.autocast, max_batches = max_batches, is_interrupted = args.is_interrupted,
    })
  end
  if measured then
    for name, value in pairs(measured) do
      figures["val_" .. name] = value
    end
    if not figures[args.monitor] then
      errors.raise('monitor is "%s", but the figures are "%s"', args.monitor,
        table.concat(nested.keys(figures), '", "'))
    end
    return figures, confusion
  end
end

---@private
---@param value number
---@return boolean
function Trainer:is_best(value)
  local best, args = self.state.best, self.options
  local sign = args.mode == "max" and -1 or 1
  return sign * value < (best and sign * best.figures[args.monitor] or math.huge)
end

---@private
---@param value number of the monitored figure
function Trainer:start_next_epoch(value)
  local state = self.state
  state.stale_epochs = state.best and state.best.step == state.step and 0 or state.stale_epochs + 1
  if self.scheduler and self.options.schedule_every == "epoch" then
    self.scheduler:step(self.scheduler.needs_metric and value or nil)
  end
  state.epoch, state.epoch_steps, state.epoch_samples, state.epoch_loss = state.epoch + 1, 0, 0, 0
  self.options.loader:set_epoch(state.epoch)
end

---Validates after an epoch, or after the part of one at which the run ends.
---@private
---@return "interrupted"|"diverged"? problem
function Trainer:validate()
  local state, epoch = self.state, self.state.epoch
  errors.check(state.epoch_samples > 0, "Trainer: every sample of epoch %d was skipped", epoch)
  local figures, confusion = self:measure()
  if not figures then
    return "interrupted"
  elseif not is_finite(figures.val_loss or 0) then
    return "diverged"
  end
  local value = figures[self.options.monitor]
  state.measured_at, state.figures, state.confusion = state.step, figures, confusion
  if self:is_best(value) then
    state.best = { step = state.step, figures = nested.copy(figures) }
  end
  if state.epoch_steps == self.steps_per_epoch then
    self:start_next_epoch(value)
  end
  self:notify("on_epoch", figures, epoch)
end

---@return "finished"|"stopped"? outcome nil while there is more to do
function Trainer:outcome()
  local state, args = self.state, self.options
  if state.epoch > args.epochs or state.step >= (args.max_steps or math.huge) then
    return "finished"
  end
  return (state.is_stopped or state.stale_epochs >= (args.patience or math.huge)) and "stopped" or nil
end

---@private
---@return "interrupted"|"diverged"? problem
function Trainer:run_epoch()
  local next_batch, _, _, pass = self.options.loader:batches()
  local _ <close> = pass
  local problem
  while not problem and self.state.epoch_steps < self.steps_per_epoch and not self:outcome() do
    problem = self:step(next_batch)
  end
  return not self:catch_up() and "diverged" or problem or self:validate()
end

---Trains from where the state is. A loss that is not finite ends the run before its update, or on a GPU when it is read.
---@return "finished"|"stopped"|"interrupted"|"diverged" outcome
function Trainer:fit()
  Class.check_receiver(self, "fit")
  ranks.follow_first(self.model:parameters())
  self.model:train()
  self:notify("on_start")
  local problem
  while not problem and (not self:outcome() or self.state.measured_at < self.state.step) do
    problem = self:run_epoch()
  end
  local outcome = problem or self:outcome() or "finished"
  self:notify("on_finish", outcome)
  return outcome
end

---Plain data for `tide.save`. It shares the tensors, so save it before the next step.
---@return table<string, any>
function Trainer:state_dict()
  self:catch_up()
  return {
    version = STATE_VERSION, state = self.state, epochs = self.options.epochs, model = self.model:state_dict(),
    optimizer = self.optimizer:state_dict(), scheduler = self.scheduler and self.scheduler:state_dict(),
    loader = self.options.loader:state_dict(), scaler = self.scaler:is_enabled() and self.scaler:state_dict() or nil,
  }
end

---If `epochs` has changed, the schedule goes on as if it had been that long from the start.
---@param saved table<string, any>
function Trainer:load_state_dict(saved)
  errors.check(type(saved) == "table" and saved.version == STATE_VERSION,
    "load_state_dict: this is not version %d of a Trainer's state", STATE_VERSION)
  errors.check(saved.scheduler or not self.scheduler, "load_state_dict: the state was saved without a scheduler")
  self.options.loader:load_state_dict(saved.loader)
  self.model:load_state_dict(saved.model)
  self.optimizer:load_state_dict(saved.optimizer)
  if saved.scaler then
    self.scaler:load_state_dict(saved.scaler)
  end
  self.state, self.unread = nested.copy(saved.state), { losses = {}, samples = {} }
  local scheduler = self.scheduler
  local has_new_length = saved.epochs ~= self.options.epochs and self.state.epoch <= self.options.epochs
  if scheduler and (not has_new_length or scheduler.needs_metric) then
    scheduler:load_state_dict(saved.scheduler)
  elseif scheduler then
    scheduler:restart()
    for _ = 1, saved.scheduler.last_epoch do
      scheduler:step()
    end
  end
end

return Trainer
