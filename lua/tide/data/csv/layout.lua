---Finding a sheet's header, and what each column is for.
local errors = require("tide.errors")
local numbers = require("tide.data.csv.numbers")

local ROWS_JUDGED, NAMES_SHOWN = 100, 20

---@class tide.csv.Layout
---@field start integer where the rows of data do
---@field names string[] of all the columns; a nameless one has ""
---@field columns (string|integer)[] the features, as the option `features` would ask for them
---@field features integer[]
---@field targets integer[]
---@field numeric integer[] the features, and then the targets
---@field label integer?

---Headers match whatever their letter case, and however their words are joined.
---@param name string
---@return string
local function key_of(name)
  return (name:lower():gsub("\u{A0}", " "):gsub("[%s_-]+", " "))
end

---@param value any nil, one column or a list of them
---@return any[]
local function listed(value)
  return type(value) == "table" and value or { value }
end

---@class tide.csv.Row
---@field cells string[]
---@field at integer
---@field after integer
---@field filled integer

---@param sheet tide.csv.Sheet
---@return tide.csv.Row[]
local function first_rows(sheet)
  local rows = {}
  for cells, at, after in sheet:rows() do
    rows[#rows + 1] = { cells = cells, at = at, after = after, filled = sheet.count_filled(cells) }
    if #rows == ROWS_JUDGED then
      break
    end
  end
  errors.check(rows[1], "CSVDataset: %s is empty", sheet.path)
  return rows
end

---@param row tide.csv.Row
---@param test fun(cell: string): boolean
---@return integer
local function count_cells(row, test)
  local count = 0
  for _, cell in ipairs(row.cells) do
    count = count + (test(cell) and 1 or 0)
  end
  return count
end

---Titles and notes above the header fill few of their cells.
---@param rows tide.csv.Row[]
---@param known any a column that the header must have
---@return tide.csv.Row
local function find_header(rows, known)
  local counts = {}
  for i, row in ipairs(rows) do
    counts[i] = row.filled
  end
  table.sort(counts)
  local usual, first_full = counts[#counts // 2 + 1], nil
  local function is_known(cell)
    return type(known) ~= "string" or key_of(cell) == key_of(known)
  end
  for _, row in ipairs(rows) do
    if 2 * row.filled > usual then
      first_full = first_full or row
      if count_cells(row, is_known) > 0 then
        return row
      end
    end
  end
  return first_full or rows[1]
end

---@param sheet tide.csv.Sheet
---@param args table<string, any>
---@return string[] names
---@return integer start
---@return table<integer, true> is_filled whether a column has anything in its first rows
local function read_header(sheet, args)
  local rows, names, is_filled = first_rows(sheet), {}, {}
  local header = args.header ~= false and find_header(rows, args.label or listed(args.target or args.features)[1])
  if header and args.header == nil and 2 * count_cells(header, numbers.is_number) >= header.filled then
    sheet:fail(header.at, "the header looks like data\n  hint: give header as false if there is none, or else as true")
  end
  for column, cell in ipairs((header or rows[1]).cells) do
    names[column] = header and cell or ""
  end
  local start = header and header.after or rows[1].at
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row.at >= start and row.cells or {}) do
      is_filled[column] = is_filled[column] or cell ~= "" or nil
    end
  end
  return names, start, is_filled
end

---@param sheet tide.csv.Sheet
---@param names string[]
---@param wanted any a name or a position
---@return integer
local function find_column(sheet, names, wanted)
  local found = {}
  for column, name in ipairs(names) do
    if column == wanted or type(wanted) == "string" and key_of(name) == key_of(wanted) then
      found[#found + 1] = column
    end
  end
  local shown = type(wanted) == "string" and '"' .. wanted .. '"' or errors.describe(wanted)
  errors.check(found[1], 'CSVDataset: %s has no column %s\n  its %d columns, which count from 1, are "%s"%s',
    sheet.path, shown, #names, table.concat(names, '", "', 1, math.min(#names, NAMES_SHOWN)),
    #names > NAMES_SHOWN and " and more" or "")
  errors.check(not found[2], "CSVDataset: %s has %s as columns %d and %s\n  hint: give its position", sheet.path, shown,
    found[1], found[2])
  return found[1]
end

---How to ask for each of `columns` in another file: by its name, or by its position if no name is its own.
---@param names string[]
---@param columns integer[]
---@return (string|integer)[]
local function identify(names, columns)
  local counts, identities = {}, {}
  for _, name in ipairs(names) do
    counts[key_of(name)] = (counts[key_of(name)] or 0) + 1
  end
  for i, column in ipairs(columns) do
    identities[i] = names[column] ~= "" and counts[key_of(names[column])] == 1 and names[column] or column
  end
  return identities
end

---@param sheet tide.csv.Sheet
---@param args table<string, any>
---@return tide.csv.Layout
return function(sheet, args)
  local names, start, is_filled = read_header(sheet, args)
  local is_taken = {}
  local function take(wanted)
    local columns = {}
    for i, item in ipairs(listed(wanted)) do
      columns[i] = find_column(sheet, names, item)
      errors.check(not is_taken[columns[i]], "CSVDataset: column %s is asked for twice", item)
      is_taken[columns[i]] = true
    end
    return columns
  end

  local label, targets, features = take(args.label)[1], take(args.target), take(args.features)
  take(args.ignore)
  for column, name in ipairs(args.features and {} or names) do
    if not is_taken[column] and (name ~= "" or is_filled[column]) then
      errors.check(name ~= "" or args.header == false,
        "CSVDataset: %s: column %d has no name\n  hint: if it only numbers the rows, ignore it by its position",
        sheet.path, column)
      features[#features + 1] = column
    end
  end
  errors.check(features[1], "CSVDataset: %s has no column left for the features", sheet.path)
  local numeric = table.move(targets, 1, #targets, #features + 1, table.move(features, 1, #features, 1, {}))
  return {
    start = start, names = names, features = features, targets = targets, numeric = numeric, label = label,
    columns = identify(names, features),
  }
end
