---Converting a module's tensors, and copying a module. Both keep what is shared shared.
local autograd = require("tide.autograd")
local class = require("tide.nn.module.class")
local core = require("tide.core")
local errors = require("tide.errors")
local is_plain = require("tide.is_plain")
local ordered = require("tide.ordered")
local params_group = require("tide.nn.module.params_group")
local signature = require("tide.signature")

local native, ops = core.module, core.functions

---@class tide.nn.Module
local Module = {}

---For each function that `_apply` has handed to children, what the tensors so far have become.
---@type table<function, table<tide.Tensor, tide.Tensor>>
local conversions = setmetatable({}, { __mode = "k" })

---@param fn fun(x: tide.Tensor): tide.Tensor
---@return fun(x: tide.Tensor): tide.Tensor
local function start_conversion(fn)
  errors.check(type(fn) == "function", "_apply: expected a function, but got %s", errors.describe(fn))
  local function convert(x)
    local result = autograd.no_grad(fn, x)
    errors.check(core.is_tensor(result), "_apply: the function must return a tensor, not %s", errors.describe(result))
    return result
  end
  conversions[convert] = {}
  return convert
end

---Passes every parameter, gradient and buffer through `fn`, once each. Parameters keep their identity,
---so an optimiser stays valid; buffers are replaced.
---@param fn fun(x: tide.Tensor): tide.Tensor
---@param recurse? boolean false leaves the children alone
---@return self
function Module:_apply(fn, recurse)
  local convert = conversions[fn] and fn or start_conversion(fn)
  local done = conversions[convert]
  if params_group.is_group(self.cpg) then
    self.cpg = nil
  end
  for _, child in ipairs(recurse ~= false and self:children() or {}) do
    child:_apply(convert)
  end
  for _, parameter in ipairs((native.walk(self, "parameter", false, true))) do
    if not done[parameter] then
      local data, grad = convert(parameter), parameter.grad and convert(parameter.grad)
      parameter.data = data
      parameter.grad = grad
      done[parameter] = parameter
    end
  end
  for name, buffer in self:named_buffers("", false, false) do
    self[name] = done[buffer] or convert(buffer)
    done[buffer], done[self[name]] = self[name], self[name]
  end
  return self
end

---The rank of the tensors that a memory format applies to.
local FORMAT_RANKS = {
  channels_last = { [4] = true },
  channels_last_3d = { [5] = true },
  contiguous_format = { [4] = true, [5] = true },
  preserve_format = {},
}

local to_args = signature("to", {
  { "device", "string|tensor", optional = true }, { "dtype", "string", optional = true },
  { "non_blocking", "boolean", default = false }, "*", { "memory_format", "string", optional = true },
})

---@param ... any
---@return {device: string?, dtype: string?, non_blocking: boolean, memory_format: string?}
local function parse_target(...)
  local args = to_args(...)
  local first = args.device
  if core.is_tensor(first) then
    args.device, args.dtype = first.device, args.dtype or first.dtype
  elseif FORMAT_RANKS[first] and not args.memory_format then
    args.device, args.memory_format = nil, first
  elseif first and not args.dtype and (first:find("float") or first:find("int") or first == "bool") then
    args.device, args.dtype = nil, first
  end
  errors.check(ops.empty(0):to(args.device, args.dtype):is_floating_point(),
    "to: a module's dtype must be floating-point, not %s", args.dtype)
  errors.check(FORMAT_RANKS[args.memory_format or "preserve_format"], 'to: there is no memory format "%s"%s',
    args.memory_format, errors.suggest(args.memory_format or "", FORMAT_RANKS))
  return args
end

---Moves the module to a device, and its floating-point tensors to a dtype or a memory format.
---@param ... any a device and a dtype, either one alone, a tensor that has both, or a memory format
---@return self
function Module:to(...)
  local target = parse_target(...)
  local ranks = FORMAT_RANKS[target.memory_format] or {}
  return self:_apply(function(x)
    return x:to(target.device, x:is_floating_point() and target.dtype or nil, target.non_blocking,
      { memory_format = ranks[x.ndim] and target.memory_format })
  end)
end

for method, target in pairs({
  cpu = "cpu", half = "float16", bfloat16 = "bfloat16", float = "float32", double = "float64",
}) do
  local parse = signature(method, {})
  Module[method] = function(self, ...)
    parse(...)
    return self:to(target)
  end
