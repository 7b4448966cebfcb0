---`tide runs`
local comparison = require("tide.experiment.comparison")
local experiments = require("tide.cli.experiments")
local folder = require("tide.experiment.folder")

return experiments.command("runs", "Compare runs at their best, with the settings in which they differ.",
  function(parser)
    parser:argument("dir", "The folder to look in.", folder.ROOT)
    parser:option("--sort", "The figure to sort by. (default: the one that the runs monitor)"):argname("<figure>")
  end, function(args)
    comparison.print(args.dir, args.sort)
  end)
