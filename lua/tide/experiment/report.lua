---report.html: one file, with no scripts and nothing to fetch.
local History = require("tide.experiment.history")
local chart = require("tide.experiment.chart")
local configs = require("tide.experiment.config")
local nested = require("tide.nested")
local text = require("tide.experiment.text")

local HEAD = [[
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
h1, pre, .pairs td { overflow-wrap: anywhere; white-space: pre-wrap }
h2 { margin-top: 2rem; font-size: 1.15rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th { font-weight: 500; text-align: left; vertical-align: top }
.pairs th, .pairs td { padding: .15rem 1.5rem .15rem 0; border-bottom: 1px solid #8883 }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(24rem, 100%), 1fr)); gap: 1rem }
figure { margin: 0 }
figcaption span { margin-right: 1rem }
svg text { font-size: 11px; fill: currentColor; opacity: .7 }
polyline { fill: none; stroke: currentColor; stroke-width: 1.5; stroke-linejoin: round }
circle { fill: currentColor }
.grid { stroke: #8883 }
.c1 { color: #3b8fd0 } .c2 { color: #e0802b } .c3 { color: #2fa365 }
.confusion { overflow-x: auto; font-size: 13px }
.confusion td { min-width: 2.6rem; height: 2rem; text-align: center }
.confusion th { padding: 0 .5rem; text-align: right; vertical-align: middle; white-space: nowrap }
.confusion thead th { writing-mode: vertical-rl; rotate: 180deg; text-align: left; padding: .5rem 0 }
</style>]]

local ENTITIES = { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;", ['"'] = "&quot;", ["'"] = "&#39;" }

---Fills in markup. Every string is escaped, so nothing that a user named can become markup itself.
---@param format string
---@param ... string|number
---@return string
local function html(format, ...)
  local values = { ... }
  for i, value in ipairs(values) do
    values[i] = type(value) == "string" and value:gsub("[&<>\"']", ENTITIES) or value
  end
  return format:format(table.unpack(values))
end

---@param title string
---@param values table<string, string>
---@return string
local function pairs_table(title, values)
  local rows = {}
  for i, key in ipairs(nested.keys(values)) do
    rows[i] = html("<tr><th>%s<td>%s", key, values[key])
  end
  return html('<h2>%s</h2><table class="pairs">', title) .. table.concat(rows, "\n") .. "</table>"
end

---@param summary tide.experiment.Summary
---@return string
local function results(summary)
  local best = summary.best or { figures = {} }
  local rows = { html("<tr><th><th>latest<th>best, at step %s", text.figure(best.step)) }
  for _, name in ipairs(nested.keys(summary.figures)) do
    rows[#rows + 1] = html("<tr><th>%s<td>%s<td>%s", name, text.figure(summary.figures[name]),
      text.figure(best.figures[name]))
  end
  return '<table class="pairs">' .. table.concat(rows, "\n") .. "</table>"
end

---`loss`, `train_loss` and `val_loss` share a chart.
---@param rows table<string, number>[]
---@return string
local function charts(rows)
  local groups = {}
  for _, row in ipairs(rows) do
    for name, value in pairs(row) do
      if not History.PLACES[name] then
        local subject = name:match("^train_(.+)") or name:match("^val_(.+)") or name
        groups[subject] = groups[subject] or {}
        groups[subject][name] = groups[subject][name] or {}
        table.insert(groups[subject][name], { row.step, value })
      end
    end
  end
  local figures = {}
  for place, subject in ipairs(nested.keys(groups)) do
    local curves, legend = {}, {}
    for i, name in ipairs(nested.keys(groups[subject])) do
      curves[i], legend[i] = { name = name, points = groups[subject][name] },
        html('<span class="c%d">%s</span>', i, name)
    end
    figures[place] = ("<figure><figcaption>%s</figcaption>%s</figure>"):format(table.concat(legend), chart(curves))
  end
  return '<h2>Curves, by step</h2><div class="charts">' .. table.concat(figures, "\n") .. "</div>"
end

---@param confusion integer[][]
---@param classes (string|number)[]
---@return string
local function confusion_table(confusion, classes)
  local head, rows = {}, {}
  for right, counts in ipairs(confusion) do
    local name, total, cells = tostring(classes[right] or right), 0, {}
    for _, count in ipairs(counts) do
      total = total + count
    end
    for chosen, count in ipairs(counts) do
      cells[chosen] = count == 0 and "<td>" or html('<td style="background: rgb(%s / %.2f)">%d',
        chosen == right and "59 143 208" or "224 128 43", 0.75 * math.sqrt(count / total), count)
    end
    head[right], rows[right] = html("<th>%s", name), html("<tr><th>%s", name) .. table.concat(cells)
  end
  return "<h2>Confusion, at the latest validation</h2><p>A row is the right class, and a column the chosen one."
    .. ('<div class="confusion"><table><thead><tr><td>%s<tbody>%s</table></div>'):format(table.concat(head),
      table.concat(rows, "\n"))
end

---@param name string
---@param summary tide.experiment.Summary
---@param rows table<string, number>[]
---@param confusion integer[][]?
---@return string page
return function(name, summary, rows, confusion)
  return table.concat({
    HEAD,
    html("<title>%s</title>\n<h1>%s</h1>", name, name),
    html("<p>%s at step %d, after %.0f s", summary.status, summary.step, summary.seconds),
    summary.problem and html("<pre>%s</pre>", summary.problem) or "",
    summary.figures and results(summary) or "",
    charts(rows),
    confusion and confusion_table(confusion, summary.data.classes or {}) or "",
    pairs_table("Config", configs.flatten(summary.config)),
    pairs_table("Run", configs.flatten({
      started = summary.started, versions = summary.versions, machine = summary.machine, sources = summary.sources,
    })),
    "</html>\n",
  }, "\n")
end
