---The table that `tide runs` prints.
local columns = require("tide.columns")
local configs = require("tide.experiment.config")
local disk = require("tide.disk")
local errors = require("tide.errors")
local folder = require("tide.experiment.folder")
local nested = require("tide.nested")
local options = require("tide.train.options")
local text = require("tide.experiment.text")

local comparison = {}

local DEEPEST, WIDEST_SETTING = 4, 24

---@class tide.experiment.Entry
---@field name string
---@field summary table<string, any>
---@field figures table<string, number> at its best validation
---@field settings table<string, string>

---A run that cannot be read is listed as damaged, and does not hide the others.
---@param entries tide.experiment.Entry[]
---@param path string
---@param name string?
---@param depth integer
local function search(entries, path, name, depth)
  if folder.is_run(path) then
    local is_sound, summary = pcall(folder.read, path)
    summary = is_sound and summary or { status = "damaged", config = {} }
    entries[#entries + 1] = {
      name = name or path, summary = summary, figures = summary.best and summary.best.figures or {},
      settings = configs.flatten(summary.config),
    }
  elseif depth < DEEPEST and disk.is_folder(path) then
    local is_readable, names = pcall(disk.list, path)
    for _, inner in ipairs(is_readable and names or {}) do
      search(entries, path .. "/" .. inner, name and name .. "/" .. inner or inner, depth + 1)
    end
  end
end

---@param entries tide.experiment.Entry[]
---@return table<string, true> figures that any has
---@return table<string, true> settings in which they differ
local function find_columns(entries)
  local figures, settings = {}, {}
  for _, entry in ipairs(entries) do
    for name in pairs(entry.figures) do
      figures[name] = true
    end
    for key, value in pairs(entry.settings) do
      for _, other in ipairs(settings[key] == nil and entries or {}) do
        settings[key] = settings[key] or next(other.settings) ~= nil and other.settings[key] ~= value
      end
    end
  end
  for key, differs in pairs(settings) do
    settings[key] = differs or nil
  end
  return figures, settings
end

---The best comes first, and those that lack the figure last.
---@param entries tide.experiment.Entry[]
---@param figure string?
local function sort(entries, figure)
  local mode
  for _, entry in ipairs(entries) do
    figure = figure or entry.summary.best and entry.summary.monitor
    mode = mode or entry.summary.monitor == figure and entry.summary.mode
  end
  local sign = (mode or options.mode_of(figure or "")) == "max" and -1 or 1
  local function rank(entry)
    return entry.figures[figure] and sign * entry.figures[figure] or math.huge
  end
  table.sort(entries, function(a, b) return rank(a) < rank(b) or rank(a) == rank(b) and a.name < b.name end)
end

---@param root string
---@param figure? string to sort by; the monitored one if left out
function comparison.print(root, figure)
  errors.check(disk.is_folder(root), "there is no folder %s", root)
  local entries = {}
  search(entries, root, nil, 0)
  errors.check(entries[1], "there are no runs in %s", root)
  local figures, settings = find_columns(entries)
  errors.check(not figure or figures[figure], 'no run has the figure "%s"%s', figure,
    errors.suggest(figure or "", figures))
  sort(entries, figure)

  local rows = { { "run", "status", "steps", "seconds" } }
  for i, entry in ipairs(entries) do
    local summary = entry.summary
    rows[i + 1] = {
      entry.name, tostring(summary.status), text.figure(summary.step),
      text.figure(summary.seconds and math.floor(summary.seconds + 0.5)),
    }
  end
  local function add_column(title, cell_of)
    table.insert(rows[1], title)
    for i, entry in ipairs(entries) do
      table.insert(rows[i + 1], cell_of(entry))
    end
  end
  for _, name in ipairs(nested.keys(figures)) do
    add_column(name, function(entry) return text.figure(entry.figures[name]) end)
  end
  for _, key in ipairs(nested.keys(settings)) do
    add_column(key, function(entry)
      local value = entry.settings[key] or "-"
      return (utf8.len(value) or 0) > WIDEST_SETTING and "…" .. value:sub(utf8.offset(value, 1 - WIDEST_SETTING)) or
        value
    end)
  end
  print(table.concat(columns(rows, #rows[1]), "\n"))
end

return comparison
