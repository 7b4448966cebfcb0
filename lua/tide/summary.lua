---A table of a model's layers, with the shapes that they give and the parameters that they hold.
local columns = require("tide.columns")
local core = require("tide.core")
local defer = require("tide.defer")
local errors = require("tide.errors")
local random = require("tide.random")

---@class tide.SummaryLayer
---@field name string its dotted path, which is "" for the model
---@field type string
---@field outputs? integer[][] the shape of each tensor that its first call returned
---@field calls integer
---@field parameters integer its own, without those of its children or of a layer before it
---@field is_tied boolean it also holds a parameter that a layer before it does

---`tostring` gives the table.
---@class tide.Summary
---@field layers tide.SummaryLayer[]
---@field parameters integer
---@field trainable integer
---@field bytes integer of the parameters and buffers
local Summary = { __name = "tide.Summary" }

---@param count integer
---@return string
local function with_commas(count)
  return (tostring(count):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

---@param layer tide.SummaryLayer
---@return string[]
local function cells_of(layer)
  local shapes = {}
  for i, shape in ipairs(layer.outputs or {}) do
    shapes[i] = "[" .. table.concat(shape, ", ") .. "]"
  end
  local count = layer.parameters > 0 and with_commas(layer.parameters) or ""
  return {
    layer.name == "" and "(model)" or layer.name,
    layer.type,
    table.concat(shapes, " ") .. (layer.calls > 1 and (" (%d calls)"):format(layer.calls) or ""),
    layer.is_tied and (count ~= "" and count .. " + tied" or "tied") or count,
  }
end

---@return string
function Summary:__tostring()
  local rows = { { "Layer", "Type", "Output", "Parameters" } }
  for i, layer in ipairs(self.layers) do
    rows[i + 1] = cells_of(layer)
  end
  local lines = columns(rows, 3)
  lines[#lines + 1] = ("%s parameters, %s trainable; %.1f MB with the buffers"):format(with_commas(self.parameters),
    with_commas(self.trainable), self.bytes / 1e6)
  return table.concat(lines, "\n")
end

---Adds the shapes of the tensors in `value`, which may be nested in lists or in a packed sequence.
---@param shapes integer[][]
---@param value any
---@param seen table<table, boolean>
---@return integer[][] shapes
local function collect_shapes(shapes, value, seen)
  if core.is_tensor(value) then
    shapes[#shapes + 1] = { table.unpack(value.shape) }
  elseif type(value) == "table" and not seen[value] then
    seen[value] = true
    collect_shapes(shapes, rawget(value, "data"), seen)
    for i = 1, rawlen(value) do
      collect_shapes(shapes, rawget(value, i), seen)
    end
  end
  return shapes
end

---Counts a module's own parameters, and hooks it to note its outputs.
---@param summary tide.Summary
---@param name string
---@param module tide.nn.Module
---@param counted table<tide.Tensor, boolean>
local function add_layer(summary, name, module, counted)
  local layer = { name = name, type = module:_get_name(), calls = 0, parameters = 0, is_tied = false }
  for _, parameter in ipairs(module:parameters({ recurse = false })) do
    local count = counted[parameter] and 0 or parameter:numel()
    layer.is_tied, counted[parameter] = layer.is_tied or counted[parameter] == true, true
    layer.parameters, summary.parameters = layer.parameters + count, summary.parameters + count
    summary.trainable = summary.trainable + (parameter.requires_grad and count or 0)
    summary.bytes = summary.bytes + count * parameter:element_size()
  end
  module:register_forward_hook(function(_, _, ...)
    layer.calls, layer.outputs = layer.calls + 1, layer.outputs or collect_shapes({}, { ... }, {})
  end)
  summary.layers[#summary.layers + 1] = layer
end

---@param copy tide.nn.Module
---@param inputs table
local function run_unnoticed(copy, inputs)
  local state = random.get_rng_state()
  local _ <close> = defer(function() random.set_rng_state(state) end)
  local _ <close> = core.open_mode("no_grad", true)
  for i = 1, inputs.n do
    inputs[i] = core.is_tensor(inputs[i]) and inputs[i]:clone() or inputs[i]
  end
  copy:eval()(table.unpack(inputs, 1, inputs.n))
end

---Calls a copy of the model in evaluation mode, so the model, the inputs and the random numbers stay as they are.
---@param model tide.nn.Module
---@param ... any the model's inputs. With none, it is not called and there are no shapes
---@return tide.Summary
return function(model, ...)
  errors.check(core.module.is_module(model), "summary: model must be a module, not %s", errors.describe(model))
  local summary = setmetatable({ layers = {}, parameters = 0, trainable = 0, bytes = 0 }, Summary)
  local copy, counted = model:clone(), {}
  for name, module in copy:named_modules() do
    add_layer(summary, name, module, counted)
  end
  for _, buffer in ipairs(copy:buffers()) do
    summary.bytes = summary.bytes + buffer:numel() * buffer:element_size()
  end
  if select("#", ...) > 0 then
    run_unnoticed(copy, table.pack(...))
  end
  return summary
end
