---`key.path=value`. The text is read as the type of the value that it replaces, and is never run.
local errors = require("tide.errors")
local json = require("tide.experiment.json")
local nested = require("tide.nested")

local overrides = {}

local BOOLEANS = { ["true"] = true, ["false"] = false }

---@type table<string, {text: string, read: fun(text: string): any}>
local TYPES = {
  boolean = { text = "true or false", read = function(text) return BOOLEANS[text] end },
  number = {
    text = "a number",
    read = function(text)
      local number = tonumber(text)
      return number and math.abs(number) < math.huge and number or nil
    end,
  },
  string = { text = "text", read = function(text) return text end },
  table = {
    text = 'a list such as [1,2] or ["a","b"]',
    read = function(text) return text:find("^%b[]$") and json.decode(text) or nil end,
  },
}

---@param word string
---@return string key
---@return string value
function overrides.split(word)
  local key, value = word:match("^([^=]+)=(.*)$")
  errors.check(key and not ("." .. key .. "."):find("..", 1, true), "'%s' is not of the form key.path=value", word)
  return key, value
end

---The alternatives of a sweep: `a,b` or `[1,2],[3,4]`.
---@param text string
---@return string[]
function overrides.alternatives(text)
  local values, at = {}, 1
  while at <= #text + 1 do
    values[#values + 1] = text:match("^(%b[]),", at) or text:match("^%b[]$", at) or text:match("^[^,]*", at)
    at = at + #values[#values] + 1
  end
  return values
end

---@param key string
---@param text string
---@param kind string? a Lua type; without one, the first that fits
---@return any
local function read(key, text, kind)
  if text == "nil" then
    return nil
  end
  errors.check(not kind or TYPES[kind], "%s is a %s, which only a config can set", key, kind)
  for _, name in ipairs(kind and { kind } or { "boolean", "number", "table", "string" }) do
    local value = TYPES[name].read(text)
    if value ~= nil then
      return value
    end
  end
  errors.raise("%s must be %s, not '%s'", key, TYPES[kind].text, text)
end

---@param holder table
---@param prefix string
---@param name string
---@param declared table<string, any>
local function refuse_unknown(holder, prefix, name, declared)
  local known = {}
  for _, source in ipairs({ holder, declared }) do
    for key in pairs(source) do
      known[tostring(key)] = true
    end
  end
  local hint = errors.suggest(name, known):gsub('"', function() return '"' .. prefix end, 1)
  for _, key in ipairs(hint == "" and nested.keys(holder) or {}) do
    if type(holder[key]) == "table" and holder[key][name] ~= nil then
      hint = ('\n  hint: did you mean "%s%s.%s"?'):format(prefix, key, name)
    end
  end
  errors.raise('unknown key "%s%s"%s', prefix, name, hint)
end

---@param config table changed in place
---@param word string
---@param declared fun(holder: table): table<string, string|false> keys that it may get, each with any one type
---@param is_open fun(holder: table): boolean whether something else will check the keys of this table
function overrides.apply(config, word, declared, is_open)
  local key, text = overrides.split(word)
  local holder, prefix = config, ""
  for name, dot in key:gmatch("([^.]+)(%.?)") do
    local place, names = name:find("^%d+$") and tonumber(name) or name, declared(holder)
    local old = holder[place]
    if old == nil and names[name] == nil and not is_open(holder) then
      refuse_unknown(holder, prefix, name, names)
    elseif dot == "" then
      local kind = names[name]
      holder[place] = read(key, text, kind or kind == nil and old ~= nil and old ~= false and type(old) or nil)
    else
      errors.check(type(old) == "table", 'unknown key "%s": %s%s is %s', key, prefix, name,
        old and "not a table" or "not set")
      holder, prefix = old, prefix .. name .. "."
    end
  end
end

return overrides
