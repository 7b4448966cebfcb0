local checks = require("spec.support.checks")
local tide = require("tide")
local nn = tide.nn

local function floats(data) return tide.tensor(data, { dtype = "float32" }) end

describe("layers", function()
  it("print as PyTorch's do", function()
    for text, module in pairs({
      ["Linear(in_features=2, out_features=3, bias=False)"] = nn.Linear(2, 3, { bias = false }),
      ["Conv2d(1, 2, kernel_size=(3, 1), stride=(2, 2))"] = nn.Conv2d(1, 2, { 3, 1 }, 2),
      ["Conv1d(2, 4, kernel_size=(3,), stride=(1,), padding=same, dilation=(2,), groups=2, bias=False)"] =
        nn.Conv1d(2, 4, 3, 1, "same", 2, 2, false),
      ["BatchNorm2d(3, eps=1e-05, momentum=None, affine=True, bias=True, track_running_stats=True)"] =
        nn.BatchNorm2d(3, { momentum = false }),
      ["MaxPool2d(kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)"] = nn.MaxPool2d(2),
      ["AdaptiveAvgPool2d(output_size=(None, 3))"] = nn.AdaptiveAvgPool2d({ false, 3 }),
      ["LeakyReLU(negative_slope=0.2, inplace=True)"] = nn.LeakyReLU(0.2, true),
      ["GELU(approximate='none')"] = nn.GELU(),
      ["Dropout(p=0.5, inplace=False)"] = nn.Dropout(),
      ["CrossEntropyLoss()"] = nn.CrossEntropyLoss(),
      ["Identity()"] = nn.Identity(3, { bias = false }),
    }) do
      assert.equal(text, tostring(module))
    end
  end)

  it("check their settings when they are made", function()
    checks.fails(function() nn.Linear(2) end, "Linear: out_features is missing")
    checks.fails(function() nn.Linear(-1, 2) end, "in_features is -1, but must be at least 0")
    checks.fails(function() nn.Linear(2, 2, { baias = false }) end, 'did you mean "bias"')
    checks.fails(function() nn.Linear(1 << 62, 1 << 62) end, "4611686018427387904")
    checks.fails(function() nn.Conv2d(1, 1, { 3, 3, 3 }) end, "kernel_size is {3, 3, 3}", "a list of 2")
    checks.fails(function() nn.Conv2d(1, 1, { 3, 2.5 }) end, "kernel_size is {3, 2.5}")
    checks.fails(function() nn.Conv2d(3, 4, 1, { groups = 2 }) end, "groups is 2", "divide")
    checks.fails(function() nn.Conv2d(1, 1, 3, 2, "same") end, "needs a stride of 1")
    checks.fails(function() nn.Conv2d(1, 1, 3, { padding = "full" }) end, '"full"', '"valid" or "same"')
    checks.fails(function() nn.Conv2d(1, 1, 3, { padding_mode = "mirror" }) end, '"mirror"', "zeros")
    checks.fails(function() nn.MaxPool1d(0) end, "kernel_size is 0")
    checks.fails(function() nn.MaxPool2d(2, 2, { 0, 2 }) end, "padding is {0, 2}", "half")
    checks.fails(function() nn.Dropout(0 / 0) end, "in [0, 1]")
    checks.fails(function() nn.Softmax(0) end, "count from 1")
    checks.fails(function() nn.Hardtanh(2) end, "above min_val")
    checks.fails(function() nn.NLLLoss({ ignore_index = 0 }) end, "count from 1")
    checks.fails(function() nn.MSELoss({ reduction = "average" }) end, "none|mean|sum")
  end)

  it("give their function the settings they hold", function()
    for _, case in ipairs({
      { nn.ReLU(), { 0, 7 } }, { nn.ReLU6(), { 0, 6 } }, { nn.LeakyReLU(0.5), { -0.5, 7 } },
      { nn.ELU(2), { -1.264241, 7 } }, { nn.GELU("tanh"), { -0.158808, 7 } }, { nn.SiLU(), { -0.268941, 6.993623 } },
      { nn.Sigmoid(), { 0.268941, 0.999089 } }, { nn.Tanh(), { -0.761594, 0.999998 } },
      { nn.Hardtanh(-0.5, 2), { -0.5, 2 } }, { nn.Softplus(2, 1), { 0.063464, 7 } },
      { nn.Softmax(1), { 0.000335, 0.999665 } }, { nn.LogSoftmax(-1), { -8.000335, -0.000335 } },
      { nn.Dropout(1), { 0, 0 } }, { nn.Dropout(1):eval(), { -1, 7 } },
      { nn.Unflatten(1, { -1, 1 }), { { -1 }, { 7 } } },
    }) do
      checks.near(case[2], case[1](floats({ -1, 7 })))
    end
    assert.same({ 2, 12 }, nn.Flatten()(tide.ones(2, 3, 4)).shape)
  end)

  it("pool", function()
    local row = floats({ { 1, 5, 3, 2, 4 } })
    checks.near({ { 5, 3, 4 } }, nn.MaxPool1d(2, { ceil_mode = true })(row))
    checks.near({ { 2, 3 } }, select(2, nn.MaxPool1d(2, 2, 0, 1, true)(row)))
    checks.near({ { 1, 4, 3 } }, nn.AvgPool1d(2, 2, 1, { count_include_pad = false })(row))
    checks.near({ { 5, 4 } }, nn.AdaptiveMaxPool1d(2)(row))
    checks.near({ { { 4 } } }, nn.AvgPool2d(2, { divisor_override = 1 })(tide.ones(1, 2, 2)))
    assert.same({ 1, 4, 1, 2 }, nn.AdaptiveAvgPool3d({ false, 1, 2 })(tide.ones(1, 4, 5, 6)).shape)
  end)

  it("multiply and convolve", function()
    local linear, conv = nn.Linear(2, 1), nn.Conv1d(1, 1, 2, { stride = 2, padding = 1 })
    linear:load_state_dict({ weight = floats({ { 1, 10 } }), bias = floats({ 100 }) })
    conv:load_state_dict({ weight = floats({ { { 1, 10 } } }), bias = floats({ 100 }) })
    checks.near({ { 132 } }, linear(floats({ { 2, 3 } })))
    checks.near({ { { 110, 132 } } }, conv(floats({ { { 1, 2, 3 } } })))
  end)

  it("measure losses", function()
    local logits, labels = floats({ { 1, 2, 3 }, { 1, 2, 3 } }), tide.tensor({ 3, 1 })
    checks.near(0.407606, nn.CrossEntropyLoss({ ignore_index = 1 })(logits, labels))
    checks.near({ -12, -2 }, nn.NLLLoss(floats({ 2, 1, 4 }), { reduction = "none" })(logits, labels))
    checks.near(28, nn.MSELoss({ reduction = "sum" })(logits, tide.zeros(2, 3)))
    assert.equal("float64", nn.CrossEntropyLoss(tide.ones(3)):double().weight.dtype)
  end)

  it("start with weights and biases within 1/sqrt(fan_in)", function()
    tide.manual_seed(1)
    for _, module in ipairs({ nn.Linear(100, 500), nn.Conv2d(8, 500, 5, { groups = 2 }) }) do
      for _, parameter in ipairs(module:parameters()) do
        checks.near(0.0975, parameter:abs():amax(), 0.00251)
      end
    end
    assert.same({ 0, 0 }, nn.Linear(0, 2).bias:tolist())
  end)
end)

