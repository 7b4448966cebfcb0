-- Zip archives, NumPy arrays and pickles, made byte by byte.
local archives = {}

local function crc32(bytes)
  local crc = 0xffffffff
  for i = 1, #bytes do
    crc = crc ~ bytes:byte(i)
    for _ = 1, 8 do
      crc = crc >> 1 ~ (0xedb88320 & -(crc & 1))
    end
  end
  return crc ~ 0xffffffff
end

-- Each member is { name, bytes }, and may lie about its `size`, `crc`, `method` or `offset`.
function archives.zip(members)
  local body, directory = "", ""
  for _, member in ipairs(members) do
    local name, bytes = member[1], member[2]
    local common = string.pack("<I2I2I2I4I4I4I4I2I2", 20, 0, member.method or 0, 0, member.crc or crc32(bytes), #bytes,
      member.size or #bytes, #name, 0)
    directory = directory .. "PK\1\2\20\0" .. common .. string.pack("<I2I2I2I4I4", 0, 0, 0, 0, member.offset or #body)
      .. name
    body = member.offset and body or body .. "PK\3\4" .. common .. name .. bytes
  end
  return body .. directory .. string.pack("<c4I4I2I2I4I4I2", "PK\5\6", 0, #members, #members, #directory, #body, 0)
end

function archives.npy(descr, shape, bytes)
  local header = ("{'descr': %s, 'fortran_order': False, 'shape': (%s), }\n"):format(descr, shape)
  return "\x93NUMPY\1\0" .. string.pack("<s2", header) .. bytes
end

-- The instructions of a pickle that push a value: an integer, a string, or a tuple of those and of { code = ... }.
function archives.pickled(value)
  if math.type(value) == "integer" then
    return "\x8a\8" .. string.pack("<i8", value)
  elseif type(value) == "string" then
    return "X" .. string.pack("<s4", value)
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = archives.pickled(item)
  end
  return value.code or "(" .. table.concat(items) .. "t"
end

return archives
