---Modules, and the functions behind them.
local lazy = require("tide.lazy")

---@class tide.nn
---@field [string] any
local nn = {
  Module = require("tide.nn.module"),
  Parameter = require("tide.nn.parameter"),
  functional = require("tide.core").functional,
  init = require("tide.nn.initializers"),
  utils = require("tide.nn.utils"),
}

---@param ... any as in PyTorch
---@return tide.Tensor output
---@return tide.Tensor? weights
function nn.functional.multi_head_attention_forward(...)
  return require("tide.nn.attention").multi_head_attention_forward(...)
end

local GROUPS = {
  "containers",
  "layers.batch_norm",
  "layers.embedding",
  "layers.losses",
  "layers.pooling",
  "layers.recurrent",
  "layers.sample_norm",
  "layers.spatial",
  "layers.stateless",
  "layers.weighted",
}

for _, group in ipairs(GROUPS) do
  for name, class in pairs(require("tide.nn." .. group)) do
    nn[name] = class
  end
end

---What is loaded on first use: for each name, the function that gets it.
---@type table<string, function>
local DEFERRED = {}

for _, name in ipairs({ "OFRecordReader", "OFRecordBytesDecoder", "OFRecordRawDecoder" }) do
  DEFERRED[name] = function() return require("tide.data.modules")[name] end
end

DEFERRED.MultiheadAttention = function() return require("tide.nn.layers.attention") end

for _, part in ipairs({ "", "Encoder", "EncoderLayer", "Decoder", "DecoderLayer" }) do
  DEFERRED["Transformer" .. part] = function(name) return require("tide.nn.layers.transformer")[name] end
end

for _, name in ipairs({
  "OFRecordImageDecoder", "OFRecordImageDecoderRandomCrop", "CoinFlip", "CropMirrorNormalize", "image",
}) do
  DEFERRED[name] = function() return require("tide.image.modules")[name] end
end

return lazy(nn, DEFERRED)
