---`tide records pack`. Each kind of source gives a count, a function that passes that many records to `put`, and
---perhaps notes on the whole data set, which go in its first record.
local errors = require("tide.errors")
local lfs = require("lfs")
local open_idx = require("tide.data.idx")
local recipe = require("tide.image.recipe")
local shared = require("tide.cli.records.shared")
local tide = require("tide")

local RECORDS_PER_PART, MOST_PARTS = 5000, 256

---@alias tide.cli.Fill fun(put: fun(record: table?)) nil stands for a record that is left out

---@param items any[]
---@return string[]? texts nil if there are no items
local function as_texts(items)
  local texts = {}
  for i, item in ipairs(items) do
    texts[i] = tostring(item)
  end
  return texts[1] and texts
end

---The classes to store, and the label among them of each of the folder's own.
---@param args table<string, any>
---@param folder tide.data.ImageFolder
---@return string[] classes
---@return integer[] labels
local function number_classes(args, folder)
  local classes, known, labels = args.like and tide.data.RecordDataset(args.like).classes or folder.classes, {}, {}
  errors.check(not args.like or classes ~= folder.classes, "%s does not list its classes", args.like)
  for label, name in ipairs(classes) do
    known[name] = label
  end
  for i, name in ipairs(folder.classes) do
    labels[i] = known[name]
    errors.check(labels[i], '%s has the class "%s", which %s lacks%s', args.source, name, args.like,
      errors.suggest(name, known))
  end
  return classes, labels
end

