local terminal = require("tide.terminal")

---Lines up rows of cells. The first `left` columns go to the left, and the others to the right.
---@param rows any[][]
---@param left integer
---@return string[] lines
return function(rows, left)
  local texts, widths, lines = {}, {}, {}
  for i, row in ipairs(rows) do
    texts[i] = {}
    for column, cell in ipairs(row) do
      texts[i][column] = terminal.printable(cell)
      widths[column] = math.max(widths[column] or 0, terminal.width(texts[i][column]))
    end
  end
  for i, cells in ipairs(texts) do
    for column, cell in ipairs(cells) do
      local gap = (" "):rep(widths[column] - terminal.width(cell))
      cells[column] = column > left and gap .. cell or cell .. gap
    end
    lines[i] = table.concat(cells, "  "):gsub(" +$", "")
  end
  return lines
end
