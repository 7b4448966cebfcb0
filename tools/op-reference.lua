-- Prints what is generated from the op registry.
--   build/tide tools/op-reference.lua page     docs/ops.md
--   build/tide tools/op-reference.lua stubs    declarations for lua-language-server
local core = require("tide.core")
local synonyms = require("tide.synonyms")

local function put(format, ...)
  io.write(format:format(...), "\n")
end

-- The public ops, as a list of overload lists that are sorted by name.
local function public_functions()
  local functions = {}
  for _, op in ipairs(core.describe_ops()) do
    local last = functions[#functions]
    if last and last[1].name == op.name and last[1].scope == op.scope then
      last[#last + 1] = op
    elseif not op.name:find("^_") then
      functions[#functions + 1] = { op }
    end
  end
  return functions
end

-- An op's own name, and then any synonyms.
local function names_of(op)
  local names = {}
  for synonym, name in pairs(synonyms) do
    names[#names + 1] = name == op.name and op.scope ~= "functional" and synonym or nil
  end
  table.sort(names)
  return { op.name:match("[^.]+$"), table.unpack(names) }
end

local function is_function(op)
  return op.scope == "tensor" or op.scope == "both"
end

local function is_functional(op)
  return op.scope == "functional" or op.scope == "both"
end

local function is_linalg(op)
  return op.scope == "linalg"
end

local function is_method(op)
  local receiver = op.params[1] and op.params[1].type
  return is_function(op) and (receiver == "Tensor" or receiver == "Operand" or receiver == "Mask")
end

-- The reference page -------------------------------------------------------------------------------------------------

local INTRODUCTION = [[
# Ops

`make docs` writes this page from the op registry. To change it, edit the op's descriptor in `runtime/ops/`.

Any parameter may be given by name in one trailing table, and those after `*` must be:
`x:sum(2, { keepdim = true })`. Dims and positions count from 1, and -1 is the last.

| Type | In Lua |
|---|---|
| `Tensor`, `Tensor[]` | A tensor, or an array of them. `!` marks one that the op writes to |
| `Tensor...` | An array of tensors, or the tensors one by one |
| `Mask` | A bool tensor |
| `Operand` | A tensor, a number or a boolean |
| `Scalar` | A number or a boolean |
| `int[2]` | An array of two integers, or one integer for both |
| `float[]` | An array of numbers, or one |
| `Size`, `Dim[]` | An array of integers, or one. In the last place they may be spread: `x:view(2, -1)` |
| `Dim`, `Position` | An integer. A `NewDim` is a dim of the result |
| `{none\|mean}` | One of these strings |
| `DType`, `Device` | A name, such as `"float32"` or `"cpu"` |
| `Generator` | A `tide.Generator`; `nil` is the one that `tide.manual_seed` seeds |
| `T?` | A `T` or `nil`. Where the default is not `nil`, `false` stands for none |]]

local function put_table(title, description, is_included)
  put("\n## %s\n\n%s\n\n| Op | Result | In place |\n|---|---|---|", title, description)
  for _, overloads in ipairs(public_functions()) do
    for _, op in ipairs(overloads) do
      if is_included(op) then
        local twin = op.only_in_place and "only" or op.has_in_place and ("`%s_`"):format(op.name) or ""
        local call = op.signature:gsub(" %-> Tensor$", ""):gsub("|", "\\|")
        local others = table.concat(names_of(op), "`, `", 2):gsub(".+", " Also `%0`.")
        put("| `%s` | %s%s | %s |", call, op.doc:gsub("[|*]", "\\%0"), others, twin)
      end
    end
  end
end

local function put_page()
  put("%s", INTRODUCTION)
  put_table("tide", "Each returns one tensor unless its signature says otherwise. One that takes a tensor first is "
    .. "also a method.", is_function)
  put_table("tide.nn.functional", "These are not methods.", is_functional)
  put_table("tide.linalg", "Matrices are the last two dims, and any others are a batch.", is_linalg)
end

-- Stubs --------------------------------------------------------------------------------------------------------------

local LUA_TYPES = {
  Tensor = "tide.Tensor",
  ["Tensor[]"] = "tide.Tensor[]",
  Mask = "tide.Tensor",
  Operand = "tide.Tensor|number|boolean",
  Scalar = "number|boolean",
  bool = "boolean",
  int = "integer",
  float = "number",
  ["int[]"] = "integer|integer[]",
  ["float[]"] = "number|number[]",
  Size = "integer|integer[]",
  Dim = "integer",
  NewDim = "integer",
  ["Dim[]"] = "integer|integer[]",
  Position = "integer",
  DType = "tide.DType",
  Device = "string",
  string = "string",
  Generator = "tide.Generator",
}

local function lua_type(param)
  local name = param.choices and param.choices:gsub("[^|]+", '"%0"') or LUA_TYPES[param.type]
  name = param.variadic and name .. "|tide.Tensor" or name
  return param.optional and not param.defaults_to_none and name .. "|false" or name
end

local function put_options_class(op)
  put("\n---@class tide.options.%s", op.id)
  for _, param in ipairs(op.params) do
    put("---@field %s? %s", param.name, lua_type(param))
  end
end

-- The table of options may stand in any place after the first.
local function function_type(op)
  local options, params, last = "tide.options." .. op.id, {}, nil
  for i, param in ipairs(op.params) do
    if not param.keyword_only then
      local mark = (i > 1 or param.has_default or param.optional) and "?" or ""
      params[i], last = ("%s%s: %s%s"):format(param.name, mark, lua_type(param), i > 1 and "|" .. options or ""), param
    end
  end
  local spread = last and
    (last.variadic and "tide.Tensor" or (last.type == "Size" or last.type == "Dim[]") and "integer")
  params[#params + 1] = spread and ("...: %s|%s"):format(spread, options) or "options?: " .. options
  local results = op.returns_list and "tide.Tensor[]" or ("tide.Tensor"):rep(op.result_count, ", ")
  return ("fun(%s)%s"):format(table.concat(params, ", "), results ~= "" and ": " .. results or "")
end

local function put_class(name, is_included)
  put("\n---@class %s", name)
  for _, overloads in ipairs(public_functions()) do
    for _, op in ipairs(overloads) do
      for suffix, exists in ipairs({ not op.only_in_place, op.has_in_place }) do
        for _, field in ipairs(exists and is_included(op) and names_of(op) or {}) do
          put("---%s\n---@field %s%s %s", op.doc, field, suffix == 2 and "_" or "", function_type(op))
        end
      end
    end
  end
end

local function put_stubs()
  put("---@meta _\n-- Written by tools/op-reference.lua.")
  for _, overloads in ipairs(public_functions()) do
    for _, op in ipairs(overloads) do
      put_options_class(op)
    end
  end
  put_class("tide.Functions", is_function)
  put_class("tide.Functional", is_functional)
  put_class("tide.Linalg", is_linalg)
  put_class("tide.TensorOps", is_method)
end

local commands = { page = put_page, stubs = put_stubs }
assert(commands[arg[1]], "usage: tide tools/op-reference.lua page|stubs")()
