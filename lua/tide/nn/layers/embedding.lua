---A table of vectors, looked up by id.
local Parameter = require("tide.nn.parameter")
local autograd = require("tide.autograd")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")
local signature = require("tide.signature")

local F, empty = layer.functional, require("tide.core").functions.empty

local ROW = {
  text = "in 1..num_embeddings, or count from -1 at the end",
  test = function(row, args) return row ~= 0 and row >= -args.num_embeddings and row <= args.num_embeddings end,
}

---@type tide.nn.Setting[]
local LOOKUP = {
  { "padding_idx", "integer", optional = true, show = "changed", rule = ROW },
  { "max_norm", "number", optional = true, show = "changed" },
  { "norm_type", "number", default = 2, show = "changed" },
  { "scale_grad_by_freq", "boolean", default = false, show = "changed" },
  { "sparse", "boolean", default = false, show = "changed" },
}

local Embedding = layer.define("Embedding", {
  { "num_embeddings", "integer", rule = layer.at_least(0), show = "bare" },
  { "embedding_dim", "integer", rule = layer.at_least(0), show = "bare" },
  LOOKUP[1], LOOKUP[2], LOOKUP[3], LOOKUP[4], LOOKUP[5],
  { "_weight", "tensor", optional = true, show = "never", is_field = false },
  { "_freeze", "boolean", default = false, show = "never", is_field = false },
  layer.DEVICE, layer.DTYPE,

  setup = function(self, args)
    local rows, columns, given = args.num_embeddings, args.embedding_dim, args._weight
    if args.padding_idx and args.padding_idx < 0 then
      self.padding_idx = args.padding_idx + rows + 1
    end
    errors.check(not given or given.ndim == 2 and given:size(1) == rows and given:size(2) == columns,
      "Embedding: _weight is %s, but must have the shape [%d, %d]", errors.describe(given), rows, columns)
    local weight = given or empty(rows, columns, { dtype = args.dtype, device = args.device })
    self.weight = Parameter(weight, not args._freeze)
    if not given then
      self:reset_parameters()
    end
  end,

  reset_parameters = function(self)
    local _ <close> = autograd.no_grad()
    init.normal_(self.weight)
    if self.padding_idx then
      self.weight[self.padding_idx] = 0
    end
  end,

  forward = function(self, ids)
    return F.embedding(ids, self.weight, self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq,
      self.sparse)
  end,
})

local pretrained_args = signature("Embedding.from_pretrained", {
  { "embeddings", "tensor" }, { "freeze", "boolean", default = true }, table.unpack(LOOKUP),
})

---An Embedding that shares the memory of `embeddings`, and does not train unless `freeze` is false.
---@param ... any embeddings, freeze, and the constructor's settings from padding_idx on
---@return tide.nn.Module
function Embedding.from_pretrained(...)
  local args = pretrained_args(...)
  local weight = args.embeddings
  errors.check(weight.ndim == 2, "Embedding.from_pretrained: embeddings must have 2 dims, not %s",
    errors.describe(weight))
  args._weight, args._freeze, args.embeddings, args.freeze = weight, args.freeze, nil, nil
  return Embedding(weight:size(1), weight:size(2), args)
end

return { Embedding = Embedding }
