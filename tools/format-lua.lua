-- Formats Lua files by .editorconfig, with the formatter inside lua-language-server, which has no command for it.
--   lua-language-server tools/format-lua.lua --check|--write FILE...
local formatter = require("code_format")

local UPDATE_CREATED = 1
local is_check = arg[1] == "--check"

local function read(path)
  local file <close> = assert(io.open(path))
  return file:read("a")
end

local function show_difference(path, formatted)
  local diff <close> = assert(io.popen(("diff -U0 '%s' -"):format(path), "w"))
  diff:write(formatted)
end

assert(formatter.update_config(UPDATE_CREATED, "file:///project", ".editorconfig"))
local is_clean = true
for _, path in ipairs({ table.unpack(arg, 2) }) do
  local text = read(path)
  local is_parsed, formatted = formatter.format("file:///project/" .. path, text, {})
  assert(is_parsed, path .. " cannot be parsed")
  if formatted ~= text and is_check then
    is_clean = false
    show_difference(path, formatted)
  elseif formatted ~= text then
    local file <close> = assert(io.open(path, "w"))
    assert(file:write(formatted))
  end
end
if not is_clean then
  print("`make format` makes these changes.")
end
os.exit(is_clean)
