---The settings that a `Trainer` and a config share.
local settings = require("tide.settings")

local POSITIVE = settings.POSITIVE

local options = {}

---@type tide.Setting[]
local SHARED = {
  { "epochs", "integer", default = 1, range = POSITIVE },
  { "max_steps", "integer", optional = true, range = POSITIVE },
  { "accumulate", "integer", default = 1, range = POSITIVE },
  { "clip_grad_norm", "number", optional = true, range = POSITIVE },
  { "transform", "function|module", optional = true },
  { "metrics", "table", default = {} },
  { "monitor", "string", optional = true },
  { "mode", "string", optional = true, range = settings.either("min", "max") },
  { "patience", "integer", optional = true, range = POSITIVE },
  { "compile", "boolean", default = false },
  { "log_every", "integer", default = 10, range = POSITIVE },
  { "seed", "integer", default = 1 },
  { "hooks", "table", default = {} },
}

---@param own tide.Setting[]
---@return (tide.Setting|"*")[] declared the shared settings and these, all by name
function options.with(own)
  return table.move(own, 1, #own, #SHARED + 2, { "*", table.unpack(SHARED) })
end

---@param source table<string, any>
---@param target table<string, any> which gains the shared settings of `source`
---@return table<string, any> target
function options.pass_on(source, target)
  for _, setting in ipairs(SHARED) do
    target[setting[1]] = source[setting[1]]
  end
  return target
end

---@param figure string
---@return "min"|"max" mode whether less or more of it is better, going by its name
function options.mode_of(figure)
  return figure:find("accuracy") and "max" or "min"
end

return options
