---A training loop for scripts to use or copy. `tide train` runs the same one. See docs/experiments.md.
---@class tide.train
return {
  Trainer = require("tide.train.trainer"),
  evaluate = require("tide.train.evaluate"),
}
