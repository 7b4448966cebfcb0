---OneFlow's reader and decoders of records, which tide.nn offers.
local Module = require("tide.nn.module")
local core = require("tide.core")
local errors = require("tide.errors")
local options = require("tide.data.options")
local share = require("tide.global.share")
local signature = require("tide.signature")

---Gives a full batch of records on every call, for ever: batches span epochs.
---@class tide.nn.OFRecordReader: tide.nn.Module
---@field ofrecord_dir string
---@field batch_size integer
---@field private handle userdata
---@field private share tide.data.RankShare? with a placement
local OFRecordReader = Module:extend("OFRecordReader")

local reader_args = signature("OFRecordReader", {
  { "ofrecord_dir", "string" },
  { "batch_size", "integer", default = 1 },
  options.PART_COUNT,
  options.PREFIX,
  options.SUFFIX_LENGTH,
  { "random_shuffle", "boolean", default = false },
  { "shuffle_buffer_size", "integer", default = 1024 },
  { "shuffle_after_epoch", "boolean", default = false },
  { "random_seed", "integer", default = -1 },
  "*",
  options.RANK,
  options.WORLD_SIZE,
  options.PLACEMENT,
  options.SBP,
  options.ON_ERROR,
  { "check_image", "string", optional = true },
})

---@param ... any ofrecord_dir, and the options in docs/records.md
function OFRecordReader:init(...)
  local args = reader_args(...)
  for _, name in ipairs({ "data_part_num", "shuffle_buffer_size" }) do
    errors.check((args[name] or 1) >= 1, "OFRecordReader: %s must be at least 1, not %s", name, args[name])
  end
  options.check_ranks("OFRecordReader", args)
  self.ofrecord_dir, self.batch_size = args.ofrecord_dir, args.batch_size
  self.share = share.new("OFRecordReader", args)
  if self.share then
    errors.check(args.batch_size >= self.share.count, "OFRecordReader: a batch of %d is too small for %d ranks",
      args.batch_size, self.share.count)
    args.rank, args.world_size = self.share.index, self.share.count
    args.batch_size = select(2, self.share:of(args.batch_size))
  end
  local seed = args.random_seed ~= -1 and args.random_seed or options.shared_seed(args)
  self.handle = core.open_reader(args.ofrecord_dir, args.part_name_prefix, args.data_part_num or 0,
    options.digits(args), args.batch_size, args.random_shuffle and args.shuffle_buffer_size or 0,
    args.shuffle_after_epoch, seed, args.rank, args.world_size, options.skips("OFRecordReader", args), args.check_image)
end

---@return userdata batch for a decoder
function OFRecordReader:forward()
  local records = core.next_batch(self.handle)
  return self.share and self.share:give(records) or records
end

---How often `on_error = "skip"` has left something out of the batches so far.
---@return integer
function OFRecordReader:count_skipped()
  return core.count_skipped(self.handle)
end

---The positions of all ranks, as rows that start with their length.
---@param position tide.Tensor
---@return tide.Tensor
local function gather_positions(position)
  local comm, ops = require("tide.comm"), core.functions
  local length = position:new_full({ 1 }, #position)
  local longest = ops.cat(comm.all_gather({}, length)):max():item()
  return ops.stack(comm.all_gather({}, ops.cat({ length, position, position:new_zeros(longest - #position) })))
end

---This rank's row of those. Anything else is left for the reader to refuse.
---@param positions any
---@return any
local function own_position(positions)
  local rank, world_size = core.world()
  if not (core.is_tensor(positions) and positions.ndim == 2 and #positions == world_size) then
    return positions
  end
  return positions[{ rank + 1, { 2, positions[{ rank + 1, 1 }]:item() + 1 } }]
end

---@param destination table<string, any>
---@param prefix string
function OFRecordReader:_save_to_state_dict(destination, prefix)
  local position = core.save_reader(self.handle)
  destination[prefix .. "position"] = self.share and gather_positions(position) or position
end

---@param state table<string, any>
---@param prefix string
---@param metadata table
---@param strict boolean
---@param missing string[]
---@param unexpected string[]
---@param problems string[]
---@return function undo
function OFRecordReader:_load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, problems)
  local key = prefix .. "position"
  local position, before = state[key], core.save_reader(self.handle)
  state[key] = nil
  Module._load_from_state_dict(self, state, prefix, metadata, strict, missing, unexpected, problems)
  if position == nil then
    table.insert(missing, key)
  else
    local problem = core.restore_reader(self.handle, self.share and own_position(position) or position)
    problems[#problems + 1] = problem and ('"%s": %s'):format(key, problem)
  end
  return function() core.restore_reader(self.handle, before) end
end

---The number of records in an epoch, for all ranks together, found by going through the parts without parsing them.
---@return integer
function OFRecordReader:count_records()
  return core.count_records(self.handle)
end

---@return string
function OFRecordReader:extra_repr()
  return ("%q, batch_size=%d"):format(self.ofrecord_dir, self.batch_size)
end

---Takes one string from each record of a batch.
---@class tide.nn.OFRecordBytesDecoder: tide.nn.Module
---@field blob_name string
local OFRecordBytesDecoder = Module:extend("OFRecordBytesDecoder")

local bytes_args = signature("OFRecordBytesDecoder", { { "blob_name", "string" } })

---@param ... any blob_name, the feature's name
function OFRecordBytesDecoder:init(...)
  self.blob_name = bytes_args(...).blob_name
end

---@param batch userdata from an OFRecordReader
---@return userdata buffer of uint8 vectors
function OFRecordBytesDecoder:forward(batch)
  return core.decode_bytes(batch, self.blob_name)
end

---@return string
function OFRecordBytesDecoder:extra_repr()
  return ("%q"):format(self.blob_name)
end

---Stacks one feature of a batch's records into a tensor.
---@class tide.nn.OFRecordRawDecoder: tide.nn.Module
---@field blob_name string
---@field shape integer[]
---@field dtype string
---@field private decoder userdata
local OFRecordRawDecoder = Module:extend("OFRecordRawDecoder")

local raw_args = signature("OFRecordRawDecoder", {
  { "blob_name", "string" },
  { "shape", "list" },
  { "dtype", "string" },
  { "dim1_varying_length", "boolean", default = false },
  { "truncate", "boolean", default = false },
  { "auto_zero_padding", "boolean", default = false },
})

---@param ... any blob_name, shape and dtype, and the options in docs/records.md
function OFRecordRawDecoder:init(...)
  local args = raw_args(...)
  local truncates = args.truncate or args.auto_zero_padding
  self.blob_name, self.shape, self.dtype = args.blob_name, { table.unpack(args.shape) }, args.dtype
  self.decoder = core.raw_decoder(args.blob_name, args.shape, args.dtype, truncates or args.dim1_varying_length,
    truncates, "OFRecordRawDecoder")
end

---@param batch userdata from an OFRecordReader
---@return tide.Tensor rows of shape (#batch, shape...)
function OFRecordRawDecoder:forward(batch)
  return core.decode_raw(batch, self.decoder)
end

---@return string
function OFRecordRawDecoder:extra_repr()
  return ("%q, shape=[%s], dtype=%s"):format(self.blob_name, table.concat(self.shape, ", "), self.dtype)
end

share.pass_through(OFRecordBytesDecoder)
share.pass_through(OFRecordRawDecoder)

return {
  OFRecordReader = OFRecordReader,
  OFRecordBytesDecoder = OFRecordBytesDecoder,
  OFRecordRawDecoder = OFRecordRawDecoder,
}
