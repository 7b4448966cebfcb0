---`tide train`
local experiments = require("tide.cli.experiments")

return experiments.command("train", "Train the model that a config describes. Ctrl-C saves and exits.", function(parser)
  parser:argument("config", "A Lua file that returns a table.")
  parser:argument("overrides", "Changes to it, such as epochs=5 or optimizer.lr=1e-4."):argname("<key=value>"):args("*")
  parser:option("--out", "The run's folder, which must be new or empty. (default: runs/<config>-<time>)")
    :argname("<dir>")
  parser:flag("--resume", "Go on from the last checkpoint in <dir>, or in this config's latest run.")
end, function(args)
  return require("tide.experiment.run")(args)
end)
