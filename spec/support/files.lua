-- Looking at files, and making them byte by byte, without tide's help.
local files = {}

function files.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return assert(file:read("a"))
end

function files.write(path, bytes)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(bytes))
  return path
end

-- What a shell command prints, without the last line's end.
function files.shell(command, ...)
  local process <close> = assert(io.popen(command:format(...)))
  return (process:read("a"):gsub("\n$", ""))
end

-- The names in a folder, hidden ones too, sorted and joined by spaces.
function files.list(folder)
  return (files.shell("LC_ALL=C ls -A '%s'", folder):gsub("\n", " "))
end

-- One record as a part holds it, from protobuf's wire format, for fields of fewer than 128 bytes. Each feature is
-- { name, the number of its kind, the list's packed values or its one string }.
function files.record(...)
  local function field(number, bytes)
    return string.pack("Bs1", number << 3 | 2, bytes)
  end
  local entries = {}
  for i, feature in ipairs({ ... }) do
    entries[i] = field(1, field(1, feature[1]) .. field(2, field(feature[2], field(1, feature[3]))))
  end
  return string.pack("<s8", table.concat(entries))
end

-- `bytes` with a few of them changed, or cut short.
function files.mutate(bytes)
  for _ = 1, math.random(3) do
    local at = math.random(#bytes)
    bytes = bytes:sub(1, at - 1) .. string.char(math.random(0, 255)) .. bytes:sub(at + 1)
  end
  return math.random(5) == 1 and bytes:sub(1, math.random(#bytes)) or bytes
end

return files
