---A config's `data`: from a source, such as a path, to a data set.
local dataset = require("tide.data.dataset")
local declarations = require("tide.declarations")
local defer = require("tide.defer")
local errors = require("tide.errors")
local open_idx = require("tide.data.idx")
local recipe = require("tide.image.recipe")
local threaded_feed = require("tide.data.threads")
local tide = require("tide")

local readers = {}

---What a run keeps of its training data, so that its model can be made and fed without it.
---@class tide.experiment.Facts
---@field classes (string|number)[]?
---@field input_shape integer[]? of the first sample
---@field columns (string|integer)[]? of a table

---@param base table<string, any>
---@param ... table<string, any>? later ones win
---@return table<string, any> base
local function extend(base, ...)
  for i = 1, select("#", ...) do
    for key, value in pairs(select(i, ...) or {}) do
      base[key] = value
    end
  end
  return base
end

---@param data table<string, any>
---@return table<string, any> options all but those that mean the same for every reader
local function own_options(data)
  local options = extend({}, data)
  options.type, options.train, options.validation, options.classes = nil, nil, nil, nil
  options.image, options.augment = nil, nil
  return options
end

---@param data table<string, any>
---@param is_training boolean
---@return table<string, any> options for a data set that decodes images
local function with_images(data, is_training)
  local image = extend({}, data.image, is_training and data.augment or nil)
  image.crop_fraction = image.crop ~= "random" and image.crop_fraction or nil
  return extend(own_options(data), { image = image })
end

---@param path string
---@return tide.Tensor
local function read_idx(path)
  local idx <close> = open_idx(path)
  errors.check(idx.is_bytes, "%s holds other numbers than bytes\n  hint: tide records pack reads those", path)
  local rows = {}
  for i = 1, idx.length do
    rows[i] = idx:next_bytes()
  end
  idx:check_end()
  return tide.frombuffer(table.concat(rows), { dtype = "uint8" }):view(idx.length, table.unpack(idx.shape))
end

---@type table<string, fun(path: string, data: table, is_training: boolean, facts: tide.experiment.Facts): any>
local READERS = {}

---Classes go by their names, so a folder may lack some.
function READERS.ImageFolder(path, data, is_training, facts)
  local options, labels = with_images(data, is_training), {}
  local relabel = options.target_transform or function(label) return label end
  options.target_transform = function(label) return relabel(labels[label]) end
  local folder = tide.data.ImageFolder(path, options)
  facts.classes = facts.classes or folder.classes
  local known = {}
  for label, name in ipairs(facts.classes) do
    known[name] = label
  end
  for label, name in ipairs(folder.classes) do
    errors.check(known[name], '%s has the class "%s", which the model does not know%s', path, name,
      errors.suggest(name, known))
    labels[label] = known[name]
  end
  return folder
end

---Labels and columns are as they were packed, so those must agree with the model's.
function READERS.RecordDataset(path, data, is_training, facts)
  local records = tide.data.RecordDataset(path, with_images(data, is_training))
  for _, list in ipairs({ "classes", "columns" }) do
    facts[list] = facts[list] or records[list]
    for i, name in ipairs(records[list] or {}) do
      errors.check(name == tostring(facts[list][i]), '%s has "%s" as number %d of its %s, where the model has %s\n'
        .. "  hint: pack it with --like and the training data", path, name, i, list,
        facts[list][i] and ('"%s"'):format(facts[list][i]) or "none")
    end
  end
  return records
end

function READERS.CSVDataset(path, data, _, facts)
  local options = extend(own_options(data), { classes = data.label and facts.classes, features = facts.columns })
  options.ignore = not facts.columns and options.ignore or nil
  local rows = tide.data.CSVDataset(path, options)
  facts.classes, facts.columns = rows.classes or facts.classes, rows.columns
  return rows
end

