---A graph in Graphviz's language: a box for each node, an arrow for each use, a frame around each block
---and subgraph.
local terminal = require("tide.terminal")

local LONGEST_LINE = 80

local ESCAPES = { ["\\"] = "\\\\", ['"'] = '\\"', ["&"] = "&amp;", ["\n"] = "\\n" }

---A quoted label, in which Graphviz finds no markup, escape or entity.
---@param lines string[]
---@return string
local function label(lines)
  local safe = {}
  for i, line in ipairs(lines) do
    local text = #line > LONGEST_LINE and line:sub(1, LONGEST_LINE) .. "..." or line
    safe[i] = terminal.printable((text:gsub("%c", " ")))
  end
  return '"' .. table.concat(safe, "\n"):gsub('[\\"&\n]', ESCAPES) .. '"'
end

---@param node tide.jit.Node
---@return string[]
local function caption(node)
  local lines = { node:kind() == "prim::LuaOp" and "^" .. node:name() .. node:write_scalars() or node:kind() }
  if node:has_attributes() then
    lines[2] = tostring(node):match("^[^\n]-[%w_)](%[[%a_][%w_]*=[^\n]*%])%(")
  end
  lines[#lines + 1] = node:scope_name() ~= "" and node:scope_name() or nil
  return lines
end

---@param graph tide.jit.Graph
---@return string
return function(graph)
  local lines, edges, subgraphs = { "digraph {", "  node [shape=box];" }, {}, {}
  local ids, count = {}, 0

  local function id(object)
    if not ids[object] then
      count = count + 1
      ids[object] = "n" .. count
    end
    return ids[object]
  end

  local function draw_node(node, text, indent)
    lines[#lines + 1] = ("%s%s [label=%s];"):format(indent, id(node), label(text))
    for _, input in ipairs(node:inputs()) do
      local source = input:node():kind() == "prim::Param" and input or input:node()
      edges[#edges + 1] = ("  %s -> %s [label=%s];"):format(id(source), id(node),
        label({ tostring(input), tostring(input:type()) }))
    end
  end

  local draw_block

  local function draw_frame(block, title, indent)
    lines[#lines + 1] = ('%ssubgraph cluster_%s {\n%s  label="%s";'):format(indent, id(block), indent, title)
    draw_block(block, indent .. "  ")
    lines[#lines + 1] = indent .. "}"
  end

  local function attach(block, node)
    edges[#edges + 1] = ("  %s -> %s [style=dashed];"):format(id(block:return_node()), id(node))
  end

  function draw_block(block, indent)
    for _, input in ipairs(block:inputs()) do
      lines[#lines + 1] = ("%s%s [label=%s, shape=ellipse];"):format(indent, id(input), label({ tostring(input) }))
    end
    for _, node in ipairs(block:nodes()) do
      draw_node(node, caption(node), indent)
      for i, inner in ipairs(node:blocks()) do
        draw_frame(inner, "block" .. i - 1, indent)
        attach(inner, node)
      end
      if node:has_attribute("Subgraph") and node:kind_of("Subgraph") == "g" then
        local body = node:g("Subgraph"):block()
        subgraphs[#subgraphs + 1] = not ids[body:return_node()] and body or nil
        attach(body, node)
      end
    end
    draw_node(block:return_node(), { "return" }, indent)
  end

  draw_block(graph:block(), "  ")
  for _, body in ipairs(subgraphs) do -- which grows meanwhile
    draw_frame(body, "Subgraph", "  ")
  end
  return table.concat(table.move(edges, 1, #edges, #lines + 1, lines), "\n") .. "\n}\n"
end
