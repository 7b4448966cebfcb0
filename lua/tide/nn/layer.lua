---Declaring tide's own layers: a list of settings gives the constructor, its checks and the printed form.
local Module = require("tide.nn.module")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local signature = require("tide.signature")

local layer = {}

---The functions that layers call, as they were when this loaded: see `layer.is_sealed`.
---@type table<string, function>
layer.functional = {}
for name, f in pairs(require("tide.core").functional) do
  layer.functional[name] = f
end

---What a setting's value must be. `test` also gets the other settings.
---@class tide.nn.Rule
---@field text string
---@field test fun(value: any, args: table<string, any>): boolean

---A constructor's parameter, which becomes the instance's field of the same name.
---@class tide.nn.Setting: tide.Param
---@field rule? tide.nn.Rule
---@field show? "bare"|"changed"|"never" without its name, only if it is not the default, or not at all
---@field is_field? false only `init` gets it

layer.DEVICE = { "device", "string", optional = true, show = "never", is_field = false }
layer.DTYPE = { "dtype", "string", optional = true, show = "never", is_field = false }

---@param least integer
---@return tide.nn.Rule
function layer.at_least(least)
  return { text = "at least " .. least, test = function(value) return value >= least end }
end

---@param ... string
---@return tide.nn.Rule
function layer.one_of(...)
  local choices = {}
  for _, choice in ipairs({ ... }) do
    choices[choice] = true
  end
  return { text = "one of " .. table.concat({ ... }, "|"), test = function(value) return choices[value] end }
end

layer.PROBABILITY = { text = "in [0, 1]", test = function(value) return value >= 0 and value <= 1 end }
layer.DIM = { text = "a dim: dims count from 1, and -1 is the last", test = function(value) return value ~= 0 end }

---A size for each of `rank` dims, or one for all.
---@param value any
---@param rank integer
---@return any[]
function layer.expand(value, rank)
  local sizes = {}
  for dim = 1, rank do
    local size = type(value) ~= "table" and value or value[math.min(dim, #value)]
    sizes[dim] = type(size) == "number" and math.tointeger(size) or size
  end
  return sizes
end

---@param rank integer
---@param least integer
---@return tide.nn.Rule
function layer.sizes(rank, least)
  return {
    text = ("an integer of at least %d, or a list of %d"):format(least, rank),
    test = function(value)
      local fits = type(value) ~= "table" or #value == rank or #value == 1
      for _, size in ipairs(fits and layer.expand(value, rank) or {}) do
        fits = fits and math.type(size) == "integer" and size >= least
      end
      return fits
    end,
  }
end

local PYTHON_WORDS = { ["true"] = "True", ["false"] = "False", ["nil"] = "None" }

---A value as PyTorch prints it, so that the printed forms of a model and its port can be compared.
---@param value any
---@return string
function layer.show(value)
  if type(value) ~= "table" then
    return type(value) == "string" and value or PYTHON_WORDS[tostring(value)] or tostring(value)
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = item and layer.show(item) or "None"
  end
  return "(" .. table.concat(items, ", ") .. (#items == 1 and ",)" or ")")
end

---@param value any
---@param default any
---@return boolean
local function is_default(value, default)
  for _, item in ipairs(type(value) == "table" and value or { value }) do
    if item ~= default then
      return false
    end
  end
  return true
end

---The settings as the printed form shows them.
---@param module tide.nn.Module
---@param settings tide.nn.Setting[]
---@return string
function layer.describe(module, settings)
  local parts = {}
  for _, setting in ipairs(settings) do
    local name, show = setting[1], setting.show
    local value = module[name]
    if setting.is_field == false then
      value = value ~= nil -- such as `bias`, where the field is the tensor
    end
    if show ~= "never" and not (show == "changed" and is_default(value, setting.default)) then
      parts[#parts + 1] = (show == "bare" and "" or name .. "=") .. layer.show(value)
    end
  end
  return table.concat(parts, ", ")
end

---@param owner string
---@param setting tide.nn.Setting
---@param args table<string, any>
local function check_rule(owner, setting, args)
  local value, rule = args[setting[1]], setting.rule
  if rule and value ~= nil and not rule.test(value, args) then
    local shown = type(value) == "table" and "{" .. layer.show(value):match("^.(.-),?.$") .. "}"
    errors.raise("%s: %s is %s, but must be %s", owner, setting[1], shown or errors.describe(value), rule.text)
  end
end

---A `signature` that also checks each setting's rule.
---@param owner string
---@param settings (tide.nn.Setting|"*")[]
---@return fun(...: any): table<string, any>
function layer.parser(owner, settings)
  local parse = signature(owner, settings)
  return function(...)
    local args = parse(...)
    for _, setting in ipairs(settings) do
      if type(setting) == "table" then
        check_rule(owner, setting, args)
      end
    end
    return args
  end
end

---Lets a class whose `init` takes a device take `placement` and `sbp` in its place, as factories do.
---@param class any
function layer.allow_placement(class)
  local plain = class.init
  function class:init(...)
    local options = select(-1, nil, ...)
    if type(options) == "table" and (rawget(options, "placement") or rawget(options, "sbp")) then
      return require("tide.global").make_module(self, plain, ...)
    end
    return plain(self, ...)
  end
end

---For the `forward` of each layer, the other methods that see its input.
---@type table<function, table<string, function>>
local seals = {}

---Whether calling `module` runs only tide's own code, which neither keeps a handle that it is given
---nor returns one that anyone else has, its arguments aside.
---@param module tide.nn.Module
---@return boolean
function layer.is_sealed(module)
  local seal = seals[module.forward]
  return seal ~= nil and not module._hooks and module.__call == seal.__call
    and (not seal._check_input_dim or module._check_input_dim == seal._check_input_dim)
end

---A layer's settings in order, with "*" before those that can be given only by name, and its methods.
---`setup(self, args)` runs once the settings are fields. `forward` must keep to `layer.is_sealed`.
---@class tide.nn.Declaration
---@field [integer] tide.nn.Setting|"*"
---@field [string] any

---@param name string
---@param declaration tide.nn.Declaration
---@return any class
function layer.define(name, declaration)
  local class, settings = Module:extend(name), {}
  local parse = layer.parser(name, declaration)
  for _, setting in ipairs(declaration) do
    settings[#settings + 1] = setting ~= "*" and setting or nil
  end

  function class:init(...)
    local args = parse(...)
    for _, setting in ipairs(settings) do
      local value = args[setting[1]]
      if setting.is_field ~= false then
        self[setting[1]] = type(value) == "table" and table.move(value, 1, #value, 1, {}) or value
      end
    end
    if declaration.setup then
      declaration.setup(self, args)
    end
  end

  for _, setting in ipairs(settings) do
    if setting == layer.DEVICE then
      layer.allow_placement(class)
    end
  end

  function class:extra_repr()
    return layer.describe(self, settings)
  end

  for key, method in pairs(declaration) do
    if type(key) == "string" and key ~= "setup" then
      class[key] = method
    end
  end
  seals[class.forward] = { __call = Module.__call, _check_input_dim = class._check_input_dim }
  return class
end

---@param declarations table<string, tide.nn.Declaration>
---@return table<string, any> classes
function layer.define_all(declarations)
  local classes = {}
  for name, declaration in pairs(declarations) do
    classes[name] = layer.define(name, declaration)
  end
  return classes
end

---Gives a normalisation the weight and bias, where it has them, that change nothing.
---@param self tide.nn.Module
function layer.reset_affine(self)
  if self.weight then
    init.ones_(self.weight)
  end
  if self.bias then
    init.zeros_(self.bias)
  end
end

return layer
