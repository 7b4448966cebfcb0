---Collectives on local tensors, with OneFlow's arguments. Every rank calls each of them, except `send` and `recv`. They
---write their results in place, and the tape does not see them.
local core = require("tide.core")
local env = require("tide.env")
local errors = require("tide.errors")
local placement = require("tide.global.placement")
local sbp = require("tide.global.sbp").public
local signature = require("tide.signature")

local ops = core.functions
local RANK, SIZE = env.get_rank(), env.get_world_size()
local EVERYONE = placement.all().ranks

local comm = {}

---@param name string
---@param args table<string, any>
---@param param tide.Param
local function check(name, args, param)
  local key, value = param[1], args[param[1]]
  if param[2] == "integer" then
    errors.check(value >= 0 and value < SIZE, "%s: %s must be a rank from 0 to %d, not %d", name, key, SIZE - 1, value)
  elseif param[2] == "tensor" and value then
    errors.check(not core.is_global(value), "%s: %s must be a local tensor\n  hint: use to_global, or to_local", name,
      key)
  elseif param[2] == "list" and value then
    errors.check(#value == SIZE, "%s: %s needs a tensor for each of the %d ranks, not %d", name, key, SIZE, #value)
  end
end

---@param name string
---@param params tide.Param[]
---@param body fun(args: table<string, any>): any
local function define(name, params, body)
  local parse = signature(name, params)
  comm[name] = function(...)
    local args = parse(...)
    for _, param in ipairs(params) do
      check(name, args, param)
    end
    local _ <close> = core.open_mode("no_grad", true)
    return body(args)
  end
end

---@param x tide.Tensor
---@param ranks integer[]
---@return tide.Placement # with the type of device that `x` is on
local function beside(x, ranks)
  return placement.public(x.is_cuda and "cuda" or "cpu", ranks)
end

---This rank's piece when the ranks' `x` are seen as one layout, and converted to another.
---@param x tide.Tensor
---@param from integer[] ranks
---@param from_sbp tide.Sbp
---@param to integer[]
---@param to_sbp tide.Sbp
---@return tide.Tensor
local function convert(x, from, from_sbp, to, to_sbp)
  return x:to_global(beside(x, from), from_sbp):to_global(beside(x, to), to_sbp, { copy = true }):to_local()
end

---Unlike `copy_`, it neither broadcasts nor converts.
---@param name string
---@param target any
---@param value tide.Tensor
---@return tide.Tensor target
local function store(name, target, value)
  errors.check(core.is_tensor(target) and target.shape == value.shape and target.dtype == value.dtype,
    "%s: %s arrived, which does not fit %s", name, errors.describe(value), errors.describe(target))
  return target:copy_(value)
end

---An empty list is filled with new tensors.
---@param name string
---@param list tide.Tensor[]
---@param rows tide.Tensor
---@return tide.Tensor[] list
local function store_rows(name, list, rows)
  errors.check(#list == 0 or #list == SIZE, "%s: the list must be empty or have %d tensors, not %d", name, SIZE, #list)
  for i, row in ipairs(rows:unbind()) do
    list[i] = list[i] and store(name, list[i], row) or row
  end
  return list
end

local TENSOR = { "tensor", "tensor" }
local SRC, DST = { "src", "integer" }, { "dst", "integer" }
local ROWS = sbp.split(1)

define("all_reduce", { TENSOR }, function(args)
  return args.tensor:copy_(convert(args.tensor, EVERYONE, sbp.partial_sum, EVERYONE, sbp.broadcast))
end)

define("reduce", { TENSOR, DST }, function(args)
  local total = convert(args.tensor, EVERYONE, sbp.partial_sum, { args.dst }, sbp.broadcast)
  return RANK == args.dst and args.tensor:copy_(total) or args.tensor
end)

define("broadcast", { TENSOR, SRC }, function(args)
  local ranks = table.move(EVERYONE, 1, SIZE, 1, {})
  table.insert(ranks, 1, table.remove(ranks, args.src + 1))
  local first = args.tensor:to_global(beside(args.tensor, ranks), sbp.broadcast, { copy = true })
  return args.tensor:copy_(first:to_local())
end)

define("all_gather", { { "tensor_list", "table" }, TENSOR }, function(args)
  local rows = convert(args.tensor:unsqueeze(1), EVERYONE, ROWS, EVERYONE, sbp.broadcast)
  return store_rows("all_gather", args.tensor_list, rows)
end)

define("gather", { TENSOR, { "gather_list", "table", optional = true }, { "dst", "integer", default = 0 } },
  function(args)
    local rows = convert(args.tensor:unsqueeze(1), EVERYONE, ROWS, { args.dst }, sbp.broadcast)
    return RANK == args.dst and store_rows("gather", args.gather_list or {}, rows) or nil
  end)

define("scatter", { TENSOR, { "scatter_list", "list", optional = true }, { "src", "integer", default = 0 } },
  function(args)
    errors.check(RANK ~= args.src or args.scatter_list, "scatter: the source needs a scatter_list")
    local rows = RANK == args.src and ops.stack(args.scatter_list) or args.tensor
    return store("scatter", args.tensor, convert(rows, { args.src }, sbp.broadcast, EVERYONE, ROWS)[1])
  end)

define("reduce_scatter", { { "output", "tensor" }, { "input_list", "list" } }, function(args)
  local row = convert(ops.stack(args.input_list), EVERYONE, sbp.partial_sum, EVERYONE, ROWS)
  return store("reduce_scatter", args.output, row[1])
end)

define("all_to_all", { { "output_tensor_list", "table" }, { "input_tensor_list", "list" } }, function(args)
  local column = convert(ops.stack(args.input_tensor_list):unsqueeze(1), EVERYONE, ROWS, EVERYONE, sbp.split(2))
  return store_rows("all_to_all", args.output_tensor_list, column:squeeze(2))
end)

define("send", { { "input", "tensor" }, DST }, function(args) core.send(args.input, args.dst) end)

define("recv", { SRC, { "out", "tensor", optional = true } }, function(args)
  local value = core.receive(args.src)
  return args.out and store("recv", args.out, value) or value
end)

define("barrier", {}, core.barrier)

return comm
