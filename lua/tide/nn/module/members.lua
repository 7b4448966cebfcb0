---Registering a module's members, and finding them again. The rules and the order are the runtime's.
local check_no_strays = require("tide.nn.module.strays")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local native = core.module

---@class tide.nn.Module
local Module = {}

---@alias tide.nn.MemberKind "parameter"|"buffer"|"module"

---A member would hide the method of its name. `init` has done its work by then.
---@param module tide.nn.Module
---@param name any
local function check_hides_nothing(module, name)
  local class = getmetatable(module)
  errors.check(name == "init" or class[name] == nil and name ~= "training" and name ~= "_hooks",
    '"%s" cannot be the name of a member\n  %s already has a method or field of that name', name, class.__name)
end

---@param module tide.nn.Module
---@param name string
---@param value any
---@param kind tide.nn.MemberKind
---@param is_transient? boolean
local function register(module, name, value, kind, is_transient)
  local fields = native.fields(module)
  errors.check(native.kind_of(module, name) or rawget(fields, name) == nil,
    '"%s" cannot be the name of a %s\n  %s already has a field of that name', name, kind, module.__name)
  check_hides_nothing(module, name)
  native.register(module, name, value, kind, is_transient)
  fields._items = nil
end

---@param name any
---@param value any
function Module:__newindex(name, value)
  local fields = native.fields(self)
  local is_member = native.is_module(value) or core.is_parameter(value)
  if name == "training" then
    errors.check(type(value) == "boolean", "training must be true or false, not %s", errors.describe(value))
    native.set_training(self, value)
    fields.training = value
  elseif type(name) == "string" then
    if is_member then
      check_hides_nothing(self, name)
    end
    native.assign(self, name, value)
    fields._items = nil
  else
    errors.check(not is_member,
      "%s needs a string as its name, not %s\n  hint: nn.ModuleList holds modules by position",
      errors.describe(value), errors.describe(name))
    errors.check(name ~= nil and name == name, "a field's key cannot be %s", errors.describe(name))
    fields[name] = value
  end
end

---Makes a method that registers. Its value is never taken for a table of options.
---@param owner string
---@param kind tide.nn.MemberKind
---@param options tide.Param[]
---@return fun(self: tide.nn.Module, name: string, value: any, ...: any)
local function registrar(owner, kind, options)
  local parse = signature(owner, options)
  return function(self, name, value, ...)
    register(self, name, value, kind, parse(...).persistent == false)
  end
end

---Registers a child under a name.
Module.add_module = registrar("add_module", "module", {})
---The same as `add_module`.
Module.register_module = registrar("register_module", "module", {})
---Registers a parameter under a name.
Module.register_parameter = registrar("register_parameter", "parameter", {})
---Registers a tensor that is part of the state, but is not trained.
Module.register_buffer = registrar("register_buffer", "buffer", { { "persistent", "boolean", default = true } })

---@param module tide.nn.Module
---@param path string
---@param kind tide.nn.MemberKind
---@return any
local function get(module, path, kind)
  local found = native.kind_at(module, path)
  errors.check(found == kind, '"%s" is a %s, not a %s', path, found, kind)
  local member = module
  for name in path:gmatch("[^.]+") do
    member = member[name]
  end
  return member
end

---The descendant with a dotted name.
---@param target string a dotted path, or "" for the module itself
---@return tide.nn.Module
function Module:get_submodule(target)
  return target == "" and self or get(self, target, "module")
end

---The parameter with a dotted name.
---@param target string a dotted path
---@return tide.Tensor
function Module:get_parameter(target)
  return get(self, target, "parameter")
end

---The buffer with a dotted name.
---@param target string a dotted path
---@return tide.Tensor
function Module:get_buffer(target)
  return get(self, target, "buffer")
end

local set_submodule_args = signature("set_submodule", {
  { "target", "string" }, { "module", "any" }, { "strict", "boolean", default = false },
})

