---The options that name a data set's files, which readers and writers share.
local parts = {}

parts.PREFIX = { "part_name_prefix", "string", default = "part-" }
parts.SUFFIX_LENGTH = { "part_name_suffix_length", "integer", default = -1 }

---How many digits a part's number is padded to. OneFlow spells "none" as -1, and the runtime as 0.
---@param args table<string, any>
---@return integer
function parts.digits(args)
  return math.max(args.part_name_suffix_length, 0)
end

return parts
