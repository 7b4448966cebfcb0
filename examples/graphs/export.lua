-- Saves a small network and an input for run_graph.c, and prints what that program should.
--   tide examples/graphs/export.lua GRAPH INPUT
local tide = require("tide")
local nn = tide.nn

local graph_path, input_path = arg[1], arg[2]
assert(graph_path and input_path, "usage: tide examples/graphs/export.lua GRAPH INPUT")

local model = nn.Sequential({
  nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 6 * 6, 3),
}):eval()
local images = tide.rand(2, 1, 8, 8)

tide.jit.save(tide.jit.trace(model, images), graph_path)
tide.save(images, input_path)

for _, score in ipairs(model(images):flatten():tolist()) do
  print(("%.4f"):format(score))
end
