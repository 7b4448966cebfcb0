---Reading IDX files, as MNIST and its relatives come, a row at a time.
local errors = require("tide.errors")
local tensor = require("tide.tensor")
local zlib = require("zlib")

---Deflate shrinks at most about a thousandfold, so this also bounds what one read can expand to.
local CHUNK = 1 << 14
local MOST_ROW_BYTES = 1 << 30
---By the third byte of the file: the big-endian format, and the dtype that holds it in a record.
local TYPES = {
  [0x08] = { "B", "int32" }, [0x09] = { "b", "int32" }, [0x0B] = { ">i2", "int32" }, [0x0C] = { ">i4", "int32" },
  [0x0D] = { ">f", "float32" }, [0x0E] = { ">d", "float64" },
}

---@class tide.data.Idx
---@field path string
---@field length integer of the first dim
---@field shape integer[] of a row
---@field is_bytes boolean whether the values are uint8
---@field package file file*
---@field package inflate function?
---@field package is_whole boolean whether the file may end here
---@field package pending string read, but not yet given
---@field package at integer the first byte of `pending` that is still wanted
---@field package type string[]
---@field package row_bytes integer
local Idx = {}
Idx.__index = Idx

---@package
---@return string? bytes nil at the end
function Idx:read_chunk()
  local chunk, problem = self.file:read(CHUNK)
  errors.check(not problem, "cannot read %s: %s", self.path, problem)
  if not (chunk and self.inflate) then
    return chunk
  end
  local is_sound, bytes, is_whole = pcall(self.inflate, chunk)
  errors.check(is_sound, "%s is damaged: its gzip data cannot be unpacked", self.path)
  self.is_whole = is_whole
  return bytes
end

---@package
---@param count integer
---@return string bytes fewer at the end
function Idx:read(count)
  local pieces, have = {}, #self.pending - self.at + 1
  while have < count do
    local chunk = self:read_chunk()
    if not chunk then
      break
    end
    pieces[#pieces + 1], have = chunk, have + #chunk
  end
  if pieces[1] then
    self.pending, self.at = self.pending:sub(self.at) .. table.concat(pieces), 1
  end
  self.at = self.at + count
  return self.pending:sub(self.at - count, self.at - 1)
end

---The next row as the file holds it.
---@return string
function Idx:next_bytes()
  local bytes = self:read(self.row_bytes)
  errors.check(#bytes == self.row_bytes, "%s is cut off: its header promises %d rows", self.path, self.length)
  return bytes
end

---The next row, flat.
---@return tide.Tensor
function Idx:next_numbers()
  local bytes, values, at = self:next_bytes(), {}, 1
  while at <= #bytes do
    values[#values + 1], at = self.type[1]:unpack(bytes, at)
  end
  return tensor.tensor(values, { dtype = self.type[2] })
end

---Raises unless the file ends after its last row. Only there does gzip compare its checksum.
function Idx:check_end()
  errors.check(self:read(1) == "", "%s goes on after the %d rows that its header promises", self.path, self.length)
  errors.check(self.is_whole, "%s is cut off: its gzip data has no end", self.path)
end

function Idx:__close()
  self.file:close()
end

---@param path string gzipped if it ends in .gz
---@return tide.data.Idx
return function(path)
  local file, problem = io.open(path, "rb")
  errors.check(file, "cannot read %s", problem)
  local inflate = path:lower():find("%.gz$") and zlib.inflate() or nil
  local idx = setmetatable({ path = path, file = file, pending = "", at = 1 }, Idx)
  idx.inflate, idx.is_whole = inflate, not inflate

  local code, rank = idx:read(4):match("^\0\0(.)([^\0])")
  errors.check(code and TYPES[code:byte()],
    "%s is not an IDX file\n  a gzipped one must end in .gz, and a table in .csv, .tsv or .txt", path)
  idx.type, rank = TYPES[code:byte()], rank:byte()
  local sizes = idx:read(4 * rank)
  errors.check(#sizes == 4 * rank, "%s is cut off inside its header", path)
  idx.length, idx.shape, idx.row_bytes = (">I4"):unpack(sizes), {}, idx.type[1]:packsize()
  for dim = 2, rank do
    idx.shape[dim - 1] = (">I4"):unpack(sizes, 4 * dim - 3)
    idx.row_bytes = idx.row_bytes * idx.shape[dim - 1]
    errors.check(idx.row_bytes > 0 and idx.row_bytes <= MOST_ROW_BYTES,
      "%s: a row must have from 1 to %d bytes, but the header gives it another size", path, MOST_ROW_BYTES)
  end
  idx.is_bytes = idx.type[1] == "B"
  return idx
end
