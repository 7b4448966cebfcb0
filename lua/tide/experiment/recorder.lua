---The hooks that show a run's progress and fill its folder.
local History = require("tide.experiment.history")
local core = require("tide.core")
local errors = require("tide.errors")
local json = require("tide.experiment.json")
local report = require("tide.experiment.report")
local text = require("tide.experiment.text")
local tide = require("tide")

---@class tide.experiment.Recorder
---@field package path string
---@field package summary tide.experiment.Summary
---@field package trainer tide.train.Trainer
---@field package history tide.experiment.History
---@field package started_at number as if the run had never paused
---@field package bar tide.Progress?
---@field has_diverged boolean?
local Recorder = {}
Recorder.__index = Recorder

---A gradient can overflow while its loss does not. A buffer, such as a mask, may hold infinities.
---@param model tide.nn.Module
---@return boolean
local function is_sound(model)
  for _, parameter in ipairs(model:parameters()) do
    if not parameter:isfinite():all():item() then
      return false
    end
  end
  for _, buffer in ipairs(model:buffers()) do
    if buffer:isnan():any():item() then
      return false
    end
  end
  return true
end

---@param status string
---@param problem? string
function Recorder:write_summary(status, problem)
  local summary, state = self.summary, self.trainer.state
  summary.status, summary.problem, summary.seconds = status, problem, tide.time() - self.started_at
  summary.step, summary.figures, summary.best = state.step, state.figures, state.best
  json.write(summary, self.path .. "/run.json")
end

function Recorder:write_report()
  local page = report(self.path:match("([^/]*)/*$"), self.summary, self.history.rows, self.trainer.state.confusion)
  core.save_bytes(page, self.path .. "/report.html")
end

---The checkpoint comes last: a run that is killed before it makes the other files again.
---@package
function Recorder:save()
  local trainer = self.trainer
  local fault = not trainer:catch_up() and "the loss is NaN or infinite"
    or not is_sound(trainer.model) and "the weights are not finite"
  self.has_diverged = fault ~= false
  errors.check(not fault, "%s after step %d", fault, trainer.state.step)
  local saved, best = trainer:state_dict(), trainer.state.best
  if best and best.step == trainer.state.step then
    tide.save(saved.model, self.path .. "/best.safetensors")
  end
  tide.save(saved.model, self.path .. "/last.safetensors")
  saved.rows, saved.seconds = #self.history.rows, tide.time() - self.started_at
  tide.save(saved, self.path .. "/checkpoint.safetensors")
  self:write_summary("running")
end

function Recorder:close_bar()
  if self.bar then
    self.bar:close()
    self.bar = nil
  end
end

---@package
function Recorder:open_bar()
  local state, options = self.trainer.state, self.trainer.options
  local left_in_epoch = self.trainer.steps_per_epoch - state.epoch_steps
  local steps = math.min(left_in_epoch, (options.max_steps or math.maxinteger) - state.step)
  if steps > 0 and not self.trainer:outcome() then
    self.bar = tide.progress(steps, ("epoch %d/%d"):format(state.epoch, options.epochs))
  end
end

---@package
---@param figures table<string, any>
function Recorder:on_step(figures)
  local state, config = self.trainer.state, self.summary.config
  local is_last = state.epoch_steps == self.trainer.steps_per_epoch or self.trainer:outcome()
  if is_last then
    self.trainer:catch_up()
  end
  if self.bar then
    self.bar:advance(1, { loss = state.epoch_loss / state.epoch_samples })
  end
  if is_last then
    self:close_bar() -- before validation, which is no part of its rate
  end
  if state.step % config.log_every == 0 or state.step == 1 then
    self.history:add(state.step, state.epoch, figures)
  end
  if state.step % config.checkpoint_every == 0 then
    self:save()
  end
end

---@package
---@param figures table<string, any>
---@param epoch integer
function Recorder:on_epoch(figures, epoch)
  local state = self.trainer.state
  self:close_bar()
  self.history:add(state.step, epoch, figures)
  self:save()
  self:write_report()
  print(("epoch %d  step %d  %s"):format(epoch, state.step, text.figures(figures)))
  io.stdout:flush()
  self:open_bar()
end

---@param path string of a folder that this process has claimed
---@param summary tide.experiment.Summary
---@param trainer tide.train.Trainer
---@param saved table<string, any>? the checkpoint that it goes on from
---@return tide.experiment.Recorder
return function(path, summary, trainer, saved)
  local self = setmetatable({ path = path, summary = summary, trainer = trainer }, Recorder)
  self.started_at = tide.time() - (saved and saved.seconds or 0)
  self:write_summary("running") -- first, since it is what makes the folder a run's
  self.history = History.open(path, saved and saved.rows or 0)
  trainer:add_hooks({
    on_start = function() self:open_bar() end,
    on_step = function(_, ...) self:on_step(...) end,
    on_epoch = function(_, ...) self:on_epoch(...) end,
    on_finish = function(_, outcome) return outcome == "interrupted" and self:save() end,
  })
  return self
end
