---What `tide train`, `sweep`, `runs`, `eval` and `predict` share.
local argparse = require("argparse")

local experiments = {}

---@param name string
---@param description string
---@param declare fun(parser: any) adds the arguments
---@param act fun(args: table<string, any>): integer? gives the exit status, unless it is 0
---@return fun(words: string[]): integer command
function experiments.command(name, description, declare, act)
  return function(words)
    local parser = argparse("tide " .. name, description):help_max_width(100):usage_max_width(100)
    declare(parser)
    local succeeded, result = pcall(act, parser:parse(words))
    if succeeded then
      return result or 0
    end
    io.stdout:flush()
    io.stderr:write(("tide %s: %s\n"):format(name, tostring(result)))
    return 1
  end
end

---The arguments that name a run's weights.
---@param parser any
function experiments.declare_run(parser)
  parser:argument("run", "A run's folder.")
  parser:option("--checkpoint", "Which of its weights to use.", "best"):choices({ "best", "last" })
  parser:option("--set", "Change a key of the run's config; may be repeated."):argname("<key=value>"):count("*")
  parser:flag("--json", "Print JSON, an object on each line.")
end

return experiments
