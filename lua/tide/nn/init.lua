---Modules, and the functions behind them.
---@class tide.nn
local nn = {
  functional = require("tide.core").functional,
  utils = require("tide.nn.utils"),
}

return nn