function READERS.IDX(path, data)
  local stray = next(own_options(data))
  errors.check(not stray, 'unknown key "data.%s"%s', stray, errors.suggest(tostring(stray), {
    train = true, validation = true, classes = true, image = true,
  }))
  local images = read_idx(path)
  local labels_path, count = path:gsub("images([-.]idx)3([^/]*)$", "labels%11%2")
  errors.check(count == 1, "%s must have images-idx3 in its name, where its labels' file has labels-idx1", path)
  return tide.data.TensorDataset(images:unsqueeze(2), read_idx(labels_path):long() + 1)
end

---@param data table<string, any> of the config
---@param source any
---@param is_training boolean
---@param facts tide.experiment.Facts which gains what the source tells
---@return tide.data.Dataset
function readers.open(data, source, is_training, facts)
  facts.classes = facts.classes or data.classes
  if type(data.type) == "function" then
    local samples = data.type(source, data, is_training)
    errors.check(type(samples) == "table" or type(samples) == "userdata",
      "the data function must return a data set, not %s", errors.describe(samples))
    facts.classes = facts.classes or type(samples) == "table" and rawget(samples, "classes") or nil
    return samples
  end
  errors.check(READERS[data.type], "data.type must be a function, ImageFolder, RecordDataset, CSVDataset or IDX, "
    .. "not %s%s", errors.describe(data.type), errors.suggest(tostring(data.type), READERS))
  errors.check(type(source) == "string", "data.%s must be a path, not %s", is_training and "train" or "validation",
    errors.describe(source))
  return READERS[data.type](source, data, is_training, facts)
end

---The keys that `data` could have but does not, each with its type if it has just one.
---@param data table<string, any>
---@return table<string, string|false>
function readers.unset_keys(data)
  local keys = { train = false, validation = false, classes = "table" }
  local owner = READERS[data.type] and tide.data[data.type] and data.type -- which loads its declaration
  for _, declared in pairs(declarations) do
    for place, param in ipairs(declared.owner == owner and declared.params or {}) do
      if place > 1 and param ~= "*" then
        keys[param[1]] = param[2] == "string" and "string"
      end
    end
  end
  for key in pairs(data) do
    keys[key] = nil
  end
  return keys
end

---Reads a picture just as an `ImageFolder` would.
---@param data table<string, any>
---@param path string
---@return tide.Tensor
local function read_image(data, path)
  local field = { "image", nil, recipe("data.image", data.image), finish = data.transform }
  local function locate()
    return path, 0, dataset.WHOLE_FILE
  end
  local feed = threaded_feed({ name = "image", fields = { field }, locate = locate }, 0, false)
  local _ <close> = defer(feed.close)
  feed.request({ 1 }, 0, 0)
  return dataset.samples_of(feed.take())[1][1]
end

local TENSOR_FILES = { npy = true, pt = true, pth = true, safetensors = true }
local TABLE_FILES = { csv = true, tsv = true, txt = true }

---The inputs in a file that has no labels: an image, a table's rows, or a saved tensor.
---@param data table<string, any>
---@param path string
---@param facts tide.experiment.Facts
---@return tide.Tensor inputs with a row for each
---@return boolean is_single whether the file is one input
function readers.inputs(data, path, facts)
  local ending = path:lower():match("%.(%w+)$")
  if TABLE_FILES[ending] then
    local options = data.type == "CSVDataset" and own_options(data) or {}
    options.label, options.target, options.ignore, options.features = nil, nil, nil, facts.columns
    return tide.data.CSVDataset(path, options).tensors[1], false
  elseif TENSOR_FILES[ending] then
    local inputs = tide.load(path)
    errors.check(tide.is_tensor(inputs), "%s must hold one tensor, not %s", path, errors.describe(inputs))
    local is_single = inputs.ndim == #(facts.input_shape or {})
    return is_single and inputs:unsqueeze(1) or inputs, is_single
  end
  errors.check(data.image or data.type == "ImageFolder" or data.type == "RecordDataset",
    "cannot read %s: it is no table or tensor file, and the config has no data.image to say how images are read", path)
  return read_image(data, path):unsqueeze(1), true
end

return readers
