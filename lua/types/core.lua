---@meta tide.core
-- What the C binding gives tide's Lua half, for lua-language-server. Other files here may add to the class.

---@class tide.core
---@field version string
---@field functions tide.Functions the ops that become tide.NAME
---@field functional tide.Functional the ops that become tide.nn.functional.NAME
---@field linalg tide.Linalg the ops that become tide.linalg.NAME
---@field Tensor tide.Tensor the table of methods
---@field tensor_getters table<string, fun(x: tide.Tensor): any>
---@field tensor_metatable table
---@field max_nesting integer of the tables in a saved value
---@field max_values integer in a saved value
---@field Shape table the metatable of shapes
local core = {}

---"\n  in features.3 (Linear)" while a nested module's method is on the stack, or else "".
---@return string
function core.module_path() end

---Whether several elements of a dense tensor share an address, so that it cannot be written to.
---@param x tide.Tensor
---@return boolean
function core.repeats_elements(x) end

---A vector over the whole storage of `x`.
---@param x tide.Tensor
---@param dtype string
---@return tide.Tensor
function core.whole_storage(x, dtype) end

---Another tensor on the storage of `x`.
---@param x tide.Tensor
---@param dtype string
---@param offset integer
---@param size integer[]
---@param stride integer[]
---@return tide.Tensor
function core.storage_window(x, dtype, offset, size, stride) end

-- Ops ------------------------------------------------------------------------------------------------------------------

---One overload, tide's own included.
---@param id string
---@param in_place? boolean
---@return fun(...: any): ...
function core.op(id, in_place) end

---@class tide.core.OpParam
---@field name string
---@field type string as a signature spells it, without "!", "?" or a length; "choice" for `{a|b}`
---@field choices? string "a|b"
---@field length integer the N of int[N], or 0
---@field optional boolean
---@field keyword_only boolean
---@field written boolean
---@field variadic boolean
---@field has_default boolean
---@field defaults_to_none boolean

---The fields of tide_schema and tide_op_test, in runtime/include/tide/op.h.
---@class tide.core.Op
---@field id string
---@field name string
---@field signature string
---@field doc string
---@field scope "tensor"|"functional"|"both"|"linalg"
---@field params tide.core.OpParam[]
---@field result_count integer
---@field returns_list boolean
---@field has_in_place boolean
---@field only_in_place boolean
---@field family "pointwise"|"reduction"|"view"|"sparse"|"composite"|"opaque"
---@field samples? string
---@field low number
---@field high number
---@field dtypes table<tide.DType, boolean>
---@field auxiliary boolean[] by result
---@field is_constant boolean
---@field is_unspecified boolean
---@field has_reference boolean

---Every op, sorted by name.
---@return tide.core.Op[]
function core.describe_ops() end

-- Tensors --------------------------------------------------------------------------------------------------------------

---Whether a value is a tensor.
---@param value any
---@return boolean
function core.is_tensor(value) end

---Drops a handle's reference now.
---@param x tide.Tensor
function core.close(x) end

---@param data number|boolean|table
---@param dtype? tide.DType
---@return tide.Tensor values in the widest dtype of their kind
---@return tide.DType meant
function core.from_nest(data, dtype) end

---@param bytes string
---@param dtype tide.DType
---@return tide.Tensor
function core.from_bytes(bytes, dtype) end

---@param x tide.Tensor
---@return boolean is_row_major
---@return boolean is_channels_last
function core.gapless_orders(x) end

---`x.grad`, in the handle `spare` if that is closed, and a number that stands for the dtype and device of `x`.
---@param x tide.Tensor
---@param spare tide.Tensor?
---@return tide.Tensor? grad
---@return integer kind
function core.borrow_grad(x, spare) end

---@param data tide.Tensor
---@param requires_grad boolean
---@return tide.Tensor
function core.new_parameter(data, requires_grad) end

---@param value any
---@return boolean
function core.is_parameter(value) end

-- Gradients and modes --------------------------------------------------------------------------------------------------

---Without `inputs` it fills the leaves' gradients, and returns nothing.
---@param roots tide.Tensor[]
---@param seeds tide.Tensor[]
---@param retain_graph boolean
---@param create_graph boolean
---@param inputs? tide.Tensor[]
---@param allow_unused? boolean
---@param stop_at_inputs? boolean
---@return table grads with holes for the unused
function core.backward(roots, seeds, retain_graph, create_graph, inputs, allow_unused, stop_at_inputs) end

---Sets the tensor's one callback or, without `callback`, returns it.
---@param x tide.Tensor
---@param callback? function
---@return function?
function core.tensor_hook(x, callback) end

---@param name string
---@param inputs table
---@param outputs table
---@param overwrites table<integer, boolean> for each output, whether it is an input that was changed in place
---@param saved table
---@param callback function
---@return table outputs with their history
function core.record_function(name, inputs, outputs, overwrites, saved, callback) end

