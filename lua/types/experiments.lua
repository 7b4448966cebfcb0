---@meta
---What bindings/signals.c and bindings/files.c add to tide.core for experiments.

---@class tide.core
local core = {}

function core.catch_stop_requests() end

---@return integer? status to exit with
function core.stop_request() end

---@param ... string
---@return integer status
function core.run_again(...) end

---@param bytes string
---@param path string
function core.save_bytes(bytes, path) end

---@param wall_time number
---@param step integer
---@param tag? string
---@param value? number
---@return string record
function core.pack_event(wall_time, step, tag, value) end