describe("BatchNorm", function()
  local batch = floats({ { 1 }, { 2 }, { 3 }, { 4 } })
  local function statistics(norm)
    return { norm.running_mean:item(), norm.running_var:item(), norm.num_batches_tracked:item() }
  end

  it("tracks statistics in training, and uses them in evaluation", function()
    local norm = nn.BatchNorm1d(1)
    checks.near({ { -1.3416 }, { -0.4472 }, { 0.4472 }, { 1.3416 } }, norm(batch), 1e-4)
    checks.near({ { 0.72618 } }, norm:eval()(floats({ { 1 } })))
    checks.near({ 0.25, 1.06667, 1 }, statistics(norm))
    norm:reset_running_stats()
    checks.near({ 0, 1, 0 }, statistics(norm))
  end)

  it("treats 16-bit channels-last volumes alike, with float32 statistics", function()
    local norm = nn.BatchNorm3d(2)
    local x = tide.tensor({ 1, 2, 3, 4, 1000, 1001, 1002, 1003 }):view(1, 2, 1, 2, 2)
    local y = norm(x:to("float16", { memory_format = "channels_last_3d" }))
    assert.same({ "float16", true, "float32" },
      { y.dtype, y:is_contiguous("channels_last_3d"), norm.running_var.dtype })
    checks.near({ -1.3416, -0.4472, 0.4472, 1.3416 }, y[{ 1, 2 }]:flatten(), 1e-3)
    checks.near({ { 0.25, 100.15 }, { 1.06667, 1.06667 } }, { norm.running_mean:tolist(), norm.running_var:tolist() })
    checks.fails(function() norm(x[1]) end, "5 dims")

    nn.init.constant_(norm.weight, 3)
    norm:reset_parameters()
    assert.same({ { 1, 1 }, { 0, 0 } }, { norm.weight:tolist(), norm.running_mean:tolist() })
  end)

  it("averages all batches alike without a momentum", function()
    local norm = nn.BatchNorm1d(1, { momentum = false })
    norm(batch)
    norm(batch * 3)
    checks.near({ 5, 8.33333, 2 }, statistics(norm))
  end)

  it("can do without parameters and statistics", function()
    local norm = nn.BatchNorm1d(1, { affine = false, track_running_stats = false, momentum = false }):eval()
    assert.same({}, norm:state_dict())
    checks.near(1.3416, norm(batch)[{ 4, 1 }], 1e-4)
  end)

  it("refuses a batch that it cannot use, and does not count it", function()
    local norm = nn.BatchNorm2d(1)
    checks.fails(function() norm(batch) end, "f32[4, 1]", "4 dims")
    checks.fails(function() norm(tide.ones(1, 1, 1, 1)) end, "f32[1, 1, 1, 1]")
    checks.fails(function() nn.BatchNorm1d(2, 1e-5, 0.1, false, false)(batch) end, "f32[4, 1]", "C is 2")
    checks.near({ 0, 1, 0 }, statistics(norm))
  end)
end)

