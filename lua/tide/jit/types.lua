---`tide.jit.types`: what a graph knows about its values.
local core = require("tide.core")
local errors = require("tide.errors")
local row_major_strides = require("tide.row_major_strides")
local signature = require("tide.signature")

local ir = core.graph_classes.ir

---Compares by structure. `tostring` gives the form that a graph's text has.
---@class tide.jit.Type
---@field kind fun(self: tide.jit.Type): string
---@field contained_types fun(self: tide.jit.Type): tide.jit.Type[]
---@field is_subtype_of fun(self: tide.jit.Type, other: tide.jit.Type): boolean
local Type = core.graph_classes.Type

---For each kind, what `str` and `python_str` give; `%s` stands for the contained types.
local FORMS = {
  Tensor = { "Tensor", "Tensor" },
  DimensionedTensor = { "Tensor", "Tensor" },
  CompleteTensor = { "Tensor", "Tensor" },
  UndefinedTensor = { "UndefinedTensor", "UndefinedTensor" },
  Number = { "Scalar", "number" },
  Int = { "int", "int" },
  Float = { "float", "float" },
  Bool = { "bool", "bool" },
  String = { "string", "str" },
  None = { "None", "None" },
  Generator = { "Generator", "Generator" },
  DeviceObj = { "Device", "Device" },
  Var = { "%s", "%s" },
  Optional = { "%s?", "Optional[%s]" },
  List = { "%s[]", "List[%s]" },
  Future = { "Future(%s)", "Future[%s]" },
  Tuple = { "(%s)", "Tuple[%s]" },
  Dict = { "Dict[%s]", "Dict[%s]" },
}
local PARENTS = { CompleteTensor = "DimensionedTensor", DimensionedTensor = "Tensor" }
local CONTAINERS = { Optional = true, List = true, Future = true, Tuple = true, Dict = true }

local types = {
  Tensor = ir.leaf_type("Tensor"),
  UndefinedTensor = ir.leaf_type("UndefinedTensor"),
  Number = ir.leaf_type("Number"),
  Int = ir.leaf_type("Int"),
  Float = ir.leaf_type("Float"),
  Bool = ir.leaf_type("Bool"),
  String = ir.leaf_type("String"),
  None = ir.leaf_type("None"),
  Generator = ir.leaf_type("Generator"),
  DeviceObj = ir.leaf_type("DeviceObj"),

  ---@type fun(name: string): tide.jit.Type
  Var = ir.variable_type,
  ---The complete type of a tensor.
  ---@type fun(x: tide.Tensor): tide.jit.Type
  of = ir.type_of,
  ---Reads any of the printed forms.
  ---@type fun(text: string): tide.jit.Type
  parse = ir.parse_type,
}

local dimensioned_args = signature("DimensionedTensor", {
  { "dtype", "string" }, { "device", "string", default = "cpu" }, { "dim", "integer" },
  { "requires_grad", "boolean", default = false },
})

---@param ... any dtype, device, dim and requires_grad
---@return tide.jit.Type
function types.DimensionedTensor(...)
  local args = dimensioned_args(...)
  return ir.tensor_type("DimensionedTensor", args.dtype, args.device, args.requires_grad, args.dim)
end

local complete_args = signature("CompleteTensor", {
  { "dtype", "string" }, { "device", "string", default = "cpu" }, { "sizes", "list" },
  { "strides", "list", optional = true }, { "requires_grad", "boolean", default = false },
})

