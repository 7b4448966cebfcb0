---@class tide.Declaration
---@field owner string
---@field params (tide.Param|"*")[]

---What each function from `tide.signature` was made of, for the REPL's help and completion.
---@type table<function, tide.Declaration>
local declarations = setmetatable({}, { __mode = "k" })

return declarations