describe("nn.init", function()
  it("draws with the spread that each scheme prescribes", function()
    tide.manual_seed(1)
    local weight = nn.Parameter(tide.empty(200, 25, 4))
    for _, case in ipairs({
      { 0.1414, "kaiming_normal_" }, { 0.1, "kaiming_uniform_", 1 },
      { 0.05, "kaiming_normal_", { mode = "fan_out", nonlinearity = "relu" } },
      { 0.04714, "xavier_uniform_" }, { 0.09428, "xavier_normal_", { gain = 2 } },
      { 0.5774, "uniform_", -1, 1 }, { 3, "normal_", { std = 3 } }, { 2, "constant_", 2 },
    }) do
      assert.equal(weight, nn.init[case[2]](weight, table.unpack(case, 3)))
      checks.near(case[1], weight:square():mean():sqrt(), case[1] * 0.02)
    end
  end)

  it("knows PyTorch's gains, and what it cannot do", function()
    checks.near({ 1.666667, 1.386750 }, { nn.init.calculate_gain("tanh"), nn.init.calculate_gain("leaky_relu", 0.2) })
    checks.fails(function() nn.init.calculate_gain("rellu") end, 'did you mean "relu"')
    checks.fails(function() nn.init.xavier_normal_(tide.ones(3)) end, "f32[3]", "at least 2 dims")
    checks.fails(function() nn.init.kaiming_normal_(tide.ones(3, 3), 0, "fan") end, "fan_in|fan_out")
    assert.same({ 0, 3 }, nn.init.kaiming_uniform_(tide.ones(0, 3)).shape)
  end)
end)
