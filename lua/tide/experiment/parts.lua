---From a config to a model, a loss, loaders and a trainer.
local Trainer = require("tide.train.trainer")
local core = require("tide.core")
local errors = require("tide.errors")
local is_callable = require("tide.is_callable")
local options = require("tide.train.options")
local ranks = require("tide.train.ranks")
local readers = require("tide.experiment.readers")
local tide = require("tide")

local parts = {}

---@param part table<string, any>
---@return table<string, any> options all but the type
local function options_of(part)
  local own = {}
  for key, value in pairs(part) do
    own[key] = value
  end
  own.type = nil
  return own
end

---What a part's type stands for.
---@param config table<string, any>
---@param key string
---@param library table<string, any>
---@param library_name string
---@return any maker
---@return table<string, any> options
local function find(config, key, library, library_name)
  local given = config[key].type
  errors.check(type(given) == "string" or is_callable(given),
    "%s.type must be a function or a name in %s, not %s", key, library_name, errors.describe(given))
  if type(given) == "string" then
    errors.check(library[given], 'unknown %s "%s": it is not in %s%s', key, given, library_name,
      errors.suggest(given, library))
  end
  return type(given) == "string" and library[given] or given, options_of(config[key])
end

local WEIGHT_DTYPES = { float64 = "float64", float32 = "float32", bfloat16 = "float32", float16 = "float32" }

---@param config table<string, any>
---@return string dtype of the weights and the inputs
local function dtype_of(config)
  local dtype = WEIGHT_DTYPES[config.precision]
  errors.check(dtype, 'precision must be "float32", "float64", "bfloat16" or "float16", not "%s"', config.precision)
  return dtype
end

---@param config table<string, any>
---@param model tide.nn.Module
---@return tide.optim.Optimizer
local function make_optimizer(config, model)
  local make, own = find(config, "optimizer", tide.optim, "tide.optim")
  return make(type(config.optimizer.type) == "function" and model or model:parameters(), own)
end

---Refuses what can be refused without reading any data.
---@param config table<string, any>
function parts.check(config)
  dtype_of(config)
  local has_device, problem = pcall(tide.empty, 0, { device = config.device })
  errors.check(has_device, "cannot use device %s: %s", config.device, (tostring(problem):gsub("^empty: ", "")))
  if type(config.optimizer.type) == "string" then
    make_optimizer(config, tide.nn.Linear(1, 1))
  end
end

---@param config table<string, any>
---@param facts tide.experiment.Facts
---@return tide.nn.Module
function parts.model(config, facts)
  local make, own = find(config, "model", tide.models, "tide.models")
  local model
  if type(config.model.type) == "string" then
    own.num_classes = own.num_classes or facts.classes and #facts.classes
    model = make(own)
  else
    errors.check(not core.module.is_module(make),
      "model must be a function that makes the module, so that the seed decides its weights")
    model = make(own, facts)
  end
  errors.check(core.module.is_module(model), "the model function must return a module, not %s",
    errors.describe(model))
  return model:to({ device = config.device, dtype = dtype_of(config) })
end

---@param config table<string, any>
---@return table<string, any> options for `tide.train.evaluate`
function parts.measures(config)
  local loss, own = find(config, "loss", tide.nn.functional, "tide.nn.functional")
  return {
    loss = next(own) == nil and loss or function(outputs, targets) return loss(outputs, targets, own) end,
    metrics = config.metrics, transform = config.transform, device = config.device, dtype = dtype_of(config),
    autocast = config.precision ~= dtype_of(config) and config.precision or nil,
  }
end

---The ranks share each batch, so that a config means the same however many there are.
---@param config table<string, any>
---@param dataset tide.data.Dataset
---@param is_training boolean
---@return tide.data.DataLoader
function parts.loader(config, dataset, is_training)
  errors.check(config.batch_size % ranks.count == 0, "batch_size is %d, which %d ranks cannot share equally",
    config.batch_size, ranks.count)
  return tide.data.DataLoader(dataset, {
    batch_size = config.batch_size // ranks.count, shuffle = is_training, drop_last = is_training and config.drop_last,
    seed = config.seed, rank = ranks.own, world_size = ranks.count,
  })
end

---Through a loader, which passes over damaged samples if the data set allows it.
---@param dataset tide.data.Dataset
---@return integer[]?
local function input_shape_of(dataset)
  local next_batch, _, _, pass = tide.data.DataLoader(dataset, { seed = 1, num_workers = 0 }):batches()
  local _ <close> = pass
  local inputs = next_batch()
  return tide.is_tensor(inputs) and { table.unpack(inputs.shape, 2) } or nil
end

---The option by which a schedule spans the whole run.
local LENGTHS = { OneCycleLR = "total_steps", CosineAnnealingLR = "T_max", PolynomialLR = "total_iters" }

---@param config table<string, any>
---@param args table<string, any> for the trainer, which gain the scheduler
local function add_schedule(config, args)
  local make, own = find(config, "schedule", tide.optim.lr_scheduler, "tide.optim.lr_scheduler")
  local name = config.schedule.type
  args.schedule_every = own.every or (LENGTHS[name] or type(name) == "function") and "step" or "epoch"
  own.every = nil
  local length = config.epochs
    * (args.schedule_every == "step" and Trainer.count_steps(args.loader, config.accumulate) or 1)
  if LENGTHS[name] then
    own[LENGTHS[name]] = own[LENGTHS[name]] or math.max(length, 1)
  end
  if name == "OneCycleLR" and not own.max_lr then
    own.max_lr = {}
    for i, group in ipairs(args.optimizer.param_groups) do
      own.max_lr[i] = group.lr
    end
  elseif name == "ReduceLROnPlateau" then
    own.mode = own.mode or config.mode or options.mode_of(config.monitor or "")
  end
  args.scheduler = make(args.optimizer, own, type(name) == "function" and length or nil)
end

---@param config table<string, any>
---@param is_interrupted fun(): any
---@return tide.train.Trainer
---@return tide.experiment.Facts
function parts.trainer(config, is_interrupted)
  parts.check(config)
  tide.manual_seed(config.seed)
  math.randomseed(config.seed)
  local args, data, facts = options.pass_on(config, parts.measures(config)), config.data, {}
  local training_set = readers.open(data, data.train, true, facts)
  args.loader = parts.loader(config, training_set, true)
  facts.input_shape = input_shape_of(training_set)
  if data.validation then
    args.validation = parts.loader(config, readers.open(data, data.validation, false, facts), false)
  end
  args.model = parts.model(config, facts)
  args.optimizer, args.is_interrupted = make_optimizer(config, args.model), is_interrupted
  if config.schedule then
    add_schedule(config, args)
  end
  return Trainer(args), facts
end

return parts
