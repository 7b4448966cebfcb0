---Measuring a model on a data set.
local batch = require("tide.train.batch")
local defer = require("tide.defer")
local errors = require("tide.errors")
local ranks = require("tide.train.ranks")
local signature = require("tide.signature")
local tide = require("tide")

local MOST_CONFUSED_CLASSES = 100

---Whether these are scores for each class, and the right classes.
---@param outputs any
---@param targets any
---@return boolean
local function is_classification(outputs, targets)
  return tide.is_tensor(outputs) and tide.is_tensor(targets) and targets.dtype == "int64"
    and outputs.ndim > 1 and outputs.ndim == targets.ndim + 1 and outputs:size(2) > 1
end

---The totals stay on their device until the end, so that no batch waits for a GPU.
---@class tide.train.Tally
---@field samples integer
---@field sums table<string, tide.Tensor|number> of each figure over the samples
---@field labels tide.Tensor|integer
---@field hits tide.Tensor|integer
---@field confusion tide.Tensor?

---A label that is no class, as `ignore_index` is, does not count.
---@param tally tide.train.Tally
---@param scores tide.Tensor
---@param targets tide.Tensor
local function count_classes(tally, scores, targets)
  local classes = scores:size(2)
  local is_class = targets:ge(1) & targets:le(classes)
  local chosen = scores:argmax(2)
  tally.labels, tally.hits = tally.labels + is_class:sum(), tally.hits + targets:eq(chosen):sum()
  if classes <= MOST_CONFUSED_CLASSES then
    tally.confusion = tally.confusion or targets:new_zeros({ classes, classes })
    tally.confusion:index_put_({ targets:clamp(1, classes), chosen }, is_class:long(), true)
  end
end

---@param tally tide.train.Tally
---@param name string
---@param mean any
---@param samples integer
local function add_figure(tally, name, mean, samples)
  errors.check(type(mean) == "number" or tide.is_tensor(mean) and mean:numel() == 1,
    "%s must give one number for a batch, not %s", name, errors.describe(mean))
  tally.sums[name] = tally.sums[name] + samples * (type(mean) == "number" and mean or mean:double():reshape({}))
end

---@param tally tide.train.Tally
---@param args table<string, any>
---@param inputs any
---@param targets any
local function add_batch(tally, args, inputs, targets)
  local samples = batch.size(inputs, targets)
  inputs, targets = batch.prepare(args, inputs, targets, false)
  local _ <close> = batch.autocast(args)
  local outputs = args.model(inputs)
  tally.samples = tally.samples + samples
  add_figure(tally, "loss", args.loss(outputs, targets), samples)
  for name, metric in pairs(args.metrics) do
    add_figure(tally, name, metric(outputs, targets), samples)
  end
  if is_classification(outputs, targets) then
    count_classes(tally, outputs, targets)
  end
end

---@param total tide.Tensor|number
---@return number
local function read(total)
  if type(total) == "number" then
    return total
  end
  return total:item() --[[@as number]]
end

---@param tally tide.train.Tally
---@param names string[] in the same order on every rank
---@return table<string, number> figures
---@return integer[][]? confusion
local function conclude(tally, names)
  local samples, labels, hits = ranks.sum_numbers(tally.samples, read(tally.labels), read(tally.hits))
  errors.check(samples > 0, "evaluate: there are no samples")
  local figures = { accuracy = labels > 0 and hits / labels or nil }
  for _, name in ipairs(names) do
    figures[name] = ranks.sum_numbers(read(tally.sums[name])) / samples
  end
  -- Rank 0 has a sample if any has, and so knows the classes.
  local classes = ranks.sum_numbers(ranks.own == 0 and tally.confusion and #tally.confusion or 0)
  if classes > 0 then
    local own = tally.confusion and tally.confusion:to("cpu") or tide.zeros(classes, classes, { dtype = "int64" })
    return figures, ranks.sum(own):tolist()
  end
  return figures
end

local evaluate_args = signature("evaluate", {
  { "model", "any" }, { "loader", "any" }, "*",
  { "loss", "any", default = tide.nn.functional.cross_entropy }, { "metrics", "table", default = {} },
  { "transform", "any", optional = true }, { "device", "string", optional = true },
  { "dtype", "string", optional = true }, { "max_batches", "integer", default = math.maxinteger },
  { "autocast", "string", optional = true }, { "is_interrupted", "function", optional = true },
})

---Each module goes back to its own mode, as some may have been frozen.
---@param model tide.nn.Module
---@return table scope
local function in_eval_mode(model)
  local modes = {}
  for _, module in ipairs(model:modules()) do
    modes[module] = module.training
  end
  model:eval()
  return defer(function()
    for module, mode in pairs(modes) do
      module.training = mode
    end
  end)
end

---Averages the loss and the metrics over all samples, on all ranks. A classifier also gets `accuracy`.
---@param ... any model, loader, and the options in docs/experiments.md
---@return table<string, number>? figures nil if it was interrupted
---@return integer[][]? confusion a row for each right class, and a column for each chosen one
return function(...)
  local args = evaluate_args(...)
  errors.check_method(args.model, "modules", "evaluate: model must be a module")
  errors.check_method(args.loader, "batches", "evaluate: loader must be a DataLoader")
  errors.check_callable(args.loss, "evaluate: loss")
  local tally, names = { samples = 0, labels = 0, hits = 0, sums = { loss = 0 } }, { "loss" }
  for name in pairs(args.metrics) do
    errors.check(type(name) == "string" and name ~= "loss",
      'evaluate: metrics must map names other than "loss" to functions, but has the key %s', errors.describe(name))
    names[#names + 1], tally.sums[name] = name, 0
  end
  table.sort(names)
  args.device = args.device or batch.device_for(args.model)

  local _ <close> = in_eval_mode(args.model)
  local _ <close> = tide.no_grad()
  local batches, is_interrupted = 0, false
  for inputs, targets in args.loader:batches() do
    add_batch(tally, args, inputs, targets)
    batches, is_interrupted = batches + 1, args.is_interrupted and args.is_interrupted()
    if is_interrupted or batches == args.max_batches then
      break
    end
  end
  if ranks.sum_numbers(is_interrupted and 1 or 0) == 0 then
    return conclude(tally, names)
  end
end
