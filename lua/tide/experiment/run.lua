---`tide train`: one run of a config, new or resumed.
local command = require("tide.command")
local configs = require("tide.experiment.config")
local core = require("tide.core")
local disk = require("tide.disk")
local errors = require("tide.errors")
local folder = require("tide.experiment.folder")
local lfs = require("lfs")
local nested = require("tide.nested")
local new_recorder = require("tide.experiment.recorder")
local parts = require("tide.experiment.parts")
local ranks = require("tide.train.ranks")
local text = require("tide.experiment.text")
local tide = require("tide")

---These say when to stop and how to run, and not what is learnt.
local MAY_CHANGE = {
  epochs = true, max_steps = true, patience = true, log_every = true, checkpoint_every = true, compile = true,
  device = true,
}

---@param path string
---@param old table<string, any>
---@param new table<string, any>
local function check_same_config(path, old, new)
  old, new = configs.flatten(old), configs.flatten(new)
  for _, side in ipairs({ old, new }) do
    for _, key in ipairs(nested.keys(side)) do
      errors.check(old[key] == new[key] or MAY_CHANGE[key], "cannot resume %s: %s was %s, but is %s now", path, key,
        old[key] or "not set", new[key] or "not set")
    end
  end
end

---A resumed run keeps its overrides.
---@param earlier string[]
---@param given string[]
---@return string[]
local function join_overrides(earlier, given)
  local words, is_given = {}, {}
  for _, word in ipairs(given) do
    is_given[word] = true
  end
  for _, word in ipairs(earlier) do
    words[#words + 1] = not is_given[word] and word or nil
  end
  return table.move(given, 1, #given, #words + 1, words)
end

---@param config table<string, any>
---@param layers tide.experiment.Layer[]
---@param words string[]
---@return tide.experiment.Summary
local function new_summary(config, layers, words)
  local sources = {}
  for place, layer in ipairs(layers) do
    sources[place] = layer.path
  end
  return {
    version = folder.VERSION, status = "running", config = configs.describe(config), sources = sources,
    overrides = words, directory = lfs.currentdir(), seed = config.seed, data = {},
    started = os.date("!%Y-%m-%dT%H:%M:%SZ"), versions = { tide = core.version, lua = _VERSION },
    machine = { instruction_set = (core.get_isa()), threads = core.get_num_threads(), ranks = ranks.count },
  }
end

---@param path string?
---@param trainer tide.train.Trainer
---@return table<string, any>? saved nil if the run has no checkpoint yet
local function restore(path, trainer)
  local file = path and path .. "/checkpoint.safetensors"
  if file and disk.exists(file) then
    local saved = tide.load(file)
    trainer:load_state_dict(saved)
    return saved
  end
end

---@param path string
---@param summary tide.experiment.Summary
---@param outcome string
local function announce(path, summary, outcome)
  if outcome == "interrupted" then
    io.stderr:write(("interrupted and saved at step %d; to go on, add --out %s --resume\n"):format(summary.step, path))
    return
  end
  local best = summary.best
  print(("%s at step %d%s"):format(outcome == "stopped" and "stopped early" or outcome, summary.step,
    best and ("; best %s %s, at step %d"):format(summary.monitor, text.figure(best.figures[summary.monitor]), best.step)
    or ""))
  print("report: " .. path .. "/report.html")
end

---@param trainer tide.train.Trainer
local function announce_damage(trainer)
  local validation = trainer.options.validation
  local count = trainer.options.loader.skipped + (validation and validation.skipped or 0)
  if count > 0 then
    io.stderr:write(("damaged samples skipped, over all epochs: %d\n"):format(count))
  end
end

---Rank 0's part: it trains as the others do, and keeps the record.
---@param path string
---@param summary tide.experiment.Summary
---@param trainer tide.train.Trainer
---@param recorder tide.experiment.Recorder
---@return string outcome
local function fit_and_record(path, summary, trainer, recorder)
  local succeeded, result = pcall(trainer.fit, trainer)
  recorder:close_bar()
  local outcome, problem = succeeded and result or "failed", not succeeded and tostring(result) or nil
  if outcome == "diverged" or recorder.has_diverged then
    outcome, problem = "diverged", ("%s\n  %s"):format(
      problem or ("the loss is NaN or infinite after step %d"):format(trainer.state.step),
      disk.exists(path .. "/checkpoint.safetensors") and "the checkpoints from before are untouched"
      or "no checkpoint had been saved")
  end
  -- If the disk is what failed, the first message is the one to show.
  local is_written, later_problem = pcall(function()
    recorder:write_summary(outcome, problem)
    recorder:write_report()
  end)
  if problem or not is_written then
    error(problem or later_problem, 0)
  end
  announce_damage(trainer)
  announce(path, summary, outcome)
  return outcome
end

---@param request {config: string, overrides: string[], out: string?, resume: boolean?}
---@return integer status
return function(request)
  local name = folder.name_for(request.config)
  local path = request.out or request.resume and folder.latest(name) or nil
  errors.check(path or not request.resume, "there is no run of %s in %s/ to resume\n  hint: name its folder with --out",
    name, folder.ROOT)
  local earlier = path and request.resume and folder.is_run(path) and folder.read(path) or nil
  if path and not earlier and ranks.own == 0 then
    folder.check_unused(path)
  end
  local words = join_overrides(earlier and earlier.overrides or {}, request.overrides)
  local config, layers = configs.load(request.config, words)
  local summary = new_summary(config, layers, words)
  if path and earlier then
    check_same_config(path, earlier.config, summary.config)
    summary.started = earlier.started
  end

  local trainer, facts = parts.trainer(config, command.stop_request)
  trainer:measure(1) -- a mistake in the loss or a metric shows now, and not after the first epoch
  if trainer.options.validation then
    trainer.options.validation.skipped = 0
  end
  summary.data, summary.monitor, summary.mode = configs.describe(facts), trainer.options.monitor, trainer.options.mode
  command.catch_stop_requests()
  if ranks.own > 0 then
    restore(earlier and path, trainer)
    trainer:fit()
    return 0
  end

  path = path or folder.make_new(name)
  local _ <close> = folder.claim(path)
  if not earlier then
    folder.check_unused(path) -- again, now that nobody else can start here
  end
  local saved = restore(earlier and path, trainer)
  local recorder = new_recorder(path, summary, trainer, saved)
  folder.write_layers(path, layers)
  print(saved and ("resuming %s at step %d"):format(path, trainer.state.step) or "training in " .. path)
  io.stdout:flush()
  return fit_and_record(path, summary, trainer, recorder) == "interrupted" and (command.stop_request() or 1) or 0
end
