---@meta tide.command
-- What bindings/command gives the REPL, for lua-language-server.

local command = {}

---The text of tide's own Lua files, these declarations included, by the name of their chunk.
---@return table<string, string>
function command.sources() end

---The next byte of an unbuffered standard input, left unread; nil if it has not arrived.
---@return string?
function command.peek_input() end

---Like `xpcall` with one result, and Ctrl-C raises "interrupted!" in `f`. Calls do not nest.
---@param f function
---@param handler function
---@return boolean succeeded
---@return any result
function command.call_interruptibly(f, handler) end

---Lets Ctrl-C reach coroutines, by replacing `coroutine.resume` and `coroutine.wrap`.
function command.follow_coroutines() end

---Makes Ctrl-C do nothing outside `call_interruptibly`.
function command.ignore_interrupts() end

---From now on, Ctrl-C and SIGTERM only make `stop_request` true.
function command.catch_stop_requests() end

---@return integer? status the one to exit with; nil if there has been no request
function command.stop_request() end

---Runs this program in a process of its own, and passes requests to stop on to it.
---@param ... string its arguments
---@return integer status
function command.run_again(...) end

---@class tide.command.Editor
local Editor = {}

---@param prompt string with its escape sequences between bytes of 1
---@param keys string typed before the user's
---@param complete fun(before_cursor: string): string, string? gives what Tab inserts, and what it lists
---@return string|false|nil line with its newline; false for Ctrl-C, and nil for Ctrl-D
---@return string? pasted the rest of a paste that ended it, from the first line break on
function Editor:read(prompt, keys, complete) end

---Adds to the history and to its file.
---@param entry string
function Editor:remember(entry) end

---@param history_path string empty for none
---@return tide.command.Editor
function command.open_editor(history_path) end

return command
