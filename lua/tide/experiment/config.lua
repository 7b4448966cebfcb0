---Reading configs: Lua files that return a table, and may extend one another.
local disk = require("tide.disk")
local errors = require("tide.errors")
local is_plain = require("tide.is_plain")
local json = require("tide.experiment.json")
local options = require("tide.train.options")
local overrides = require("tide.experiment.overrides")
local readers = require("tide.experiment.readers")
local settings = require("tide.settings")

local configs = {}

local MOST_LAYERS, MOST_NESTING = 32, 32

---Each is a name, a function, or a table of one of those as `type` and its options.
local PARTS = { "model", "data", "loss", "optimizer", "schedule" }

local KEYS = options.with({
  { "model", "table" }, { "data", "table" }, { "loss", "table" }, { "optimizer", "table" },
  { "schedule", "table", optional = true },
  { "device", "string", default = "cpu" }, { "precision", "string", default = "float32" },
  { "batch_size", "integer", default = 32, range = settings.POSITIVE }, { "drop_last", "boolean", default = false },
  { "checkpoint_every", "integer", default = 500, range = settings.POSITIVE },
})
local check_keys = settings.signature("config", KEYS)

---@type table<string, string|false>
local TYPES = {}
for i = 2, #KEYS do
  TYPES[KEYS[i][1]] = KEYS[i][2]:gsub("integer", "number"):match("^%a+")
end
for _, name in ipairs(PARTS) do
  TYPES[name] = false
end

---Copies plain tables, so that overriding one key never changes another that had the same table.
---@param value any
---@param depth integer
---@return any
local function copy(value, depth)
  if not is_plain(value) then
    return value
  end
  errors.check(depth < MOST_NESTING, "the config has a table that contains itself, or lies over %d deep", MOST_NESTING)
  local result = {}
  for key, item in pairs(value) do
    result[key] = copy(item, depth + 1)
  end
  return result
end

---@param config table
---@return table config with each part as a table
local function spell_out_parts(config)
  for _, name in ipairs(PARTS) do
    config[name] = config[name] and not is_plain(config[name]) and { type = config[name] } or config[name]
  end
  return config
end

---Tables are merged key by key. A list replaces, and so does a part of another type, whose options differ.
---@param base any
---@param change any
---@return any
local function merge(base, change)
  if not (is_plain(base) and is_plain(change)) or base[1] ~= nil or change[1] ~= nil
    or change.type ~= nil and change.type ~= base.type then
    return change
  end
  for key, value in pairs(change) do
    base[key] = merge(base[key], value)
  end
  return base
end

---@class tide.experiment.Layer
---@field path string
---@field text string

---@param layer tide.experiment.Layer
---@return table
local function run_layer(layer)
  local chunk, problem = load(layer.text:gsub("^\xEF\xBB\xBF", ""), "@" .. layer.path, "t")
  local config = (chunk or errors.raise("%s", problem))(layer.path:match("^(.*)/") or ".")
  errors.check(is_plain(config) and config[1] == nil, "%s must return a table of settings by name, not %s", layer.path,
    errors.describe(config))
  for key in pairs(config) do
    errors.check(TYPES[key] ~= nil or key == "extends", '%s: unknown key "%s"%s', layer.path, key,
      errors.suggest(tostring(key), TYPES))
  end
  return spell_out_parts(copy(config, 0))
end

---@param layers tide.experiment.Layer[] from the outermost; those that are missing are read and added
---@param path string
---@param place integer
---@return table
local function read_layers(layers, path, place)
  errors.check(place <= MOST_LAYERS, "%s extends itself, or a chain of over %d configs", layers[1] and layers[1].path,
    MOST_LAYERS)
  layers[place] = layers[place] or { path = path, text = disk.read(path) }
  local config = run_layer(layers[place])
  local parent = config.extends
  config.extends = nil
  if parent == nil then
    return merge(spell_out_parts({ loss = "cross_entropy", optimizer = "AdamW" }), config)
  end
  errors.check(type(parent) == "string", "%s: extends must be a path, not %s", path, errors.describe(parent))
  local folder = not parent:find("^/") and path:match("^.*/") or ""
  return merge(read_layers(layers, folder .. parent, place + 1), config)
end

---@param path string
---@param words string[] overrides, in order
---@param layers? tide.experiment.Layer[] to use in place of the files
---@return table<string, any> config with its defaults
---@return tide.experiment.Layer[] layers
function configs.load(path, words, layers)
  layers = layers or {}
  local config = read_layers(layers, path, 1)
  ---One of tide's own parts knows its options, also those that the config leaves out.
  local function is_open(holder)
    local data = config.data or {}
    return type(holder.type) == "string" and holder ~= data or holder == data.image or holder == data.augment
  end
  local function declared(holder)
    return holder == config and TYPES or holder == config.data and readers.unset_keys(holder) or {}
  end
  for _, word in ipairs(words) do
    overrides.apply(config, word, declared, is_open)
    spell_out_parts(config)
  end
  for key, value in pairs(config) do
    if value == false then -- how a config takes away what it inherits
      config[key] = nil
    end
  end
  return check_keys(config), layers
end

---@param value any
---@return any plain what JSON can hold, with anything else named by its type
function configs.describe(value)
  if not is_plain(value) then
    local kind = type(value)
    local is_data = kind == "string" or kind == "boolean" or kind == "number" and math.abs(value) < math.huge
    if is_data then
      return value
    end
    return ("<%s>"):format(kind == "number" and value or kind)
  end
  local plain = {}
  for key, item in pairs(value) do
    plain[math.type(key) == "integer" and key or tostring(key)] = configs.describe(item)
  end
  return plain
end

---@param plain table as `describe` gives it
---@param prefix? string
---@param flat? table<string, string>
---@return table<string, string> flat from each dotted key to its value as text
function configs.flatten(plain, prefix, flat)
  flat = flat or {}
  for key, value in pairs(plain) do
    local path = (prefix or "") .. key
    if type(value) == "table" and value[1] == nil then
      configs.flatten(value, path .. ".", flat)
    else
      value = math.type(value) == "float" and math.tointeger(value) or value
      flat[path] = type(value) == "string" and value or json.encode(value)
    end
  end
  return flat
end

return configs
