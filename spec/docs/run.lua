-- Checks the code blocks of one page of the manual.
--
-- A page's Lua blocks run as one program, with `tide`, `nn` and `F` defined, in a scratch folder that has the files of
-- spec/docs/user_files.lua. Its C blocks are compiled one by one, and run if they have a `main`.
-- A Lua block that starts with "-- Needs" is only parsed, and a C excerpt that starts with "/* From" is left out.
local argparse = require("argparse")
local lfs = require("lfs")
local tide = require("tide")
local checks = require("spec.support.checks")
local files = require("spec.support.files")
local make_user_files = require("spec.docs.user_files")

local parser = argparse("run.lua", "Run the code blocks of a Markdown page.")
parser:argument("page")
parser:option("--cc", "The command that compiles C.", "cc")
parser:option("--libs", "What a C program links with.", "")
local args = parser:parse()

-- Each is { language, code, the line of its opening fence }.
local function blocks_of(text)
  local blocks, open, number = {}, nil, 0
  for line in text:gmatch("([^\n]*)\n?") do
    number = number + 1
    local language = line:match("^%s*```(%w*)")
    if not open then
      open = language and { language = language, code = "", line = number }
    elseif language then
      blocks[#blocks + 1], open = open, nil
    else
      open.code = open.code .. line .. "\n"
    end
  end
  assert(not open, args.page .. " ends inside a code block")
  return blocks
end

-- The blocks on the lines that they have in the page, so that an error names its place there.
local function as_program(blocks)
  local program, line = "", 1
  for _, block in ipairs(blocks) do
    assert(load(("\n"):rep(block.line) .. block.code, "@" .. args.page))
    if not block.code:find("^%-%- Needs") then
      local ends_in_return = not load(block.code .. "local _")
      local form = ends_in_return and ";(function()\n%send)()" or ";\n%s"
      program = program .. ("\n"):rep(block.line - line) .. form:format(block.code)
      line = block.line + 1 + select(2, block.code:gsub("\n", ""))
    end
  end
  return program
end

local function run_lua(blocks, scratch)
  local given = { tide = tide, nn = tide.nn, F = tide.nn.functional, arg = {} }
  function given.print(...)
    for i = 1, select("#", ...) do
      tostring((select(i, ...)))
    end
  end
  setmetatable(given, {
    __index = function(_, name) return _G[name] or error(("nothing on this page defines '%s'"):format(name), 2) end,
  })
  local program = assert(load(as_program(blocks), "@" .. args.page, "t", given))
  local checkout = lfs.currentdir()
  local _ <close> = setmetatable({}, { __close = function() lfs.chdir(checkout) end })
  assert(lfs.chdir(scratch))
  make_user_files(checkout)
  tide.manual_seed(1)
  program()
end

local function run_c(block, scratch)
  files.write(scratch .. "/block.c", ('#line %d "%s"\n%s'):format(block.line + 1, args.page, block.code))
  local command = block.code:find("%f[%w]int main%(") and "{cc} '{dir}/block.c' {libs} -o '{dir}/block' && " ..
    "cd '{dir}' && ./block >/dev/null" or "{cc} -fsyntax-only '{dir}/block.c'"
  local succeeded = os.execute((command:gsub("{(%a+)}", { cc = args.cc, libs = args.libs, dir = scratch })))
  assert(succeeded, ("%s:%d: the C block failed"):format(args.page, block.line))
end

local scratch <close> = checks.temporary_folder()
local passed, failed = 0, 0

local function check(run, code)
  local succeeded, message = pcall(run, code, scratch.path)
  if succeeded then
    passed = passed + 1
  else
    failed = failed + 1
    io.stderr:write(tostring(message), "\n")
  end
end

local lua_blocks = {}
for _, block in ipairs(blocks_of(files.read(args.page))) do
  if block.language == "lua" then
    table.insert(lua_blocks, block)
  elseif block.language == "c" and not block.code:find("^/%* From") then
    check(run_c, block)
  end
end
if #lua_blocks > 0 then
  check(run_lua, lua_blocks)
end

print(("%s\n%d passed, %d failed"):format(args.page, passed, failed))
os.exit(failed == 0, true)
