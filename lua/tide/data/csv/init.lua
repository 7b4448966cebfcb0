---A table of numbers from a CSV file, held in tensors.
local TensorDataset = require("tide.data.tensors")
local core = require("tide.core")
local errors = require("tide.errors")
local find_layout = require("tide.data.csv.layout")
local nested = require("tide.nested")
local numbers = require("tide.data.csv.numbers")
local open_sheet = require("tide.data.csv.sheet")
local signature = require("tide.signature")
local tensor = require("tide.tensor")

local TOTALS = { total = true, totals = true, ["grand total"] = true, sum = true, average = true, mean = true }
---Numbers wait in a Lua table, at 16 bytes each, only until there are this many.
local BLOCK = 1 << 16

---@class tide.csv.Reading
---@field sheet tide.csv.Sheet
---@field layout tide.csv.Layout
---@field args table<string, any>
---@field decimal string? found when a cell first needs it

---@param layout tide.csv.Layout
---@param column integer
---@return string
local function name_of(layout, column)
  return layout.names[column] ~= "" and '"' .. layout.names[column] .. '"' or tostring(column)
end

-- Cells -----------------------------------------------------------------------------------------------------------

---@param reading tide.csv.Reading
---@param cell string
---@return number?
local function number_in(reading, cell)
  if cell:find(reading.decimal == "." and "^%-?%d+%.?%d*$" or "^%-?%d+$") then
    return tonumber(cell)
  elseif not reading.decimal and cell:find("[.,]") then
    reading.decimal = numbers.find_decimal_mark(reading.sheet, reading.layout)
  end
  return numbers.read(cell, reading.decimal or ".")
end

---@param reading tide.csv.Reading
---@param cell string
---@param column integer
---@param at integer
---@return number
local function read_number(reading, cell, column, at)
  local value = number_in(reading, cell) or numbers.is_missing(cell) and reading.args.missing
  if value then
    return value
  end
  local problem = "is not a number\n  hint: correct the cell, or ignore the column"
  if numbers.is_missing(cell) then
    problem = "is a missing value\n  hint: the option `missing` gives the number to put in its place"
  elseif numbers.is_number(cell) then
    problem = ('does not have the decimal mark "%s" of the rest of the file'):format(reading.decimal)
  end
  reading.sheet:fail(at, 'column %s: "%.80s" %s', name_of(reading.layout, column), cell, problem)
  return 0
end

---A class is a number if it looks like one, so that 1 and 1.0 are the same, and 10 comes after 9.
---@param reading tide.csv.Reading
---@param cell string
---@param at integer
---@return string|number
local function read_class(reading, cell, at)
  if cell == "" or not reading.args.classes and numbers.is_missing(cell) then
    reading.sheet:fail(at, "column %s: the label is missing%s", name_of(reading.layout, reading.layout.label),
      cell == "" and "" or ('\n  hint: if "%s" is a class, list it in `classes`'):format(cell))
  end
  local number = numbers.is_number(cell) and number_in(reading, cell)
  return number and (math.tointeger(number) or number) or cell
end

