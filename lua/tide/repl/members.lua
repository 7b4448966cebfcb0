---What a value offers by name, and what a chain such as `model.layers[2]:forward` stands for. None of the user's code
---runs, metamethods included.
local core = require("tide.core")
local lexer = require("tide.repl.lexer")
local reflect = require("tide.repl.reflect")

local members = {}

local DEEPEST = 20 -- so that a cycle of metatables ends

---@param value any
---@param name string
---@return any
local function metafield(value, name)
  local metatable = debug.getmetatable(value)
  return metatable and rawget(metatable, name)
end

---The tables in which a key of `value` is sought, the first first.
---@param value any
---@param found? table[]
---@return table[]
local function homes(value, found)
  found = found or {}
  if core.is_tensor(value) then
    return { core.Tensor }
  elseif type(value) == "table" then
    found[#found + 1] = value
  end
  local index = #found < DEEPEST and not metafield(value, "__lazy") and metafield(value, "__index")
  if type(index) == "table" then
    homes(index, found)
  elseif type(index) == "function" and reflect.is_tides(index) then
    -- Such a function closes over its class, which it tries first.
    for _, class in ipairs(reflect.upvalues(index, "table")) do
      if not reflect.module_name(class) or rawget(class, "__name") then
        homes(class, found)
      end
    end
    local target = metafield(value, "__name") == "tide.Compiled" and rawget(value, "__target")
    if target then
      homes(target, found)
    end
  end
  return found
end

---@param value any
---@param key any
---@return any
function members.get(value, key)
  if core.is_tensor(value) and type(key) ~= "string" then
    return value -- a subscript has the same members
  elseif core.is_tensor(value) and core.tensor_getters[key] or (metafield(value, "__lazy") or {})[key] then
    local is_read, member = pcall(function() return value[key] end)
    return is_read and member or nil
  end
  for _, home in ipairs(homes(value)) do
    if rawget(home, key) ~= nil then
      return rawget(home, key)
    end
  end
  if core.module.is_module(value) and math.type(key) == "integer" then
    return core.module.walk(value, "module", false, false, true)[key]
  end
end

---@param value any
---@return table<string, "function"|"field">
function members.list(value)
  local kinds = {}
  local function add(from, kind)
    for name, member in next, from do
      if type(name) == "string" and name:find("^[%a_][%w_]*$") and not lexer.KEYWORDS[name] then
        kinds[name] = kinds[name] or kind or type(member) == "function" and "function" or "field"
      end
    end
  end
  for _, home in ipairs(homes(value)) do
    add(home)
  end
  add(core.is_tensor(value) and core.tensor_getters or metafield(value, "__lazy") or {}, "field")
  return kinds
end

local OPENER_OF = { [")"] = "(", ["]"] = "[", ["}"] = "{" }

---The bracket that is open before the token at `at`.
---@param tokens tide.repl.Token[]
---@param at integer
---@return integer?
function members.enclosing(tokens, at)
  local depth = 0
  for i = at - 1, 1, -1 do
    local kind = tokens[i].kind
    depth = depth + (OPENER_OF[kind] and 1 or kind:find("^[({[]$") and -1 or 0)
    if depth < 0 then
      return i
    end
  end
end

---Something with the members of what calling `callee` would give, where that can be told.
---@param callee any
---@return any
local function result_of(callee)
  local ops = reflect.ops_of(callee)
  if ops and not ops[1].returns_list or callee == require("tide").tensor or core.module.is_module(callee) then
    return core.functions.zeros(1, 1)
  end
  return reflect.is_class(callee) and callee or nil
end

---The value of the chain that ends with the token at `last`.
---@param scope tide.repl.Scope
---@param tokens tide.repl.Token[]
---@param last integer
---@return any
function members.resolve(scope, tokens, last)
  local token, before = tokens[last], tokens[last - 1]
  if not token then
    return nil
  elseif token.kind == "name" and before and (before.kind == "." or before.kind == ":") then
    return members.get(members.resolve(scope, tokens, last - 2), token.text)
  elseif token.kind == "name" then
    local variable = scope.locals[token.text]
    return (variable and variable.read or function() return rawget(_G, token.text) end)()
  elseif token.kind == "number" then
    return tonumber(token.text)
  elseif token.kind == "string" then
    return token.text:sub(2, -2)
  end

  local opening = OPENER_OF[token.kind] and members.enclosing(tokens, last)
  local owner = opening and members.resolve(scope, tokens, opening - 1)
  if token.kind == "]" and opening then
    return members.get(owner, members.resolve(scope, tokens, last - 1) or false)
  end
  local is_grouping = token.kind == ")" and owner == nil and opening == last - 2
  return is_grouping and members.resolve(scope, tokens, last - 1) or result_of(owner)
end

return members
