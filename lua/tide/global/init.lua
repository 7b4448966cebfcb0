---Going between local and global tensors. docs/global.md is the manual.
local core = require("tide.core")
local defer = require("tide.defer")
local errors = require("tide.errors")
local placement = require("tide.global.placement")
local sbp = require("tide.global.sbp")
local signature = require("tide.signature")

local global = {}

global.PLACEMENT = { "placement", "table", optional = true }
global.SBP = { "sbp", "table", optional = true }

---@param x tide.Tensor
---@return tide.Placement?
function global.placement_of(x)
  return core.is_global(x) and placement.named(x.device) or nil
end

---@param x tide.Tensor
---@return tide.Sbp[]?
function global.sbp_of(x)
  return core.is_global(x) and sbp.decode(core.sbp_of(x)) or nil
end

local to_global_args = signature("to_global", {
  global.PLACEMENT, global.SBP, "*", { "grad_sbp", "table", optional = true },
  { "check_meta", "boolean", default = true }, { "copy", "boolean", default = false },
})

---@param x tide.Tensor
---@param ... any placement and sbp, which a global tensor keeps if they are left out; grad_sbp and copy by name
---@return tide.Tensor
function global.to_global(x, ...)
  errors.check(core.is_tensor(x), "to_global: the input must be a tensor, not %s", errors.describe(x))
  local args = to_global_args(...)
  local where, layout = args.placement or global.placement_of(x), args.sbp or global.sbp_of(x)
  errors.check(where and layout, "to_global: a local tensor needs both a placement and an sbp")
  return core.to_global(x, placement.check("to_global", where).device, sbp.encode("to_global", layout, x),
    args.grad_sbp and sbp.encode("to_global", args.grad_sbp, x) or {}, args.copy)
end

local to_local_args = signature("to_local", { "*", { "copy", "boolean", default = false } })

---@param x tide.Tensor
---@param ... any copy, by name
---@return tide.Tensor
function global.to_local(x, ...)
  return to_local_args(...).copy and core.to_local(x):clone() or core.to_local(x)
end

---Has factories make only this rank's piece, until the result is closed.
---@param layout tide.Sbp[]
---@return table
local function split_blanks(layout)
  local dims = {}
  for axis, kind in ipairs(layout) do
    dims[axis] = kind.dim or 0
  end
  core.set_blank_sbp(dims)
  return defer(function() core.set_blank_sbp({}) end)
end

---Replaces the options, which are the last of `args`, by a copy that has the placement as its device.
---@param name string
---@param args table as `table.pack` makes it
---@param fallback? tide.Placement
---@return table<string, any> options
---@return tide.Sbp[] layout
local function take_placement(name, args, fallback)
  local options = {}
  for key, value in pairs(args[args.n]) do
    options[key] = value
  end
  local where, layout = options.placement or fallback, options.sbp
  errors.check(where and layout, "%s: placement and sbp must be given together", name)
  errors.check(options.device == nil, "%s: give either a device or a placement", name)
  options.device = placement.check(name, where).device
  options.placement, options.sbp, args[args.n] = nil, nil, options
  return options, sbp.list(name, layout)
end

---Calls a factory whose options have `placement` or `sbp`. It makes what it would in one process.
---@param name string
---@param factory fun(...: any): tide.Tensor
---@param ... any its arguments
---@return tide.Tensor
function global.make(name, factory, ...)
  local args = table.pack(...)
  local options, layout = take_placement(name, args, core.is_tensor(args[1]) and global.placement_of(args[1]) or nil)
  local requires_grad = options.requires_grad
  options.requires_grad = nil

  local _ <close> = split_blanks(layout)
  local made <close> = factory(table.unpack(args, 1, args.n))
  local result = core.to_global(made, options.device, sbp.encode(name, layout, made), {}, false)
  return requires_grad ~= nil and result:requires_grad_(requires_grad) or result
end

---The same for a layer. A tensor that lacks a dim to split, as a bias may, is broadcast along that axis.
---@param module tide.nn.Module
---@param init fun(module: tide.nn.Module, ...: any)
---@param ... any its arguments
function global.make_module(module, init, ...)
  local args = table.pack(...)
  local options, layout = take_placement(module.__name, args)
  do
    local _ <close> = split_blanks(layout)
    init(module, table.unpack(args, 1, args.n))
  end
  module:_apply(function(x)
    local fitted = {}
    for axis, kind in ipairs(layout) do
      fitted[axis] = math.abs(kind.dim or 0) > x.ndim and sbp.public.broadcast or kind
    end
    return core.to_global(x:to(options.device), options.device, sbp.encode(module.__name, fitted, x), {}, false)
  end)
end

---Splits `x` along each axis where it is broadcast, if it has a dim to spare that is long enough.
---@param x tide.Tensor
---@return tide.Tensor
function global.spread_out(x)
  if not core.is_global(x) then
    return x
  end
  local layout, lengths = sbp.decode(core.sbp_of(x)), x.shape
  for _, kind in ipairs(layout) do
    lengths[kind.dim or 0] = 0
  end
  for axis, parts in ipairs(placement.named(x.device).shape) do
    for dim = 1, x.ndim do
      if layout[axis] == sbp.public.broadcast and lengths[dim] >= parts then
        layout[axis], lengths[dim] = sbp.public.split(dim), lengths[dim] // parts
      end
    end
  end
  return global.to_global(x, nil, layout)
end

return global
