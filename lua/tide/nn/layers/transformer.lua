---The encoder and decoder of "Attention Is All You Need", and their layers.
local core = require("tide.core")
local errors = require("tide.errors")
local layer = require("tide.nn.layer")
local nn = require("tide.nn")
local signature = require("tide.signature")

local native = core.module
local F, ops = layer.functional, core.functions

---@param name string
---@return tide.Param
local function mask(name)
  return { name, "tensor", optional = true }
end

---@param name string
---@return tide.Param
local function flag(name)
  return { name, "boolean", default = false }
end

-- Layers ----------------------------------------------------------------------------------------------------------

local FEEDFORWARD, DROPOUT = { "dim_feedforward", "integer", default = 2048 }, { "dropout", "number", default = 0.1 }
local ACTIVATION = { "activation", "any", default = "relu" }

---The settings that end the list of a layer, and of a whole Transformer.
local DETAILS = {
  { "layer_norm_eps", "number", default = 1e-5 }, flag("batch_first"), flag("norm_first"),
  { "bias", "boolean", default = true }, layer.DEVICE, layer.DTYPE,
}

local LAYER_PARAMS = {
  { "d_model", "integer" }, { "nhead", "integer" }, FEEDFORWARD, DROPOUT, ACTIVATION, table.unpack(DETAILS),
}

local ACTIVATIONS = { relu = F.relu, gelu = F.gelu }

---@param args table<string, any>
---@return tide.nn.Module
local function new_norm(args)
  return nn.LayerNorm(args.d_model, args.layer_norm_eps, true, args.bias, args.device, args.dtype)
end

---@param name string
---@param attentions string[] the names of its attention modules
---@return any class
local function define_layer(name, attentions)
  local class, parse = nn.Module:extend(name), signature(name, LAYER_PARAMS)

  function class:init(...)
    local args = parse(...)
    local activation = ACTIVATIONS[args.activation] or args.activation
    errors.check(type(activation) == "function" or native.is_module(activation),
      '%s: activation must be "relu", "gelu", a function or a module, not %s', name, errors.describe(activation))
    local options = { bias = args.bias, device = args.device, dtype = args.dtype }
    for _, attention in ipairs(attentions) do
      self[attention] = nn.MultiheadAttention(args.d_model, args.nhead, args.dropout, args.bias,
        { batch_first = args.batch_first, device = args.device, dtype = args.dtype })
    end
    self.linear1 = nn.Linear(args.d_model, args.dim_feedforward, options)
    self.dropout = nn.Dropout(args.dropout)
    self.linear2 = nn.Linear(args.dim_feedforward, args.d_model, options)
    for step = 1, #attentions + 1 do
      self["norm" .. step] = new_norm(args)
    end
    for step = 1, #attentions + 1 do
      self["dropout" .. step] = nn.Dropout(args.dropout)
    end
    self.activation, self.norm_first = activation, args.norm_first
  end

  layer.allow_placement(class)

  return class
end

---Adds `branch` of `x` to `x`, with that step's normalisation and dropout.
---@param self tide.nn.Module
---@param step integer
---@param x tide.Tensor
---@param branch fun(x: tide.Tensor): tide.Tensor
---@return tide.Tensor
local function residual(self, step, x, branch)
  local norm, dropout = self["norm" .. step], self["dropout" .. step]
  return self.norm_first and x + dropout(branch(norm(x))) or norm(x + dropout(branch(x)))
end

---@param attention tide.nn.Module
---@param memory tide.Tensor? the keys and values, if they are not the queries
---@param attn_mask tide.Tensor?
---@param padding tide.Tensor?
---@param is_causal boolean
---@return fun(x: tide.Tensor): tide.Tensor
local function attending(attention, memory, attn_mask, padding, is_causal)
  local options = { attn_mask = attn_mask, key_padding_mask = padding, is_causal = is_causal, need_weights = false }
  return function(x) return (attention(x, memory or x, memory or x, options)) end
end

---@param self tide.nn.Module
---@return fun(x: tide.Tensor): tide.Tensor
local function feeding_forward(self)
  return function(x) return self.linear2(self.dropout(self.activation(self.linear1(x)))) end
end

---Self-attention and then a feed-forward network, each with a residual connection and a norm.
local EncoderLayer = define_layer("TransformerEncoderLayer", { "self_attn" })

local encoder_layer_args = signature("TransformerEncoderLayer", {
  { "src", "tensor" }, mask("src_mask"), mask("src_key_padding_mask"), flag("is_causal"),
})

---@param ... any src, src_mask, src_key_padding_mask, is_causal
---@return tide.Tensor
function EncoderLayer:forward(...)
  local args = encoder_layer_args(...)
  local x = residual(self, 1, args.src,
    attending(self.self_attn, nil, args.src_mask, args.src_key_padding_mask, args.is_causal))
  return residual(self, 2, x, feeding_forward(self))
end

---Like an encoder layer, with attention to the encoder's output between its two parts.
local DecoderLayer = define_layer("TransformerDecoderLayer", { "self_attn", "multihead_attn" })

local DECODING = {
  { "tgt", "tensor" }, { "memory", "tensor" }, mask("tgt_mask"), mask("memory_mask"), mask("tgt_key_padding_mask"),
  mask("memory_key_padding_mask"), flag("tgt_is_causal"), flag("memory_is_causal"),
}
local decoder_layer_args = signature("TransformerDecoderLayer", DECODING)

