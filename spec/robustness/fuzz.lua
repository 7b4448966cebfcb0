-- tide spec/robustness/fuzz.lua SEED CALLS: calls tide's API at random. With 1 for CALLS, it runs that seed alone.
package.path = "./?.lua;" .. package.path
local succeeded, report = require("spec.robustness.fuzzer")(math.tointeger(arg[1]), math.tointeger(arg[2]))
print(report)
os.exit(succeeded, true)