---Replaces the module at a dotted path or, unless `strict`, adds it to a parent that is there.
---@param ... any target, module, strict
function Module:set_submodule(...)
  local args = set_submodule_args(...)
  errors.check(native.is_module(args.module), "set_submodule: expected a module, but got %s",
    errors.describe(args.module))
  if args.strict then
    get(self, args.target, "module")
  end
  local path, name = args.target:match("^(.*)%.(.*)$")
  local parent = path and get(self, path, "module") or self
  parent:add_module(name or args.target, args.module)
end

-- Walks -----------------------------------------------------------------------------------------------------------

---@param values any[]
---@param names string[]
---@param prefix string
---@return fun(): string?, any
local function iterate(values, names, prefix)
  local i = 0
  return function()
    i = i + 1
    local name = names[i]
    if name and prefix ~= "" then
      name = name == "" and prefix or prefix .. "." .. name
    end
    return name, values[i]
  end
end

local PREFIX = { "prefix", "string", default = "" }
local RECURSE = { "recurse", "boolean", default = true }
local REMOVE_DUPLICATE = { "remove_duplicate", "boolean", default = true }

---Makes the methods that give tensors of a kind: as an array, and as an iterator with their names.
---@param kind "parameter"|"buffer"
---@return fun(self: tide.nn.Module, ...: any): tide.Tensor[]
---@return fun(self: tide.nn.Module, ...: any): fun(): string?, tide.Tensor
local function tensor_walks(kind)
  local function walk(module, args, with_names)
    local values, names = native.walk(module, kind, args.recurse, args.remove_duplicate ~= false, with_names)
    if kind == "parameter" then
      check_no_strays(module, args.recurse)
    end
    return values, names, args.prefix
  end
  local parse = signature(kind .. "s", { RECURSE })
  local parse_named = signature("named_" .. kind .. "s", { PREFIX, RECURSE, REMOVE_DUPLICATE })
  return function(self, ...) return (walk(self, parse(...), false)) end,
    function(self, ...) return iterate(walk(self, parse_named(...), true)) end
end

---The parameters of the whole tree, as an array.
Module.parameters, Module.named_parameters = tensor_walks("parameter")
Module.buffers, Module.named_buffers = tensor_walks("buffer")

---The direct children, as an array.
---@return tide.nn.Module[]
function Module:children()
  return (native.walk(self, "module", false, true))
end

---Iterates over the names of the direct children, and the children.
---@return fun(): string?, tide.nn.Module
function Module:named_children()
  local children, names = native.walk(self, "module", false, true, true)
  return iterate(children, names, "")
end

---The module and its descendants, parents first.
---@return tide.nn.Module[]
function Module:modules()
  local modules = native.walk(self, "module", true, true)
  table.insert(modules, 1, self)
  return modules
end

local named_modules_args = signature("named_modules", { "*", PREFIX, REMOVE_DUPLICATE })

---Iterates over this module and its descendants, with their dotted names first.
---@param ... any prefix and remove_duplicate, by name
---@return fun(): string?, tide.nn.Module
function Module:named_modules(...)
  local args = named_modules_args(...)
  local modules, names = native.walk(self, "module", true, args.remove_duplicate, true)
  table.insert(modules, 1, self)
  table.insert(names, 1, "")
  return iterate(modules, names, args.prefix)
end

---Members in the order they were registered, then the other public fields by name.
---@return fun(): string?, any
function Module:__pairs()
  local fields, names, others = native.fields(self), {}, {}
  for _, name in ipairs(native.names(self)) do
    names[#names + 1] = rawget(fields, name) ~= nil and name or nil
  end
  for name in next, fields do
    local is_public = type(name) == "string" and name:sub(1, 1) ~= "_"
    others[#others + 1] = is_public and not native.kind_of(self, name) and name or nil
  end
  table.sort(others)
  table.move(others, 1, #others, #names + 1, names)
  local values = {}
  for i, name in ipairs(names) do
    values[i] = fields[name]
  end
  return iterate(values, names, "")
end

return Module