---@param reading tide.csv.Reading
---@param cells string[]
---@param at integer
local function check_width(reading, cells, at)
  local names = reading.layout.names
  for column = #names + 1, #cells do
    if cells[column] ~= "" then
      reading.sheet:fail(at, 'the row has %d cells, but the table has %d columns\n  a cell with "%s" needs quotes',
        #cells, #names, reading.sheet.delimiter)
    end
  end
end

-- Classes ---------------------------------------------------------------------------------------------------------

---@param reading tide.csv.Reading
---@param first_at table<string|number, integer> where each class first comes
---@return (string|number)[] classes
---@return table<string|number, integer> class_to_idx
local function number_classes(reading, first_at)
  local found, by_letters, class_to_idx = nested.keys(first_at), {}, {}
  local classes = reading.args.classes or found
  for label, class in ipairs(classes) do
    local number = type(class) == "string" and numbers.is_number(class) and number_in(reading, class)
    errors.check(not class_to_idx[number or class], 'CSVDataset: classes lists "%s" twice', class)
    class_to_idx[number or class], class_to_idx[class] = label, label
  end
  for _, class in ipairs(found) do
    local letters = tostring(class):lower():gsub("%.$", ""):gsub("%s+", " ")
    if not class_to_idx[class] then
      reading.sheet:fail(first_at[class], 'the label "%s" is not among the classes', class)
    elseif by_letters[letters] and not reading.args.classes then
      reading.sheet:fail(math.max(first_at[class], first_at[by_letters[letters]]),
        'the labels "%s" and "%s" differ only in case, spaces or a full stop\n'
        .. "  hint: if they are two classes, list them in `classes`", by_letters[letters], class)
    end
    by_letters[letters] = class
  end
  return table.move(classes, 1, #classes, 1, {}), class_to_idx
end

-- The table -------------------------------------------------------------------------------------------------------

---Iterates over the rows of data, holding back the footer.
---@param reading tide.csv.Reading
---@return fun(): string[]?, integer?
local function data_rows(reading)
  local next_row, waiting, footer = reading.sheet:rows(reading.layout.start), {}, reading.args.skip_footer
  return function()
    for cells, at in next_row do
      waiting[#waiting + 1] = { cells, at }
      if #waiting > (footer or 0) then
        return table.unpack(table.remove(waiting, 1))
      end
    end
  end
end

---@param reading tide.csv.Reading
---@param cells string[] of the last row
---@param at integer
---@param first_at table<string|number, integer>
local function refuse_totals(reading, cells, at, first_at)
  for _, cell in ipairs(cells) do
    if TOTALS[cell:lower():gsub(":$", "")] and (first_at[cell] or at) == at then
      reading.sheet:fail(at, 'the last row has "%s", and looks like no sample\n'
        .. "  hint: give skip_footer as 1 to leave it out, or as 0 to keep it", cell)
    end
  end
end

---@param reading tide.csv.Reading
---@return tide.Tensor values with a column for each numeric one
---@return (string|number)[] classes of each row
---@return table<string|number, integer> first_at
local function read_rows(reading)
  local layout, dtype = reading.layout, { dtype = reading.args.dtype }
  local blocks, values, classes, first_at, last, last_at = {}, {}, {}, {}, nil, 0
  for cells, at in data_rows(reading) do
    ---@cast at integer
    check_width(reading, cells, at)
    for _, column in ipairs(layout.numeric) do
      values[#values + 1] = read_number(reading, cells[column] or "", column, at)
    end
    if layout.label then
      local class = read_class(reading, cells[layout.label] or "", at)
      classes[#classes + 1], first_at[class] = class, first_at[class] or at
    end
    if #values >= BLOCK then
      blocks[#blocks + 1], values = tensor.tensor(values, dtype), {}
    end
    last, last_at = cells, at
  end
  errors.check(last, "CSVDataset: %s has no rows of data", reading.sheet.path)
  if last and not reading.args.skip_footer then
    refuse_totals(reading, last, last_at, first_at)
  end
  blocks[#blocks + 1] = tensor.tensor(values, dtype)
  return core.functions.cat(blocks):view(-1, #layout.numeric), classes, first_at
end

local csv_args = signature("CSVDataset", {
  { "path", "string" }, "*",
  { "label", "string|integer", optional = true }, { "classes", "list", optional = true },
  { "target", "string|integer|list", optional = true }, { "features", "list", optional = true },
  { "ignore", "list", optional = true }, { "missing", "number", optional = true },
  { "dtype", "string", default = "float32" }, { "header", "boolean", optional = true },
  { "skip_footer", "integer", optional = true }, { "delimiter", "string", optional = true },
  { "decimal", "string", optional = true }, { "encoding", "string", default = "utf-8" },
})

---@class tide.data.CSVDataset: tide.data.TensorDataset
---@field columns (string|integer)[] the features' names, or the positions of those without a name of their own
---@field classes (string|number)[]?
---@field class_to_idx table<string|number, integer>?

---Sample i is row i's features, and then its label and its target if there are any.
---@param ... any path, and the options in docs/data.md
---@return tide.data.CSVDataset
return function(...)
  local args = csv_args(...)
  errors.check(args.decimal == nil or args.decimal:find("^[.,]$"),
    'CSVDataset: decimal must be "." or ",", not "%s"', args.decimal)
  errors.check(core.functions.empty(0, { dtype = args.dtype }):is_floating_point(),
    "CSVDataset: dtype must be a floating-point one, not %s", args.dtype)
  errors.check((args.skip_footer or 0) >= 0, "CSVDataset: skip_footer must not be negative")
  local sheet = open_sheet(args.path, args.encoding, args.delimiter)
  local layout = find_layout(sheet, args)
  local reading = { sheet = sheet, layout = layout, args = args, decimal = args.decimal }

  local values, labels, first_at = read_rows(reading)
  local width, classes, class_to_idx = #layout.features, nil, nil
  local fields = { values:narrow(2, 1, width):contiguous() }
  if layout.label then
    classes, class_to_idx = number_classes(reading, first_at)
    for row, class in ipairs(labels) do
      labels[row] = class_to_idx[class]
    end
    fields[2] = tensor.tensor(labels)
  end
  if layout.targets[1] then
    local targets = values:narrow(2, width + 1, #layout.targets)
    fields[#fields + 1] = (type(args.target) == "table" and targets or targets:squeeze(2)):contiguous()
  end

  local rows = TensorDataset(table.unpack(fields)) --[[@as tide.data.CSVDataset]]
  rows.columns, rows.classes, rows.class_to_idx = layout.columns, classes, class_to_idx
  return rows
end
