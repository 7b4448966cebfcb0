---Modules that hold others.
local dicts = require("tide.nn.containers.dicts")
local lists = require("tide.nn.containers.lists")

return {
  ModuleDict = dicts.ModuleDict,
  ModuleList = lists.ModuleList,
  ParameterDict = dicts.ParameterDict,
  ParameterList = lists.ParameterList,
  Sequential = require("tide.nn.containers.sequential"),
}
