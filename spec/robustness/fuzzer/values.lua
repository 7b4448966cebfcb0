-- Arguments, as Lua text: some of the type that is wanted, and some of any.
local api = require("spec.robustness.fuzzer.api")
local dice = require("spec.robustness.fuzzer.dice")

local one_in, pick, several = dice.one_in, dice.pick, dice.several

local values = {}

local function words(text)
  local list = {}
  for word in text:gmatch("%S+") do
    list[#list + 1] = word
  end
  return list
end

local DTYPES = words("bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64")
local HUGE = words("(1<<31)-1 1<<31 1<<32 (1<<32)+1 1<<40 1<<53 1<<59 1<<62 math.maxinteger-1 math.maxinteger")
local EDGES = words("0 0 0 -1 -1 -2 -3 -7 7 8 9 16 17 33 256 1000 -(1<<31) -(1<<62) -math.maxinteger math.mininteger")
local REALS = words("0.0 -0.0 0/0 1/0 -1/0 1e308 -1e308 5e-324 1e-30 3e38 2^63 -2^63 1e10 -0.5 1.0 2.5 0.999999")
local STRANGERS = {
  "nil", "nil", "true", "false", "{}", "{{}}", "{1, nil, 3}", "{[0] = 1}", "{{1, 2}, {3}}", "{{1.5, 2}, {3, 4}}",
  "foreign()", "cycle()", "coroutine.create(error)", "tide.Generator()", "tide.sbp.broadcast", "tide.sbp.split(1)",
  'tide.placement("cpu", {0})', '("x"):rep(5000)', "setmetatable({}, {__index = error, __len = error, __call = error})",
  "setmetatable({}, {__len = function() return 1<<40 end})",
}

-- Any of these may be taken for a path, so none is empty or leads out of the current folder.
local STRINGS = words([[
  cpu cpu cuda cuda:7 ... %s%n \255\0x weight bias value name x 0 a.b image label RGB GRAY channels_last mean same
  ij,jk->ik ...i,...i ii->i tide::add tide::cat prim::Constant prim::If prim::Loop prim::LuaOp prim::FusionGroup
  prim::ListConstruct prim::ListUnpack prim::Guard Tensor int[] Float(2,3) Subgraph
  records records/part-0 pictures picture.png tensors.safetensors table.csv new new.png
]])

function values.dtype()
  return ('"%s"'):format(pick(DTYPES))
end

function values.huge()
  return pick(HUGE)
end

function values.edge()
  return one_in(2) and pick(HUGE) or pick(EDGES)
end

local function integer()
  return one_in(6) and values.edge() or tostring(math.random(3))
end

local function real()
  return one_in(4) and pick(REALS) or one_in(4) and integer() or tostring(math.random(9) / 10)
end

local function dim()
  return one_in(12) and values.edge() or pick({ "1", "1", "2", "2", "3", "-1", "-2" })
end

local function text()
  return one_in(8) and values.dtype() or ('"%s"'):format(pick(STRINGS))
end

local function list_of(make)
  return function(program, param)
    local count = not one_in(4) and param and param.length and param.length > 0 and param.length
    local most = one_in(20) and 40 or 3
    return "{" .. several(count or one_in(8) and 0 or 1, count or most, function() return make(program) end) .. "}"
  end
end

-- Tensors ------------------------------------------------------------------------------------------------------------

local DISGUISES = {
  "layouts.strided(%s)", "layouts.permuted(%s)", "layouts.channels_last(%s)", "layouts.offset(%s)",
  "layouts.expanded(%s)", "overlapping(%s)", "%s:to_sparse()", "global(%s, tide.sbp.broadcast)",
  "global(%s, tide.sbp.split(1))", "global(%s, tide.sbp.partial_sum)", "closed(%s)",
}

-- The tensor `x`, in another layout or of another kind.
function values.disguised(x)
  return pick(DISGUISES):format(x)
end

-- The tensor `x`, with extreme elements.
function values.poisoned(x)
  return ("sprinkled(%s, %s)"):format(x, one_in(2) and pick(REALS) or values.edge())
end

function values.size()
  return one_in(30) and pick(HUGE) or one_in(12) and "0" or tostring(one_in(20) and 17 or math.random(3))
end

-- Whether a tensor with these sizes can be copied. Each try that fails costs a full collection.
function values.can_be_stored(sizes)
  return not sizes:find("<<") and not sizes:find("%a") and not sizes:find("%d%d%d%d%d%d")
end

local function new_tensor(program, dtype)
  dtype = dtype or one_in(3) and values.dtype() or '"float32"'
  local shape = several(one_in(10) and 0 or 1, one_in(30) and 9 or one_in(2) and 2 or 4, values.size)
  local x = ("uniform({%s}, %d, 3, %s)"):format(shape, dtype:find("float") and -1 or 1, dtype)
  local is_stored = values.can_be_stored(shape)
  x = is_stored and one_in(8) and values.poisoned(x) or x
  x = dtype:find("float") and one_in(3) and x .. ":requires_grad_()" or x
  return program:evaluate(is_stored and one_in(4) and values.disguised(x) or x) or "tide.ones(2, 3)"
end

local function tensor(program)
  local earlier = one_in(2) and program:object("tensor")
  return earlier and earlier.text or new_tensor(program)
end

-- Anything -----------------------------------------------------------------------------------------------------------

local function object(program)
  local earlier = program:object()
  return earlier and earlier.text or tensor(program)
end

local function callback(program)
  local body = pick({ "...", "...", "select(-1, ...)", "(...) * 2", "(...):sum()", "error({})", "closed((...))", "" })
  return ("function(...) return %s end"):format(one_in(4) and values.any(program) or body)
end

local function record(program)
  local name = pick(pick(api.ops).params) or { name = "weight" }
  return ("{[%q] = %s}"):format(name.name, values.any(program))
end

local function subscript(program)
  return pick({ integer, integer, tensor, list_of(integer), function() return '"..."' end })(program)
end

local KINDS = {
  integer, integer, integer, real, text, text, tensor, tensor, tensor, object, object, object, object, object,
  list_of(integer), list_of(tensor), list_of(object), callback, record,
  function() return pick(STRANGERS) end, function() return pick(STRANGERS) end,
}

function values.any(program)
  return pick(KINDS)(program)
end

function values.key(program)
  return pick({ integer, tensor, list_of(subscript), list_of(subscript), values.any })(program)
end

-- By type ------------------------------------------------------------------------------------------------------------

local function boolean()
  return tostring(one_in(2))
end

-- The types of ops' parameters, and then those of tide.signature.
local MAKERS = {
  Tensor = tensor, ["Tensor[]"] = list_of(tensor), Scalar = real, bool = boolean, int = integer, float = real,
  Mask = function(program) return new_tensor(program, '"bool"') end,
  Operand = function(program) return pick({ tensor, real, integer })(program) end,
  ["int[]"] = list_of(integer), Size = list_of(values.size), ["float[]"] = list_of(real),
  Dim = dim, NewDim = dim, ["Dim[]"] = list_of(dim), Position = integer, DType = values.dtype, string = text,
  Device = function() return '"cpu"' end, Generator = function() return "tide.Generator()" end,
  choice = function(_, param) return ("%q"):format(pick(words((param.choices:gsub("[{|,]", " "))))) end,

  boolean = boolean, ["function"] = callback, integer = integer, number = real, tensor = tensor,
  list = function(program) return list_of(pick({ integer, integer, integer, real, tensor, object }))(program) end,
}

local CLASSES_BY_NAME = { input = "tensor", x = "tensor", model = "module", loader = "dataloader" }

-- Usually what `param` wants: a value of its type, or an object of the class that it is named after.
function values.for_param(program, param)
  local named = program:object(CLASSES_BY_NAME[param.name] or param.name) or param.type == "module" and
    program:object("module")
  local make = param.name == "dtype" and values.dtype or MAKERS[pick(words((param.type:gsub("|", " "))))]
  if one_in(12) then
    return values.any(program)
  end
  return make and make(program, param) or named and named.text or values.any(program)
end

values.tensor = tensor

return values