---@param ... any dtype, device, sizes, strides (row-major if left out) and requires_grad
---@return tide.jit.Type
function types.CompleteTensor(...)
  local args = complete_args(...)
  local sizes, strides = args.sizes, args.strides or row_major_strides(args.sizes)
  errors.check(#sizes == #strides, "CompleteTensor: there are %d sizes but %d strides", #sizes, #strides)
  return ir.tensor_type("CompleteTensor", args.dtype, args.device, args.requires_grad, #sizes, sizes, strides)
end

for _, kind in ipairs({ "Optional", "List", "Future" }) do
  types[kind] = function(element) return ir.container_type(kind, { element }) end
end

---@param key tide.jit.Type Int, Float or String
---@param value tide.jit.Type
---@return tide.jit.Type
function types.Dict(key, value)
  return ir.container_type("Dict", { key, value })
end

local tuple_args = signature("Tuple", { { "elements", "list" }, { "names", "list", optional = true } })

---@param ... any the elements' types and, for a named tuple, their names
---@return tide.jit.Type
function types.Tuple(...)
  local args = tuple_args(...)
  errors.check(not args.names or #args.names == #args.elements, "Tuple: there are %d elements but %d names",
    #args.elements, #(args.names or {}))
  return ir.container_type("Tuple", args.elements, args.names)
end

-- Printing --------------------------------------------------------------------------------------------------------

---@param self tide.jit.Type
---@param form integer a column of FORMS
---@return string
local function spell(self, form)
  local parts = self:kind() == "Var" and ir.type_names(self) or {}
  for i, contained in ipairs(self:contained_types()) do
    parts[i] = spell(contained, form)
  end
  return FORMS[self:kind()][form]:format(table.concat(parts, ", "))
end

---@return string
function Type:str()
  return spell(self, 1)
end

---@return string
function Type:python_str()
  return spell(self, 2)
end

-- Kinds -----------------------------------------------------------------------------------------------------------

---Whether its kind is `kind` or inherits from it.
---@param kind string
---@return boolean
function Type:is_subclass(kind)
  errors.check(FORMS[kind], "%s is not a kind of type%s", errors.describe(kind), errors.suggest(tostring(kind), FORMS))
  local own = self:kind()
  while own and own ~= kind do
    own = PARENTS[own]
  end
  return own == kind
end

---The type as one of that kind, without any further detail; nil if it is not one.
---@param kind string
---@return tide.jit.Type?
function Type:cast(kind)
  if not self:is_subclass(kind) then
    return nil
  elseif kind == self:kind() then
    return self
  end
  return kind == "Tensor" and types.Tensor or ir.tensor_type(kind, ir.tensor_detail(self))
end

---@param kind string
---@return tide.jit.Type
function Type:expect(kind)
  local cast = self:cast(kind)
  errors.check(cast, "expect: %s is of the kind %s, not %s", self, self:kind(), kind)
  return cast --[[@as tide.jit.Type]]
end

for method, field in pairs({ scalar_type = 1, device = 2, dim = 4, sizes = 5, strides = 6 }) do
  Type[method] = function(self)
    self:expect(field > 4 and "CompleteTensor" or "DimensionedTensor")
    return (select(field, ir.tensor_detail(self)))
  end
end

---A named tuple's fields, or else nil.
---@return string[]?
function Type:names()
  return self:kind() == "Tuple" and ir.type_names(self) or nil
end

-- Contents --------------------------------------------------------------------------------------------------------

---@param self tide.jit.Type
---@param test fun(contained: tide.jit.Type): boolean
---@return boolean
local function any_contained(self, test)
  for _, contained in ipairs(self:contained_types()) do
    if test(contained) then
      return true
    end
  end
  return false
end

---@return boolean
function Type:requires_grad()
  local _, _, is_flagged = ir.tensor_detail(self)
  return self:kind() == "Tensor" or is_flagged or any_contained(self, Type.requires_grad)
end

---@return boolean
function Type:has_free_variables()
  return self:kind() == "Var" or any_contained(self, Type.has_free_variables)
end

---A container of the same kind around other types.
---@param contained tide.jit.Type[]
---@return tide.jit.Type
function Type:create_with_contained(contained)
  errors.check(CONTAINERS[self:kind()], "create_with_contained: %s contains no types", self)
  return ir.container_type(self:kind(), contained, self:names())
end

---The same for as many types as it has; the type itself if they are equal to its own.
---@param contained tide.jit.Type[]
---@return tide.jit.Type
function Type:with_contained(contained)
  local own = self:contained_types()
  errors.check(type(contained) == "table" and #contained == #own, "with_contained: %s needs a list of %d types", self,
    #own)
  for i, current in ipairs(own) do
    if contained[i] ~= current then
      return self:create_with_contained(contained)
    end
  end
  return self
end

---`formal` with its variables bound by what `actual` has in their places.
---@param formal tide.jit.Type
---@param actual tide.jit.Type?
---@param bindings table<string, tide.jit.Type>
---@return tide.jit.Type
local function bind(formal, actual, bindings)
  if formal:kind() == "Var" then
    bindings[formal:str()] = bindings[formal:str()] or actual and (actual:cast("Tensor") or actual)
    return bindings[formal:str()] or formal
  elseif not formal:has_free_variables() then
    return formal
  end
  local inner = {}
  if actual and actual:kind() == formal:kind() then
    inner = actual:contained_types()
  elseif formal:kind() == "Optional" and actual ~= types.None then
    inner = { actual }
  end
  local contained = formal:contained_types()
  for i = 1, #contained do
    contained[i] = bind(contained[i], inner[i], bindings)
  end
  return formal:create_with_contained(contained)
end

---Whether an argument of type `actual` fits a parameter of type `formal`. Variables are bound in `bindings`, which
---the parameters of one call share. None fits any Optional here.
---@param formal tide.jit.Type
---@param actual tide.jit.Type
---@param bindings? table<string, tide.jit.Type>
---@return boolean
function types.match(formal, actual, bindings)
  return actual == types.None and formal:kind() == "Optional" or
    actual:is_subtype_of(bind(formal, actual, bindings or {}))
end

return types