end

local cuda_args = signature("cuda", { { "device", "string|integer", default = "cuda" } })

---@param ... any device: a name, or the number in "cuda:0"
---@return self
function Module:cuda(...)
  local device = cuda_args(...).device
  return self:to(ops.empty(0):cuda(device).device)
end

local type_args = signature("type", { { "dst_type", "string|table" } })

---Converts every parameter and buffer, the integer ones too.
---@param ... any dst_type: a dtype or a tensor type
---@return self
function Module:type(...)
  local target = type_args(...).dst_type
  local is_floating = ops.empty(0):type(target):is_floating_point()
  for name, parameter in self:named_parameters() do
    errors.check(is_floating or not parameter.requires_grad, 'type: "%s" requires a gradient, so it cannot become %s',
      name, target)
  end
  return self:_apply(function(x) return x:type(target) end)
end

local to_empty_args = signature("to_empty", {
  { "device", "string", optional = true }, { "recurse", "boolean", default = true },
})

---Gives every parameter and buffer new memory on a device, without copying the values.
---@param ... any device, recurse
---@return self
function Module:to_empty(...)
  local args = to_empty_args(...)
  return self:_apply(function(x) return ops.empty_like(x, { device = args.device }) end, args.recurse)
end

---Converts every parameter, gradient and buffer as `x:to_global` does.
---@param ... any placement and sbp
---@return self
function Module:to_global(...)
  local args = table.pack(...)
  return self:_apply(function(x) return x:to_global(table.unpack(args, 1, args.n)) end)
end

Module.to_consistent = Module.to_global

local to_local_args = signature("to_local", {})

---Leaves this rank's piece of every parameter, gradient and buffer.
---@param ... any nothing
---@return self
function Module:to_local(...)
  to_local_args(...)
  return self:_apply(core.to_local)
end

local to_memory_format_args = signature("to_memory_format", { { "memory_format", "string" } })

---Changes the strides, and never the shapes, of the tensors that have the format's rank.
---@param ... any memory_format
---@return self
function Module:to_memory_format(...)
  return self:to(to_memory_format_args(...))
end

local group_args = signature("make_contiguous_params_group", {})

---Moves the trainable parameters into one flat buffer for each dtype and device, and their gradients into its twin.
---@param ... any nothing
---@return tide.nn.ParamsGroup group also kept as the field `cpg`, until the module is converted
function Module:make_contiguous_params_group(...)
  group_args(...)
  self.cpg = params_group.new(self:parameters())
  return self.cpg
end

---The copy of a tensor, or an empty copy of a module or plain table; nil for what copies share.
---@param value any
---@return any
local function start_copy(value)
  if core.is_tensor(value) then
    local data = value:detach():clone()
    return core.is_parameter(value) and core.new_parameter(data, value.requires_grad) or data
  elseif native.is_module(value) then
    return class.allocate(getmetatable(value))
  elseif is_plain(value) then
    return getmetatable(value) and ordered() or {}
  end
end

---A deep copy of the members and of the fields that are tensors or plain tables, without gradients.
---Functions, hooks among them, and objects with a metatable are shared.
---@return self
function Module:clone()
  local copies, unfilled = {}, {}
  local function copy_of(value)
    if copies[value] == nil and (type(value) == "table" or type(value) == "userdata") then
      copies[value] = start_copy(value)
      unfilled[#unfilled + 1] = copies[value] and not core.is_tensor(value) and value or nil
    end
    return copies[value] or value
  end

  local result = copy_of(self)
  while #unfilled > 0 do
    local from = table.remove(unfilled)
    local to = copies[from]
    if native.is_module(from) then
      for _, name in ipairs(native.names(from)) do
        native.register(to, name, copy_of(rawget(native.fields(from), name)), native.kind_of(from, name))
      end
      to.training = from.training
      from, to = native.fields(from), native.fields(to)
    end
    for key, value in pairs(from) do
      to[copy_of(key)] = copy_of(value)
    end
  end
  for _, module in ipairs(result:modules()) do
    if params_group.is_group(module.cpg) then
      module:make_contiguous_params_group()
    end
  end
  return result
end

return Module
