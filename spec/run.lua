-- Runs busted in whatever interpreter runs this file, since the `busted` command may be Lua 5.1's.
--   build/tide spec/run.lua [busted's options] [FILE...]
package.path = "./?.lua;" .. package.path
require("busted.runner")({ standalone = false })
