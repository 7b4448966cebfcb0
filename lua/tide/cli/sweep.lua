---`tide sweep`. Each run is a process, so that nothing it does can end the others.
local command = require("tide.command")
local comparison = require("tide.experiment.comparison")
local configs = require("tide.experiment.config")
local disk = require("tide.disk")
local env = require("tide.env")
local errors = require("tide.errors")
local experiments = require("tide.cli.experiments")
local folder = require("tide.experiment.folder")
local overrides = require("tide.experiment.overrides")
local parts = require("tide.experiment.parts")

local MOST_RUNS, LONGEST_NAME = 10000, 100

---@class tide.cli.Trial
---@field words string[] its overrides
---@field label string those that vary

---@param words string[]
---@return tide.cli.Trial[] grid in which the last key changes fastest
local function expand(words)
  local grid = { { words = {}, label = "" } }
  for _, word in ipairs(words) do
    local key, text = overrides.split(word)
    local values, larger = overrides.alternatives(text), {}
    errors.check(#grid * #values <= MOST_RUNS, "the grid has more than %d runs", MOST_RUNS)
    for _, trial in ipairs(grid) do
      for _, value in ipairs(values) do
        local own = { table.unpack(trial.words) }
        own[#own + 1] = key .. "=" .. value
        larger[#larger + 1] = { words = own, label = trial.label .. (#values > 1 and " " .. own[#own] or "") }
      end
    end
    grid = larger
  end
  return grid
end

---A mistake that would fail every run is reported once.
---@param config string
---@param grid tide.cli.Trial[]
local function check_any_can_run(config, grid)
  local first_problem
  for _, trial in ipairs(grid) do
    local is_sound, problem = pcall(function() parts.check((configs.load(config, trial.words))) end)
    if is_sound then
      return
    end
    first_problem = first_problem or problem
  end
  error(first_problem, 0)
end

---@param args table<string, any>
---@return string path
local function choose_folder(args)
  local name = folder.name_for(args.config) .. "-sweep"
  if args.resume then
    local path = args.out or folder.latest(name)
    errors.check(path, "there is no sweep in %s/ to resume\n  hint: name its folder with --out", folder.ROOT)
    return path
  end
  errors.check(not (args.out and disk.is_folder(args.out) and disk.list(args.out)[1]),
    "%s is not empty\n  hint: add --resume, or choose another --out", args.out)
  return args.out or folder.make_new(name)
end

---@param args table<string, any>
---@return integer? status
local function sweep(args)
  errors.check(env.get_world_size() == 1, "a sweep cannot run under mpirun\n  hint: start each tide train with it")
  local grid = expand(args.overrides)
  check_any_can_run(args.config, grid)
  local root, failed = choose_folder(args), {}
  disk.make_folder(root)
  command.catch_stop_requests()
  for number, trial in ipairs(grid) do
    print(("run %d of %d:%s"):format(number, #grid, trial.label))
    io.stdout:flush()
    local name = ("%d%s"):format(number, trial.label):gsub(" ", "-"):gsub("[^%w._=+-]", "_"):sub(1, LONGEST_NAME)
    local status = command.run_again("train", "--resume", ("--out=%s/%s"):format(root, name), "--", args.config,
      table.unpack(trial.words))
    if command.stop_request() then
      io.stderr:write(("the sweep was interrupted; to go on, add --out %s --resume\n"):format(root))
      return command.stop_request()
    end
    failed[#failed + 1] = status ~= 0 and name or nil
    print()
  end
  if #failed < #grid then
    comparison.print(root)
  end
  errors.check(#failed == 0, "%d of %d runs failed: %s", #failed, #grid, table.concat(failed, ", "))
end

return experiments.command("sweep", "Train once for each combination of values, and compare the runs.", function(parser)
  parser:argument("config", "A Lua file that returns a table.")
  parser:argument("overrides", "The values to try, such as optimizer.lr=1e-3,1e-2."):argname("<key=a,b>"):args("+")
  parser:option("--out", "The folder for the runs. (default: runs/<config>-sweep-<time>)"):argname("<dir>")
  parser:flag("--resume", "Go on with the sweep in <dir>, or with this config's latest.")
end, sweep)
