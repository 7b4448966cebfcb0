---`tide eval`
local disk = require("tide.disk")
local env = require("tide.env")
local errors = require("tide.errors")
local evaluate = require("tide.train.evaluate")
local experiments = require("tide.cli.experiments")
local json = require("tide.experiment.json")
local load_trained = require("tide.experiment.trained")
local parts = require("tide.experiment.parts")
local readers = require("tide.experiment.readers")
local text = require("tide.experiment.text")

return experiments.command("eval", "Measure a run's model on labelled data.", function(parser)
  experiments.declare_run(parser)
  parser:argument("data", "Of the kind that the config reads. (default: its validation data)"):args("?")
end, function(args)
  local source = args.data and disk.exists(args.data) and disk.absolute(args.data) or args.data
  local model, config, facts = load_trained(args.run, args.checkpoint, args.set)
  source = source or config.data.validation
  errors.check(source, "the run has no validation data, so name the data to measure it on")
  local dataset = readers.open(config.data, source, false, facts)
  local figures = evaluate(model, parts.loader(config, dataset, false), parts.measures(config))
  if figures and env.get_rank() == 0 then
    figures.samples = #dataset
    print(args.json and json.encode(figures) or text.figures(figures))
  end
end)
