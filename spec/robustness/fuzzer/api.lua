-- What there is to call, found by walking the package and the metatables of objects.
local core = require("tide.core")
local dice = require("spec.robustness.fuzzer.dice")
local members = require("tide.repl.members")
local reflect = require("tide.repl.reflect")
local tide = require("tide")

local api = { ops = core.describe_ops(), functions = {} }

local LEFT_OUT = {
  "^tide%.models%.hub", "^tide%.models%.gpt2", "^tide%.models%.resnet", -- they download
  "^tide%.limit_", "^tide%.set_num_threads", -- they hold for the rest of the process
  "^tide%.seed", -- no run could be repeated
}

-- Packages, classes and their tables. A program that overwrites their fields has only itself to blame.
api.is_shared = {}

local function is_left_out(path)
  for _, pattern in ipairs(LEFT_OUT) do
    if path:find(pattern) then
      return true
    end
  end
end

function api.metafield(value, name)
  return rawget(debug.getmetatable(value) or {}, name)
end

local function walk(value, path)
  if is_left_out(path) or api.is_shared[value] or value == core.functions[path:match("[^.]+$")] then
    return -- those last are reached as the methods of tensors
  elseif type(value) == "function" or api.metafield(value, "__call") then
    api.functions[#api.functions + 1] = { text = path, value = value, name = path:match("[^.]+$") }
  end
  if type(value) == "table" then
    api.is_shared[value] = true
    for _, name in ipairs(dice.sorted_keys(members.list(value))) do
      local member = name:find("^%a") and value[name]
      if not reflect.is_class(value) then
        walk(member, path .. "." .. name)
      elseif type(member) == "table" then
        api.is_shared[member] = true
      end
    end
  end
end
walk(tide, "tide")

-- Such as "node" or "tensor". Every module is a "module".
function api.class_of(value)
  local name = core.module.is_module(value) and "module" or api.metafield(value, "__name")
  return type(name) == "string" and name:match("[^.]*$"):lower() or type(value)
end

local tensor_members

-- The names of the public fields and methods.
function api.members_of(value)
  if core.is_tensor(value) and tensor_members then
    return tensor_members
  end
  local names = {}
  for _, name in ipairs(dice.sorted_keys(members.list(value))) do
    names[#names + 1] = name:find("^%a") and name or nil
  end
  tensor_members = core.is_tensor(value) and names or tensor_members
  return names
end

local known_params = setmetatable({}, { __mode = "k" })

local function find_params(f, name)
  local is_readable, declaration = pcall(reflect.declaration_of, f, name) -- a random call may have made it
  local params, is_keyword = {}, false
  declaration = is_readable and declaration
  for _, param in ipairs(declaration and declaration.params or {}) do
    is_keyword = is_keyword or param == "*"
    params[#params + 1] = param ~= "*" and {
      name = param[1], type = param[2], keyword_only = is_keyword, has_default = param.optional or param.default ~= nil,
    } or nil
  end
  for _, param in ipairs(declaration and {} or reflect.parameters(f)) do
    if param == "..." then
      return params, true
    end
    params[#params + 1] = param ~= "self" and { name = param, type = "any" } or nil
  end
  return params, false
end

-- As much as can be told of the parameters, in the form that ops give theirs, and whether more may follow.
function api.params_of(callee, name)
  local f = reflect.is_class(callee) and members.get(callee, "init") or callee
  if type(f) ~= "function" then
    return {}, true
  end
  known_params[callee] = known_params[callee] or { find_params(f, name) }
  return table.unpack(known_params[callee])
end

return api
