---The options that readers, writers, data sets and loaders share.
local errors = require("tide.errors")

local options = {}

options.PART_COUNT = { "data_part_num", "integer", optional = true }
options.PREFIX = { "part_name_prefix", "string", default = "part-" }
options.SUFFIX_LENGTH = { "part_name_suffix_length", "integer", default = -1 }
options.RANK = { "rank", "integer", default = 0 }
options.WORLD_SIZE = { "world_size", "integer", default = 1 }
options.PLACEMENT = { "placement", "table", optional = true }
options.SBP = { "sbp", "table", optional = true }
options.ON_ERROR = { "on_error", "string", default = "raise" }

---How many digits a part's number is padded to. OneFlow spells "none" as -1, and the runtime as 0.
---@param args table<string, any>
---@return integer
function options.digits(args)
  return math.max(args.part_name_suffix_length, 0)
end

---@param owner string
---@param args table<string, any>
function options.check_ranks(owner, args)
  errors.check(args.world_size >= 1, "%s: world_size must be at least 1, not %d", owner, args.world_size)
  errors.check(args.rank >= 0 and args.rank < args.world_size,
    "%s: rank must be from 0 to %d, not %d\n  ranks count from 0, as MPI's do", owner, args.world_size - 1, args.rank)
end

---The seed to use if none is given. Ranks that each drew their own would lose some samples and repeat others.
---@param args table<string, any>
---@return integer? seed nil if it can be drawn
function options.shared_seed(args)
  return args.world_size > 1 and 0 or nil
end

---@param owner string
---@param args table<string, any>
---@return boolean
function options.skips(owner, args)
  errors.check(args.on_error == "raise" or args.on_error == "skip",
    '%s: on_error must be "raise" or "skip", not "%s"', owner, args.on_error)
  return args.on_error == "skip"
end

return options
