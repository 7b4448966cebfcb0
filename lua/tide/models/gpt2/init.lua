---Making a GPT-2 of any size, new or from saved weights.
local lfs = require("lfs")
local GPT2 = require("tide.models.gpt2.network")
local core = require("tide.core")
local errors = require("tide.errors")
local files = require("tide.files")
local hub = require("tide.models.hub")
local signature = require("tide.signature")

local SIZES = { "vocab_size", "n_positions", "n_embd", "n_layer", "n_head", "n_inner" }
local SMALLEST = { vocab_size = 50257, n_positions = 1024, n_embd = 768, n_layer = 12, layer_norm_epsilon = 1e-5 }
local PUBLISHED_HEADS = { [768] = 12, [1024] = 16, [1280] = 20, [1600] = 25 }

---Settings of a config.json that the network has only one value for.
local FIXED = {
  model_type = "gpt2",
  activation_function = "gelu_new",
  scale_attn_weights = true,
  scale_attn_by_inverse_layer_idx = false,
  tie_word_embeddings = true,
}

local params = {
  "*", { "weights", "string", optional = true }, { "dropout", "number", default = 0 },
  { "layer_norm_epsilon", "number", optional = true },
}
for _, size in ipairs(SIZES) do
  params[#params + 1] = { size, "integer", optional = true }
end
local parse = signature("gpt2", params)

---Files may also hold the causal masks and a second name for `wte`, and put the rest under "transformer".
---@param source string
---@return table<string, tide.Tensor>
local function read_weights(source)
  local saved, state = files.load(hub.resolve(source, "model.safetensors")), {}
  for key, value in pairs(type(saved) == "table" and saved or {}) do
    local name = tostring(key):gsub("^transformer%.", "")
    if not (name:find("%.attn%.bias$") or name:find("%.attn%.masked_bias$") or name == "lm_head.weight") then
      state[name] = value
    end
  end
  return state
end

---@param state table<string, tide.Tensor>
---@param source string
---@return table<string, any> # the settings that the shapes reveal
local function sizes_of(state, source)
  local function shape_of(name)
    errors.check(core.is_tensor(state[name]) and state[name].ndim == 2,
      "gpt2: %s does not hold the state dict of a GPT-2\n  it has no matrix %s", source, name)
    return table.unpack(state[name].shape)
  end
  local sizes = { n_layer = 0, n_positions = shape_of("wpe.weight"), n_inner = shape_of("h.0.mlp.c_proj.weight") }
  sizes.vocab_size, sizes.n_embd = shape_of("wte.weight")
  while state[("h.%d.ln_1.weight"):format(sizes.n_layer)] do
    sizes.n_layer = sizes.n_layer + 1
  end
  return sizes
end

---@param source string
---@return table<string, any> # empty if `source` is a lone file of weights
local function read_config(source)
  if lfs.attributes(source, "mode") == "file" then
    return {}
  end
  local config, path = hub.read_json(source, "config.json")
  for name, value in pairs(FIXED) do
    errors.check(config[name] == nil or config[name] == value, "gpt2: %s has %s = %s, but only %s is supported", path,
      name, config[name], value)
  end
  return config
end

---@param ... table<string, any> settings, of which the earlier win
---@return tide.models.GPT2Config
local function settle(...)
  local config = {} ---@type table<string, any>
  for _, name in ipairs({ "dropout", "layer_norm_epsilon", table.unpack(SIZES) }) do
    for _, settings in ipairs({ ... }) do
      config[name] = config[name] or settings[name]
    end
  end
  config.n_inner = config.n_inner or (4 * config.n_embd)
  config.n_head = config.n_head or PUBLISHED_HEADS[config.n_embd]
  errors.check(config.n_head, "gpt2: n_head is missing\n  no published model has the width %d", config.n_embd)
  for _, name in ipairs(SIZES) do
    errors.check(math.type(config[name]) == "integer" and config[name] >= 1,
      "gpt2: %s is %s, but must be a positive integer", name, errors.describe(config[name]))
  end
  errors.check(config.n_embd % config.n_head == 0, "gpt2: cannot split n_embd %d into %d equal heads", config.n_embd,
    config.n_head)
  return config
end

---A GPT-2 with the `weights` of a file, a folder or a name on the hub, or else with random ones.
---@param ... any by name: weights, dropout, layer_norm_epsilon, vocab_size, n_positions, n_embd, n_layer, n_head, n_inner
---@return tide.models.GPT2
local function gpt2(...)
  local args = parse(...)
  if not args.weights then
    local model = GPT2(settle(args, SMALLEST))
    model:reset_parameters()
    return model
  end
  local config, state = read_config(args.weights), read_weights(args.weights)
  local model = GPT2(settle(args, sizes_of(state, args.weights), config, SMALLEST))
  model:load_state_dict(state, { assign = true })
  return model:float()
end

return gpt2