---@param tensors table
---@param claims boolean
---@param callback function
---@return table tensors whose gradients pass through `callback`
function core.intercept(tensors, claims, callback) end

---@return integer
function core.tape_mark() end

---@param roots tide.Tensor[]
---@param mark integer
---@return tide.Tensor[]
function core.tape_frontier(roots, mark) end

---@return userdata
function core.new_compiler() end

---Kernels are queued until the scope is closed.
---@param compiler userdata
---@return tide.Scope
function core.open_compilation(compiler) end

---Why the compiler's latest run needed a new plan, if it did.
---@param compiler userdata
---@return string?
---@return boolean has_paid
function core.compiler_reason(compiler) end

---@param compiler userdata
---@return tide.jit.Graph
function core.compiler_graph(compiler) end

---@param is_on? boolean
---@return boolean earlier
function core.detect_anomalies(is_on) end

---@param x tide.Tensor
---@return boolean
function core.is_coalesced(x) end

---A mode that lasts until this is closed.
---@class tide.Scope

---@param name "no_grad"|"use_reference"
---@param value boolean
---@param is_users boolean? it is handed to a user, who may forget to close it
---@return tide.Scope scope for a `<close>` variable
function core.open_mode(name, value, is_users) end

---@param no_grad boolean
---@param choice? integer to go back to an earlier one
---@return boolean? earlier nil, with nothing changed, if this coroutine has no scope open
---@return integer? earlier_choice
function core.set_own_no_grad(no_grad, choice) end

---@param device_type string
---@param dtype string|false|nil none switches autocast off
---@param keeps_weights? boolean
---@return tide.Scope scope for a `<close>` variable
function core.open_autocast(device_type, dtype, keeps_weights) end

---@param device_type string
---@return string? dtype nil where autocast is off
function core.autocast_dtype(device_type) end

---Whether ops are being recorded for gradients.
---@return boolean
function core.is_grad_enabled() end

-- Errors ---------------------------------------------------------------------------------------------------------------

---Raises at the nearest line that is not tide's own.
---@param message string
function core.raise(message) end

---@param value any
---@return string
function core.describe(value) end

---@param wrong string
---@param known table<string, any>
---@return string
function core.suggest(wrong, known) end

-- Files and records ---------------------------------------------------------------------------------------------------

---@param flat any with each table as an array of its keys and values in turn
---@param path string
function core.save(flat, path) end

---@param path string
---@param device string
---@return any flat
function core.load(path, device) end

---Replaces the file only once the new one is whole.
---@param bytes string
---@param path string
function core.save_bytes(bytes, path) end

---One record of TensorBoard's event files.
---@param wall_time number
---@param step integer
---@param tag? string
---@param value? number
---@return string record
function core.pack_event(wall_time, step, tag, value) end

---A batch of tensors whose shapes may differ.
---@param tensors tide.Tensor[]
---@return userdata buffer
function core.tensor_buffer(tensors) end

-- The process ----------------------------------------------------------------------------------------------------------

---@type tide.Generator
core.default_generator = nil

---@type table<string, any>
core.generator_metatable = {}

---@return tide.Generator
function core.new_generator() end

---@param generator tide.Generator
---@return integer seed
---@return integer stream
function core.read_generator(generator) end

---@param generator tide.Generator
---@param seed integer
---@param stream integer
function core.write_generator(generator, seed, stream) end

---@return integer seed from the operating system
function core.entropy() end

---@return tide.Scope session
function core.start_profile() end

---@param session tide.Scope
---@return tide.ProfileEvent[]
---@return number seconds
function core.stop_profile(session) end

---Wall-clock seconds.
---@return number
function core.time() end

---How many threads a kernel may use.
---@return integer
function core.get_num_threads() end

---Sets how many threads a kernel may use.
---@param count integer
function core.set_num_threads(count) end

---@return string in_use
---@return string[] available
function core.get_isa() end

---@param name string
function core.set_isa(name) end

---In bytes.
---@param device? string
---@return {allocated: integer, peak: integer, reserved: integer}
function core.memory_stats(device) end

---Starts the `peak` of `memory_stats` again from what is allocated now.
---@param device? string
function core.reset_peak_memory_stats(device) end

---Returns the cached free blocks to the system.
---@param device? string
function core.empty_cache(device) end

---Lowers the most bytes that tensors may take, for the whole process. Only C can raise it again.
---@param bytes integer
---@param device? string
---@return integer limit the one now in force
function core.limit_memory(bytes, device) end

---Lowers the most threads that an op or a data loader may use, for the whole process. Only C can raise it again.
---@param count integer
---@return integer limit the one now in force
function core.limit_threads(count) end

---Loads one of the libraries that tide loads on first use.
---@param position integer
---@return string? name nil past the last
---@return boolean is_loaded
---@return string outcome its path, or why it could not be loaded
function core.load_library(position) end

---@param stream file*
---@return integer? columns nil unless it is a terminal
---@return integer? rows
function core.terminal_columns(stream) end

return core
