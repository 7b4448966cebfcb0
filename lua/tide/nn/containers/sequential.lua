local contents = require("tide.nn.containers.contents")
local core = require("tide.core")
local layer = require("tide.nn.layer")
local lists = require("tide.nn.containers.lists")

local is_sealed, close = layer.is_sealed, core.close

---Calls its children in order, each on the results of the one before.
---@class tide.nn.Sequential: tide.nn.List
---@overload fun(modules?: tide.nn.Module[]): tide.nn.Sequential
local Sequential = lists.List:extend("Sequential")

---Runs the children after `children[i]`, which has just turned `input` into `output`.
---
---A handle is private while only sealed layers have seen it, the one that made it included. Nobody else
---can reach it, so it is closed as soon as it is spent, without waiting for Lua's collector.
---@param children tide.nn.Module[]
---@param i integer
---@param was_sealed boolean whether that child was
---@param input any
---@param is_private boolean whether `input` was, before that call
---@param output any
---@param ... any
---@return any ...
local function continue(children, i, was_sealed, input, is_private, output, ...)
  if rawequal(output, input) then
    is_private = is_private and was_sealed
  else
    if is_private and was_sealed then
      close(input)
    end
    is_private = was_sealed
  end
  local child = children[i + 1]
  if not child then
    return output, ...
  end
  return continue(children, i + 1, is_sealed(child), output, is_private, child(output, ...))
end

---@param ... any
---@return any ...
function Sequential:forward(...)
  local children = contents.items(self)
  local first = children[1]
  if not first then
    return ...
  end
  return continue(children, 1, is_sealed(first), (...), false, first(...))
end

return Sequential