---@param ... any tgt, memory, then masks as in PyTorch
---@return tide.Tensor
function DecoderLayer:forward(...)
  local args = decoder_layer_args(...)
  local x = residual(self, 1, args.tgt,
    attending(self.self_attn, nil, args.tgt_mask, args.tgt_key_padding_mask, args.tgt_is_causal))
  x = residual(self, 2, x,
    attending(self.multihead_attn, args.memory, args.memory_mask, args.memory_key_padding_mask, args.memory_is_causal))
  return residual(self, 3, x, feeding_forward(self))
end

-- Stacks ----------------------------------------------------------------------------------------------------------

---@param name string
---@param layer_param string
---@param ... tide.Param those that are accepted and have no effect
---@return any class
local function define_stack(name, layer_param, ...)
  local class = nn.Module:extend(name)
  local parse = signature(name, {
    { layer_param, "module" }, { "num_layers", "integer" }, { "norm", "module", optional = true }, ...,
  })

  function class:init(...)
    local args = parse(...)
    errors.check(args.num_layers >= 0, "%s: num_layers is %d, but must be at least 0", name, args.num_layers)
    self.layers = nn.ModuleList()
    for _ = 1, args.num_layers do
      self.layers:append(args[layer_param]:clone())
    end
    self.num_layers, self.norm = args.num_layers, args.norm
  end

  return class
end

---@param self tide.nn.Module
---@param x tide.Tensor
---@param ... any what every layer gets after it
---@return tide.Tensor
local function run_stack(self, x, ...)
  for _, step in ipairs(self.layers) do
    x = step(x, ...)
  end
  return self.norm and self.norm(x) or x
end

---A stack of copies of one encoder layer.
local Encoder = define_stack("TransformerEncoder", "encoder_layer", flag("enable_nested_tensor"), flag("mask_check"))

local encoder_args = signature("TransformerEncoder", {
  { "src", "tensor" }, mask("mask"), mask("src_key_padding_mask"), flag("is_causal"),
})

---@param ... any src, mask, src_key_padding_mask, is_causal
---@return tide.Tensor
function Encoder:forward(...)
  local args = encoder_args(...)
  return run_stack(self, args.src, args.mask, args.src_key_padding_mask, args.is_causal)
end

---A stack of copies of one decoder layer.
local Decoder = define_stack("TransformerDecoder", "decoder_layer")

local decoder_args = signature("TransformerDecoder", DECODING)

---@param ... any tgt, memory, then masks as in PyTorch
---@return tide.Tensor
function Decoder:forward(...)
  local args = decoder_args(...)
  return run_stack(self, args.tgt, args.memory, args.tgt_mask, args.memory_mask, args.tgt_key_padding_mask,
    args.memory_key_padding_mask, args.tgt_is_causal, args.memory_is_causal)
end

-- The whole -------------------------------------------------------------------------------------------------------

---An encoder and a decoder.
local Transformer = nn.Module:extend("Transformer")

local transformer_args = signature("Transformer", {
  { "d_model", "integer", default = 512 }, { "nhead", "integer", default = 8 },
  { "num_encoder_layers", "integer", default = 6 }, { "num_decoder_layers", "integer", default = 6 },
  FEEDFORWARD, DROPOUT, ACTIVATION,
  { "custom_encoder", "module", optional = true }, { "custom_decoder", "module", optional = true },
  table.unpack(DETAILS),
})

---@param ... any as in PyTorch
function Transformer:init(...)
  local args, settings = transformer_args(...), {}
  for _, param in ipairs(LAYER_PARAMS) do
    settings[param[1]] = args[param[1]]
  end
  self.encoder = args.custom_encoder or Encoder(EncoderLayer(settings), args.num_encoder_layers, new_norm(args))
  self.decoder = args.custom_decoder or Decoder(DecoderLayer(settings), args.num_decoder_layers, new_norm(args))
  self.d_model, self.nhead, self.batch_first = args.d_model, args.nhead, args.batch_first
  self:_reset_parameters()
end

layer.allow_placement(Transformer)

function Transformer:_reset_parameters()
  for _, parameter in ipairs(self:parameters()) do
    if parameter.ndim > 1 then
      nn.init.xavier_uniform_(parameter)
    end
  end
end

local transform_args = signature("Transformer", {
  { "src", "tensor" }, { "tgt", "tensor" }, mask("src_mask"), mask("tgt_mask"), mask("memory_mask"),
  mask("src_key_padding_mask"), mask("tgt_key_padding_mask"), mask("memory_key_padding_mask"),
  flag("src_is_causal"), flag("tgt_is_causal"), flag("memory_is_causal"),
})

---@param ... any src, tgt, then masks as in PyTorch
---@return tide.Tensor
function Transformer:forward(...)
  local args = transform_args(...)
  local memory = self.encoder(args.src, args.src_mask, args.src_key_padding_mask, args.src_is_causal)
  return self.decoder(args.tgt, memory, args.tgt_mask, args.memory_mask, args.tgt_key_padding_mask,
    args.memory_key_padding_mask, args.tgt_is_causal, args.memory_is_causal)
end

local mask_args = signature("generate_square_subsequent_mask", { { "sz", "integer" }, layer.DEVICE, layer.DTYPE })

---A causal mask: minus infinity above the diagonal, and 0 elsewhere.
---@param ... any sz, device, dtype
---@return tide.Tensor
function Transformer.generate_square_subsequent_mask(...)
  local args = mask_args(...)
  return ops.full({ args.sz, args.sz }, -math.huge, { device = args.device, dtype = args.dtype }):triu(1)
end

return {
  TransformerEncoderLayer = EncoderLayer,
  TransformerDecoderLayer = DecoderLayer,
  TransformerEncoder = Encoder,
  TransformerDecoder = Decoder,
  Transformer = Transformer,
}
