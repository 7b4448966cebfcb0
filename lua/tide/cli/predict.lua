---`tide predict`
local batch = require("tide.train.batch")
local disk = require("tide.disk")
local errors = require("tide.errors")
local experiments = require("tide.cli.experiments")
local json = require("tide.experiment.json")
local load_trained = require("tide.experiment.trained")
local parts = require("tide.experiment.parts")
local readers = require("tide.experiment.readers")
local terminal = require("tide.terminal")
local tide = require("tide")

---@param outputs tide.Tensor for one input
---@param classes (string|number)[]? nil unless the outputs score classes
---@return table<string, any> answer
---@return string line
local function interpret(outputs, classes)
  if not (classes and outputs.ndim == 1 and #outputs > 1) then
    return { outputs = outputs:tolist() }, table.concat(outputs:flatten():tolist(), "\t")
  end
  local probability, label = outputs:softmax(1):max(1)
  local answer = { label = label:item(), probability = probability:item() }
  answer.class = classes[answer.label] or answer.label
  return answer, ("%s\t%.4f"):format(terminal.printable(answer.class), answer.probability)
end

---@param args table<string, any>
local function predict(args)
  local paths = {}
  for i, file in ipairs(args.files) do
    errors.check(disk.exists(file), "there is no file %s", file)
    paths[i] = disk.absolute(file)
  end
  local model, config, facts = load_trained(args.run, args.checkpoint, args.set)
  local measures, classes = parts.measures(config), facts.classes or config.loss.type == "cross_entropy" and {} or nil
  local _ <close> = tide.no_grad()
  for i, file in ipairs(args.files) do
    local inputs, is_single = readers.inputs(config.data, paths[i], facts)
    for first = 1, #inputs, config.batch_size do
      local some = inputs:narrow(1, first, math.min(config.batch_size, #inputs - first + 1))
      local outputs = model((batch.prepare(measures, some, nil, false)))
      errors.check(tide.is_tensor(outputs), "the model must give a tensor, not %s", errors.describe(outputs))
      for row, output in ipairs(outputs:cpu():unbind(1)) do
        local answer, line = interpret(output, classes)
        answer.file, answer.row = file, not is_single and first + row - 1 or nil
        print(args.json and json.encode(answer)
          or ("%s%s\t%s"):format(terminal.printable(file), answer.row and ":" .. answer.row or "", line))
      end
    end
  end
end

return experiments.command("predict", "Print what a run's model makes of new inputs, a line for each.", function(parser)
  experiments.declare_run(parser)
  parser:argument("files", "Images, tables (.csv), or tensors (.npy, .safetensors, .pt)."):args("+")
end, predict)
