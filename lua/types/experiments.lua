---@meta
---What bindings/files.c adds to tide.core for experiments.

---@class tide.core
local core = {}

---@param bytes string
---@param path string
function core.save_bytes(bytes, path) end

---@param wall_time number
---@param step integer
---@param tag? string
---@param value? number
---@return string record
function core.pack_event(wall_time, step, tag, value) end
