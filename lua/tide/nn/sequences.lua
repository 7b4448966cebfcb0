---Batches of sequences that differ in length: `nn.utils.rnn`.
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")
local tensor = require("tide.tensor").tensor

local ops, F = core.functions, core.functional
local sequences = {}

---The rows of step 1, then those of step 2, and so on, with the longest sequences first.
---@class tide.nn.PackedSequence
---@field data tide.Tensor
---@field batch_sizes tide.Tensor how many sequences reach each step
---@field sorted_indices? tide.Tensor where each sequence was in the batch, if they were reordered
---@field unsorted_indices? tide.Tensor the inverse of that
local Packed = { __name = "PackedSequence" }

---Whether a value is a PackedSequence.
---@param value any
---@return boolean
function sequences.is_packed(value)
  return getmetatable(value) == Packed
end

local packed_args = signature("PackedSequence", {
  { "data", "tensor" }, { "batch_sizes", "tensor" },
  { "sorted_indices", "tensor", optional = true }, { "unsorted_indices", "tensor", optional = true },
})

---Sequences of different lengths, laid out step by step without padding.
---@param ... any data, batch_sizes, sorted_indices, unsorted_indices
---@return tide.nn.PackedSequence
function sequences.PackedSequence(...)
  local packed = packed_args(...)
  errors.check(packed.batch_sizes.dtype == "int64" and packed.batch_sizes.ndim == 1 and #packed.batch_sizes > 0,
    "PackedSequence: batch_sizes is %s, but must be an int64 for each step", errors.describe(packed.batch_sizes))
  packed.unsorted_indices = packed.unsorted_indices or packed.sorted_indices and packed.sorted_indices:argsort()
  return setmetatable(packed, Packed)
end

local BATCH_FIRST = { "batch_first", "boolean", default = false }
local PADDING_VALUE = { "padding_value", "number", default = 0 }
local ENFORCE_SORTED = { "enforce_sorted", "boolean", default = true }

local pad_args = signature("pad_sequence", {
  { "sequences", "list" }, BATCH_FIRST, PADDING_VALUE, { "padding_side", "string", default = "right" },
})

