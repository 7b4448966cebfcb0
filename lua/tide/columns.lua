---Lines up rows of cells. The first `left` columns go to the left, and the others to the right.
---@param rows string[][]
---@param left integer
---@return string[] lines
return function(rows, left)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for column, cell in ipairs(row) do
      widths[column] = math.max(widths[column] or 0, #cell)
    end
  end
  for i, row in ipairs(rows) do
    local cells = {}
    for column, cell in ipairs(row) do
      local gap = (" "):rep(widths[column] - #cell)
      cells[column] = column > left and gap .. cell or cell .. gap
    end
    lines[i] = table.concat(cells, "  "):gsub(" +$", "")
  end
  return lines
end
