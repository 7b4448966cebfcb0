---How a function, an op or a class is called.
local core = require("tide.core")
local manual = require("tide.repl.manual")
local members = require("tide.repl.members")
local reflect = require("tide.repl.reflect")

---@class tide.repl.Callable
---@field forms {name: string, params: string[], results: string?}[] one for each overload
---@field options string[] what a trailing table may hold
---@field text string[]
---@field tags string[]

---@param ops {[integer]: tide.core.Op, is_in_place: boolean}
---@return tide.repl.Callable
local function describe_ops(ops)
  local about = { forms = {}, options = {}, text = {}, tags = {} }
  for i, op in ipairs(ops) do
    local list, results = op.signature:match("^[^(]*%((.*)%)(.*)")
    local params = {}
    for param in (list .. ", "):gmatch("(.-), ") do
      params[#params + 1] = param
    end
    about.forms[i] = { name = op.name .. (ops.is_in_place and "_" or ""), params = params, results = results }
    about.text[#about.text + 1] = op.doc ~= about.text[#about.text] and op.doc or nil
    for place, param in ipairs(op.params) do
      about.options[#about.options + 1] = (place > 1 or param.type ~= "Tensor") and param.name or nil
    end
  end
  about.tags[1] = ops.is_in_place and "writes the result into its first argument" or nil
  return about
end

---@param value any
---@return string
local function literal(value)
  if type(value) ~= "table" then
    return type(value) == "string" and ("%q"):format(value) or tostring(value)
  end
  local items = {}
  for i, item in ipairs(value) do
    items[i] = literal(item)
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

---@param declaration tide.Declaration
---@param about tide.repl.Callable
---@return string[] params spelt as an op's are
local function declared_params(declaration, about)
  local params = {}
  for i, param in ipairs(declaration.params --[[@as any[] ]]) do
    params[i] = param == "*" and "*" or ("%s%s %s%s"):format(param[2], param.optional and "?" or "", param[1],
      param.default ~= nil and "=" .. literal(param.default) or param.optional and "=nil" or "")
    about.options[#about.options + 1] = param ~= "*" and param[1] or nil
  end
  return params
end

---@param f function
---@param note? tide.repl.Note
---@return string[]
local function plain_params(f, note)
  local written = note and note.line:match("function[%w_.: ]*%((.-)%)")
  local params = written and {} or reflect.parameters(f)
  for name in (written or ""):gmatch("[%w_.]+") do
    params[#params + 1] = name
  end
  return params[1] == "self" and { table.unpack(params, 2) } or params
end

---@param value any
---@param name string
---@return tide.repl.Callable? # nil if it is none of those
return function(value, name)
  local ops, is_class = reflect.ops_of(value), reflect.is_class(value)
  if ops then
    return describe_ops(ops)
  end
  local f = is_class and members.get(value, "init") or value
  if type(f) ~= "function" then
    return nil
  end
  name = is_class and value.__name:match("[%w_]*$") or name
  local note = manual.of_function(f, is_class and "init" or name)
  local about = { options = {} }
  local declaration = reflect.declaration_of(f, name)
  local wrapped = rawequal(core.Tensor[name], f) and reflect.ops_of(core.functions[name])
  if wrapped and not declaration then
    return describe_ops(wrapped)
  end
  local params = declaration and declared_params(declaration, about) or plain_params(f, note)
  about.forms = { { name = name, params = params } }
  if is_class then
    note = reflect.is_tides(f) and manual.of_class(value) or nil
  end
  about.text, about.tags = note and note.text or {}, note and note.tags or {}
  return about
end
