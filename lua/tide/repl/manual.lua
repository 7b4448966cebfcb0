---The comments in tide's own source, as documentation.
local command = require("tide.command")
local core = require("tide.core")
local reflect = require("tide.repl.reflect")

local manual = {}

---@class tide.repl.Note
---@field line string what is declared
---@field text string[] the comment above it, without the annotations
---@field tags string[] its `@param` and `@return` lines

---@type table<string, table<integer, tide.repl.Note>>? by chunk name and line; 0 is the file's opening comment
local notes

---@param source string
---@return table<integer, tide.repl.Note>
local function read_notes(source)
  local found, note, number = {}, { text = {}, tags = {} }, 0
  for line in source:gmatch("([^\n]*)\n") do
    number = number + 1
    local comment = line:match("^%s*%-%-%-(.*)")
    local field, remark = line:match("^%-%-%-@field ([%w_]+) (fun.*)")
    if field then
      found[number] = { line = field .. " =", text = {}, tags = { remark } }
    elseif not comment then
      note.line, found[number] = line, note
      found[0] = found[0] or note
      note = { text = {}, tags = {} }
    elseif comment:find("^@param [^.]") or comment:find("^@return") then
      table.insert(note.tags, (comment:gsub("^@param ", ""):gsub("^@return", "returns"):gsub(" # ", " ")))
    elseif not comment:find("^@") then
      table.insert(note.text, comment)
    end
  end
  return found
end

---@return table<string, table<integer, tide.repl.Note>>
local function all_notes()
  if not notes then
    local read = {}
    for chunk_name, source in pairs(command.sources()) do
      read[chunk_name] = read_notes(source)
    end
    notes = read
  end
  return notes
end

---@param line string
---@param name string
---@return boolean
local function defines(line, name)
  local word = "%f[%w_]" .. name
  return (line:find("function [%w_.:]-" .. word .. "%(") or line:find("^[%w_. ]-" .. word .. " =")
    or line:find('%("' .. word .. '"')) ~= nil and not line:find("require%(")
end

---The first commented definition of `name` in the files that match.
---@param name string
---@param files string a pattern
---@param lines string a pattern
---@return tide.repl.Note?
local function search(name, files, lines)
  local best, best_place
  for chunk_name, file in pairs(all_notes()) do
    for number, note in pairs(chunk_name:find(files) and file or {}) do
      local place = #note.text + #note.tags > 0 and note.line:find(name, 1, true) and note.line:find(lines)
        and defines(note.line, name) and ("%s:%05d"):format(chunk_name, number)
      if place and (not best or place < best_place) then
        best, best_place = note, place
      end
    end
  end
  return best
end

---@param value any
---@return tide.repl.Note? # the opening comment of the file that returns it
function manual.of_module(value)
  local name = reflect.module_name(value)
  local stem = name and "@[tide]/" .. name:gsub("^tide%.?", ""):gsub("%.", "/")
  local file = stem and (all_notes()[stem .. ".lua"] or all_notes()[stem:gsub("/$", "") .. "/init.lua"])
  return file and { line = "", text = file[0].text, tags = {} }
end

---@param f function
---@param name string
---@return boolean
local function is_standard(f, name)
  for _, library in ipairs({ _G, coroutine, debug, io, math, os, package, string, table, utf8 }) do
    if rawget(library, name) == f then
      return true
    end
  end
  return false
end

---@param f function
---@param name string
---@return tide.repl.Note?
function manual.of_function(f, name)
  if debug.getinfo(f, "S").what == "C" then
    local is_method = rawequal(core.Tensor[name], f)
    if is_standard(f, name) then
      return { line = "", text = { "One of Lua's own: see https://www.lua.org/manual/5.4/" }, tags = {} }
    end
    return search(name, is_method and "types/tensor" or "types/", "")
  elseif not reflect.is_tides(f) then
    return nil
  end
  local own
  for _, inner in ipairs(reflect.reach(f)) do
    local info = debug.getinfo(inner, "S")
    local note = (all_notes()[info.source] or {})[info.linedefined]
    if note and #note.text + #note.tags > 0 and defines(note.line, name) then
      return note
    elseif inner == f and note and #note.text > 0 then
      own = note
    end
  end
  local file = debug.getinfo(f, "S").source:gsub("%p", "%%%0")
  return own or manual.of_module(f) or search(name, file, "") or search(name, "", "%." .. name .. " =")
end

---The op that a layer such as MaxPool2d, BatchNorm1d or MSELoss applies.
---@param name string
---@return tide.repl.Note?
local function of_layers_op(name)
  for _, stem in ipairs({ name, name:match("(.*)Loss$") or name:match("(Pad)%dd$") or name:match("(.*)%dd$") }) do
    for _, home in ipairs({ core.functional, core.functions }) do
      for op_name, f in pairs(home) do
        local ops = reflect.ops_of(f)
        if ops and not ops.is_in_place and op_name:gsub("_", "") == stem:lower() then
          return { line = "", text = { ops[1].doc }, tags = { "applies the op " .. op_name } }
        end
      end
    end
  end
end

---@param class table
---@return tide.repl.Note?
function manual.of_class(class)
  local name = class.__name:match("[%w_]*$")
  local note = search(name, "", "")
  return note and #note.text > 0 and note or of_layers_op(name) or manual.of_module(class)
end

return manual