---The files go in as they are, once they are known to decode, and in a random order: a reader's shuffle buffer is too
---small to mix classes that are stored one after another.
---@param args table<string, any>
---@return integer
---@return tide.cli.Fill
---@return table<string, any> notes
local function from_images(args)
  local source, parent = lfs.attributes(args.source), lfs.attributes(args.dir:gsub("[^/]*/*$", "", 1) .. ".")
  errors.check(not (parent and parent.dev == source.dev and parent.ino == source.ino),
    "%s would become one of the classes in %s\n  hint: choose a folder outside it", args.dir, args.source)
  local folder = tide.data.ImageFolder(args.source, { on_error = args.skip_damaged and "skip" or "raise" })
  local order = tide.randperm(#folder, { generator = tide.Generator():manual_seed(args.seed or 1) }):tolist()
  local classes, renumbered = number_classes(args, folder)
  local labels, root_length = folder.targets:tolist(), #args.source:gsub("/+$", "")
  local function locate(index)
    return folder:path(order[index]), 0, -1
  end
  return #folder, function(put)
    local fields = { { "file" }, { "file", nil, recipe("Pack", { dtype = "uint8" }) } }
    shared.each_sample(fields, #folder, locate, function(index, sample, problem)
      errors.check(sample or args.skip_damaged, "%s\n  hint: --skip-damaged leaves such files out", problem)
      if not sample then
        io.stderr:write("skipped ", problem, "\n")
      end
      local label = renumbered[labels[order[index]]]
      put(sample and {
        image = sample[1]:tobytes(), ["image/path"] = locate(index):sub(root_length + 2),
        label = label, ["label/name"] = classes[label],
      })
    end)
  end, { ["label/classes"] = classes }
end

---@param args table<string, any>
---@return integer
---@return tide.cli.Fill
local function from_idx(args)
  local images, labels = open_idx(args.source), args.labels and open_idx(args.labels)
  if labels then
    errors.check(#labels.shape == 0, "%s holds no labels: its rows have the shape [%s]", labels.path,
      table.concat(labels.shape, ", "))
    errors.check(labels.length == images.length, "%s has %d rows, but %s has %d", images.path, images.length,
      labels.path, labels.length)
  end
  local shape = tide.tensor(images.shape, { dtype = "int64" })
  return images.length, function(put)
    local _ <close> = images
    local _ <close> = labels
    for _ = 1, images.length do
      put({
        image = images.is_bytes and images:next_bytes() or images:next_numbers(), ["image/shape"] = shape,
        label = labels and (labels.is_bytes and labels:next_bytes():byte() or labels:next_numbers()) + 1,
      })
    end
    images:check_end()
    if labels then
      labels:check_end()
    end
  end
end

---@param word string?
---@return string|integer?
local function column_from(word)
  return word and word:find("^%d+$") and math.tointeger(tonumber(word)) or word
end

---@param words string[]
---@return (string|integer)[]
local function columns_from(words)
  local columns = {}
  for i, word in ipairs(words) do
    columns[i] = column_from(word)
  end
  return columns
end

---@param args table<string, any>
---@return integer
---@return tide.cli.Fill
---@return table<string, any> notes
local function from_csv(args)
  local like = args.like and tide.data.RecordDataset(args.like) or {}
  errors.check(not args.like or like.columns or like.classes, "%s lists no classes or columns", args.like)
  local rows = tide.data.CSVDataset(args.source, {
    classes = args.label and like.classes, features = like.columns,
    label = column_from(args.label), target = args.target[1] and columns_from(args.target),
    ignore = columns_from(args.ignore), missing = args.missing, header = args.header and args.header == "true",
    skip_footer = args.skip_footer, delimiter = args.delimiter, decimal = args.decimal, encoding = args.encoding,
  })
  local are_named = true
  for _, column in ipairs(rows.columns) do
    are_named = are_named and type(column) == "string"
  end
  local notes = {
    ["label/classes"] = as_texts(rows.classes or {}),
    ["features/columns"] = like.columns or are_named and rows.columns or nil,
    ["features/shape"] = { #rows.columns }, -- or a lone column would be read as a scalar
  }
  return #rows, function(put)
    for _, row in ipairs(rows) do
      local label = rows.classes and row[2]:item()
      put({
        features = row[1], label = label, ["label/name"] = label and tostring(rows.classes[label]),
        target = args.target[1] and row[#row],
      })
    end
  end, notes
end

local SOURCES = {
  images = { open = from_images, title = "an image folder", options = "seed skip_damaged" },
  idx = { open = from_idx, title = "an IDX file", options = "labels" },
  csv = {
    open = from_csv, title = "a table",
    options = "label target ignore missing header skip_footer delimiter decimal encoding",
  },
}

---@param args table<string, any>
---@return {open: fun(args: table): integer, tide.cli.Fill, table<string, any>?}
local function kind_of_source(args)
  local mode = lfs.attributes(args.source, "mode")
  errors.check(mode, "there is no file or folder %s", args.source)
  local extension = args.source:lower():match("%.(%a+)$")
  local is_table = extension == "csv" or extension == "tsv" or extension == "txt"
  local chosen = mode == "directory" and SOURCES.images or is_table and SOURCES.csv or SOURCES.idx
  for _, kind in pairs(SOURCES) do
    for name in kind.options:gmatch("%S+") do
      local is_given = args[name] ~= nil and (type(args[name]) ~= "table" or args[name][1] ~= nil)
      errors.check(kind == chosen or not is_given, "--%s is for %s, but %s is taken as %s", (name:gsub("_", "-")),
        kind.title, args.source, chosen.title)
    end
  end
  errors.check(not args.like or chosen ~= SOURCES.idx, "--like is not for an IDX file, whose labels are numbers")
  return chosen
end

---@param args table<string, any>
local function refuse_existing(args)
  if lfs.attributes(args.dir, "mode") ~= "directory" then
    return
  end
  for name in lfs.dir(args.dir) do
    local number = name:match("^part%-(%d+)$")
    errors.check(not (number and number:find("^0.")), "%s holds parts with padded numbers, such as %s\n"
      .. "  hint: choose another folder", args.dir, name)
    errors.check(not number or args.force, "%s holds a data set already\n  hint: --force replaces it", args.dir)
  end
end

---@param args table<string, any>
return function(args)
  refuse_existing(args)
  local count, fill, notes = kind_of_source(args).open(args)
  local parts, written = args.parts or math.min(math.max(count - 1, 0) // RECORDS_PER_PART + 1, MOST_PARTS), 0
  do
    local writer <close> = tide.data.RecordWriter(args.dir, { parts = parts })
    local bar <close> = tide.progress(count, "packing", { unit = "records" })
    fill(function(record)
      if record then
        for name, note in pairs(written == 0 and notes or {}) do
          record[name] = note
        end
        writer:write(record)
        written = written + 1
      end
      bar:advance()
    end)
    errors.check(written > 0, "%s has nothing to pack", args.source)
  end
  print(("%s: %s in %s%s"):format(args.dir, shared.counted(written, "record"), shared.counted(parts, "part"),
    written < count and (", %d skipped"):format(count - written) or ""))
end
