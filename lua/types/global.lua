---@meta
---What bindings/global.c adds to tide.core.

---@class tide.core
local core = {}

---@return integer rank
---@return integer size
---@return integer local_rank
---@return integer local_size
function core.world() end
