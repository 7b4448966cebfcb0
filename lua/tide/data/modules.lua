---OneFlow's reader and decoders of records, which tide.nn offers.
local Module = require("tide.nn.module")
local Streams = require("tide.data.streams")
local core = require("tide.core")
local errors = require("tide.errors")
local options = require("tide.data.options")
local share = require("tide.global.share")
local signature = require("tide.signature")

---Gives a full batch of records on every call, for ever: batches span epochs.
---@class tide.nn.OFRecordReader: tide.nn.Module
---@field ofrecord_dir string
---@field batch_size integer
---@field private streams tide.data.Streams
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
  end
  local seed = args.random_seed ~= -1 and args.random_seed
    or options.shared_seed({ world_size = self.share and self.share.count or args.world_size })
  local digits, skips = options.digits(args), options.skips("OFRecordReader", args)
  local function open(size, index, total)
    local is_own_share = not index or args.world_size > 1
    local handle = core.open_reader(args.ofrecord_dir, args.part_name_prefix, args.data_part_num or 0, digits, size,
      args.random_shuffle and args.shuffle_buffer_size or 0, args.shuffle_after_epoch, seed,
      is_own_share and args.rank or index, is_own_share and args.world_size or total, skips, args.check_image)
    seed = seed or 0 -- any later stream takes a saved one, and must not draw
    return handle
  end
  self.streams = Streams.new(open, args.batch_size, self.share)
end

---@return userdata batch for a decoder
function OFRecordReader:forward()
  local records = self.streams:next()
  return self.share and self.share:give(records) or records
end

---How often `on_error = "skip"` has left something out of the batches so far.
---@return integer
function OFRecordReader:count_skipped()
  return self.streams:count_skipped()
end

---@param destination table<string, any>
---@param prefix string
function OFRecordReader:_save_to_state_dict(destination, prefix)
  destination[prefix .. "position"] = self.streams:save()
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
  local position, before = state[key], self.streams
  state[key] = nil
  Module._load_from_state_dict(self, state, prefix, metadata, strict, missing, unexpected, problems)
  if position == nil then
    table.insert(missing, key)
  else
    local restored, problem = before:restored(position)
    self.streams = restored or before
    problems[#problems + 1] = problem and ('"%s": %s'):format(key, problem)
  end
  return function() self.streams = before end
end

---The number of records in an epoch, for all ranks together, found by going through the parts without parsing them.
---@return integer
function OFRecordReader:count_records()
  return core.count_records(self.streams[1].handle)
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
