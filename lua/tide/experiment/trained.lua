---A run's model, made again from its folder.
local configs = require("tide.experiment.config")
local disk = require("tide.disk")
local errors = require("tide.errors")
local folder = require("tide.experiment.folder")
local lfs = require("lfs")
local parts = require("tide.experiment.parts")
local tide = require("tide")

---Moves to the directory that the run was started in, if it still exists, since the config's paths start there.
---@param path string
---@param checkpoint "best"|"last"
---@param words string[] overrides, after the run's own
---@return tide.nn.Module model in evaluation mode
---@return table<string, any> config
---@return tide.experiment.Facts
return function(path, checkpoint, words)
  local summary = folder.read(path)
  local file = ("%s/%s.safetensors"):format(path, checkpoint)
  errors.check(disk.exists(file), "%s has no %s.safetensors%s", path, checkpoint,
    disk.exists(path .. "/last.safetensors") and "\n  hint: try --checkpoint last" or "")
  local weights, layers = tide.load(file), folder.read_layers(path, summary)
  lfs.chdir(summary.directory)

  words = table.move(words, 1, #words, #summary.overrides + 1, summary.overrides)
  local config = configs.load(summary.sources[1], words, layers)
  parts.check(config)
  tide.manual_seed(config.seed)
  math.randomseed(config.seed)
  if type(config.model.type) == "string" and config.model.type:find("^resnet") then
    config.model.weights = nil -- there is no need to fetch what is about to be replaced
  end
  local model = parts.model(config, summary.data)
  model:load_state_dict(weights)
  model:eval()
  return model, config, summary.data
end