---Stacks tensors that differ only in their first size.
---@param ... any sequences, batch_first, padding_value, padding_side
---@return tide.Tensor
function sequences.pad_sequence(...)
  local args, longest, padded = pad_args(...), 0, {}
  errors.check(args.padding_side == "right" or args.padding_side == "left",
    'pad_sequence: padding_side is %s, but must be "right" or "left"', errors.describe(args.padding_side))
  errors.check(#args.sequences > 0, "pad_sequence: there are no sequences")
  for i, x in ipairs(args.sequences) do
    errors.check(core.is_tensor(x) and x.ndim > 0,
      "pad_sequence: item %d of sequences is %s, but must be a tensor with a dim", i, errors.describe(x))
    longest = math.max(longest, #x)
  end
  for i, x in ipairs(args.sequences) do
    local margins = {}
    for k = 1, 2 * x.ndim do
      margins[k] = 0
    end
    margins[#margins - (args.padding_side == "left" and 1 or 0)] = longest - #x
    padded[i] = F.pad(x, margins, "constant", args.padding_value)
  end
  return ops.stack(padded, args.batch_first and 1 or 2)
end

---@param owner string
---@param lengths any a list or a tensor
---@param steps integer
---@param batch integer
---@return integer[]
local function read_lengths(owner, lengths, steps, batch)
  lengths = core.is_tensor(lengths) and lengths:reshape(-1):tolist() or lengths
  errors.check(#lengths == batch and batch > 0, "%s: got %d lengths for %d sequences", owner, #lengths, batch)
  for i, length in ipairs(lengths) do
    errors.check(math.type(length) and length % 1 == 0 and length >= 1 and length <= steps,
      "%s: length %d is %s\n  it must be in 1..%d", owner, i, errors.describe(length), steps)
  end
  return lengths
end

---The step and the sequence of each packed row, as indices for a padded batch.
---@param batch_sizes tide.Tensor
---@param order? tide.Tensor
---@param batch_first boolean
---@param device string
---@return tide.Tensor[]
local function addresses(batch_sizes, order, batch_first, device)
  local places = ops.arange(batch_sizes[1]:item()):lt(batch_sizes:unsqueeze(2)):nonzero():to(device):unbind(2)
  local step, sequence = places[1], order and order[places[2]] or places[2]
  return batch_first and { sequence, step } or { step, sequence }
end

local pack_padded_args = signature("pack_padded_sequence", {
  { "input", "tensor" }, { "lengths", "tensor|list" }, BATCH_FIRST, ENFORCE_SORTED,
})

---Packs a padded batch, given the length of each sequence.
---@param ... any input, lengths, batch_first, enforce_sorted
---@return tide.nn.PackedSequence
function sequences.pack_padded_sequence(...)
  local args = pack_padded_args(...)
  local x, time_dim = args.input, args.batch_first and 2 or 1
  errors.check(x.ndim >= 2, "pack_padded_sequence: %s lacks a dim of steps or of sequences", errors.describe(x))
  local lengths = read_lengths("pack_padded_sequence", args.lengths, x:size(time_dim), x:size(3 - time_dim))
  for i = 2, args.enforce_sorted and #lengths or 0 do
    errors.check(lengths[i] <= lengths[i - 1], "pack_padded_sequence: sequence %d is longer than the one before\n"
      .. "  hint: sort them, longest first, or pass { enforce_sorted = false }", i)
  end
  local all = tensor(lengths):long()
  local order = not args.enforce_sorted and all:argsort({ descending = true, stable = true }):to(x.device) or nil
  local batch_sizes = ops.arange(all:max():item()):unsqueeze(2):lt(all):sum(2)
  return sequences.PackedSequence(x[addresses(batch_sizes, order, args.batch_first, x.device)], batch_sizes, order)
end

local pad_packed_args = signature("pad_packed_sequence", {
  { "sequence", "table" }, BATCH_FIRST, PADDING_VALUE, { "total_length", "integer", optional = true },
})

---A packed batch with its padding, and the lengths.
---@param ... any sequence, batch_first, padding_value, total_length
---@return tide.Tensor padded
---@return tide.Tensor lengths
function sequences.pad_packed_sequence(...)
  local args = pad_packed_args(...)
  local packed = args.sequence
  errors.check(sequences.is_packed(packed), "pad_packed_sequence: sequence must be a PackedSequence")
  local data, batch_sizes = packed.data, packed.batch_sizes
  local steps, batch = args.total_length or #batch_sizes, batch_sizes[1]:item()
  errors.check(steps >= #batch_sizes, "pad_packed_sequence: total_length is %d, but the longest sequence has %d",
    steps, #batch_sizes)
  local shape = { steps, table.unpack(data.shape, 2) }
  table.insert(shape, args.batch_first and 1 or 2, batch)
  local padded = data:new_full(shape, args.padding_value)
  padded[addresses(batch_sizes, packed.sorted_indices, args.batch_first, data.device)] = data
  local lengths = ops.arange(batch):unsqueeze(2):lt(batch_sizes):sum(2)
  local places = packed.unsorted_indices -- through a list, since they may be on a GPU or global
  return padded, places and lengths[tensor(places:tolist())] or lengths
end

local pack_args = signature("pack_sequence", { { "sequences", "list" }, ENFORCE_SORTED })

---Packs a list of sequences.
---@param ... any sequences, enforce_sorted
---@return tide.nn.PackedSequence
function sequences.pack_sequence(...)
  local args, lengths = pack_args(...), {}
  local padded = sequences.pad_sequence(args.sequences)
  for i, x in ipairs(args.sequences) do
    lengths[i] = #x
  end
  return sequences.pack_padded_sequence(padded, lengths, false, args.enforce_sorted)
end

local unpad_args = signature("unpad_sequence", {
  { "padded_sequences", "tensor" }, { "lengths", "tensor|list" }, BATCH_FIRST,
})

---The sequences of a padded batch, as a list.
---@param ... any padded_sequences, lengths, batch_first
---@return tide.Tensor[]
function sequences.unpad_sequence(...)
  local args = unpad_args(...)
  local padded = args.batch_first and args.padded_sequences or args.padded_sequences:transpose(1, 2)
  local list = padded:unbind()
  for i, length in ipairs(read_lengths("unpad_sequence", args.lengths, padded:size(2), #list)) do
    list[i] = list[i]:narrow(1, 1, length)
  end
  return list
end

---The sequences of a packed batch, as a list.
---@param packed tide.nn.PackedSequence
---@return tide.Tensor[]
function sequences.unpack_sequence(packed)
  return sequences.unpad_sequence(sequences.pad_packed_sequence(packed))
end

return sequences
