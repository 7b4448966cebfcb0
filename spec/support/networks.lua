-- Networks that are small enough for a simulated GPU to train.
local tide = require("tide")
local nn = tide.nn

local networks = {}

-- Each gives a model, its inputs, and a label for each row of its scores.
local MAKERS = {}

function MAKERS.cnn()
  local model = nn.Sequential({
    nn.Conv2d(2, 4, 3, { padding = 1, bias = false }), nn.BatchNorm2d(4), nn.ReLU({ inplace = true }), nn.MaxPool2d(2),
    nn.Flatten(), nn.Linear(16, 3),
  })
  return model, tide.randn(3, 2, 4, 4), tide.randint(1, 4, { 3 })
end

function MAKERS.gpt()
  local model = tide.models.gpt2({ vocab_size = 11, n_positions = 4, n_embd = 8, n_head = 2, n_layer = 1, dropout = 0 })
  return model, tide.randint(1, 12, { 2, 4 }), tide.randint(1, 12, { 8 })
end

-- A function that makes one update and gives its loss, and the model. The options are `compile` and `autocast`.
function networks.training_step(name, device, options)
  local model, inputs, labels = MAKERS[name]()
  model, inputs, labels = model:to(device), inputs:to(device), labels:to(device)
  local optimizer = tide.optim.SGD(model:parameters(), { lr = 0.05, momentum = 0.9 })
  local function step()
    local _ <close> = options.autocast and tide.autocast(device, "bfloat16")
    local loss = nn.functional.cross_entropy(model(inputs):flatten(1, -2), labels)
    loss:backward()
    nn.utils.clip_grad_norm_(model:parameters(), 1)
    optimizer:step()
    optimizer:zero_grad()
    return loss:detach()
  end
  return options.compile and tide.compile(step) or step, model
end

return networks
