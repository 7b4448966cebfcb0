---@meta _
-- What the bindings of records, loaders and text give lua/tide/data.

---@class tide.core
local core = {}

---@param path string
---@return any file a userdata that can be called for the next record, and closed
function core.open_records(path) end

---@param folder string
---@param prefix string
---@param count integer 0 for all that are there
---@param digits integer
---@param batch_size integer
---@param shuffle_buffer_size integer 0 for none
---@param shuffle_parts boolean
---@param seed? integer
---@param ... any rank, world_size, skips_damage and image_feature
---@return userdata reader
function core.open_reader(folder, prefix, count, digits, batch_size, shuffle_buffer_size, shuffle_parts, seed, ...) end

---@param reader userdata
---@param skipped integer
---@param count integer
---@param batch? userdata
---@return userdata batch
function core.next_batch(reader, skipped, count, batch) end

---@param reader userdata
function core.await_batch(reader) end

---@param reader userdata
---@return integer
function core.count_records(reader) end

---@param batch userdata
---@param name string
---@return userdata buffer
function core.decode_bytes(batch, name) end

---@param name string
---@param shape integer[]
---@param dtype tide.DType
---@param pads boolean
---@param truncates boolean
---@param owner string
---@return userdata decoder
function core.raw_decoder(name, shape, dtype, pads, truncates, owner) end

---@param batch userdata
---@param decoder userdata
---@return tide.Tensor
function core.decode_raw(batch, decoder) end

---@param folder string
---@param prefix string
---@param count integer
---@param digits integer
---@return userdata writer
function core.open_writer(folder, prefix, count, digits) end

---@param writer userdata
---@param fields any[] names and values in turn; a value is a tensor or an array of strings
---@param string_count integer in all those arrays
function core.write_record(writer, fields, string_count) end

---@param writer userdata
function core.commit_writer(writer) end

---@param writer userdata
function core.discard_writer(writer) end

---@param path string
---@return string offsets 8 bytes for each record
---@return string? problem that hid the rest
function core.record_offsets(path) end

---@param file any from open_records
---@param index integer from 0
---@param offset integer
function core.seek_record(file, index, offset) end

---@param folder string
---@param prefix string
---@param count integer
---@param digits integer
---@return tide.Tensor paths of uint8, each ended by a zero
function core.list_parts(folder, prefix, count, digits) end

---@param reader userdata
---@return integer
function core.count_skipped(reader) end

---@param reader userdata
---@return tide.Tensor position
function core.save_reader(reader) end

---@param reader userdata
---@param position any
---@return string? problem
function core.restore_reader(reader, position) end

---@param fields tide.data.Field[]
---@param threads integer
---@param skips_damage boolean
---@param pins? boolean
---@return userdata loader
---@return boolean[] is_stacked
function core.open_loader(fields, threads, skips_damage, pins) end

---@param loader userdata
---@param samples (string|integer)[] each sample's path, index and offset in turn
---@param seed integer
---@param stream integer of the first sample
function core.request_batch(loader, samples, seed, stream) end

---@param loader userdata
---@param owner string
---@return tide.Tensor[] list the positions of the sound samples, and then each field's tensors
function core.take_batch(loader, owner) end

---@param loader userdata
function core.close_loader(loader) end

---@param a string
---@param b string
---@return boolean
function core.bytes_precede(a, b) end

---@param bytes string
---@param encoding string
---@return string? text nil if the encoding is unknown
---@return boolean? is_whole if not, the text stops at the first bytes that are wrong
function core.to_utf8(bytes, encoding) end
