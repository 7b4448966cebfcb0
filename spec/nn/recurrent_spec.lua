local checks = require("spec.support.checks")
local tide = require("tide")
local nn, rnn = tide.nn, tide.nn.utils.rnn

local function with_sines(layer)
  for i, parameter in ipairs(layer:parameters()) do
    parameter.data = (tide.arange(parameter:numel()) + i):sin():view(parameter.shape)
  end
  return layer
end

describe("recurrent layers", function()
  -- PyTorch's last output, and its first row of the gradient of weight_hh_l0.
  for _, case in ipairs({
    { nn.RNN(2, 2), { 0.688505, -0.971414 }, { 0.033779, -0.922626 } },
    { nn.GRU(2, 2), { 0.40009, 0.291948 }, { 0.023876, 0.031373 } },
    { nn.LSTM(2, 2), { 0.38747, 0.02497 }, { 0.044609, 0.007008 } },
    { nn.LSTM(2, 2, { proj_size = 1 }), { -0.289047 }, { 0.04864 } },
    {
      nn.GRU(2, 2, 2, { bidirectional = true }),
      { 0.301362, -0.268607, 0.084969, 0.664824 }, { -0.008559, -0.013584 },
    },
  }) do
    it("give PyTorch's numbers: " .. tostring(case[1]), function()
      local output = with_sines(case[1])(tide.tensor({ { 1, -1 }, { 0.5, 2 }, { 0, 1 } }))
      checks.near(case[2], output[-1])
      output:sum():backward()
      checks.near(case[3], case[1].weight_hh_l0.grad[1])
    end)
  end

  it("have PyTorch's keys, in its order", function()
    local keys = {}
    for key in pairs(nn.LSTM(2, 3, { bidirectional = true, proj_size = 1, bias = false }):state_dict()) do
      keys[#keys + 1] = key
    end
    assert.same({
      "weight_ih_l0", "weight_hh_l0", "weight_hr_l0",
      "weight_ih_l0_reverse", "weight_hh_l0_reverse", "weight_hr_l0_reverse",
    }, keys)
  end)

  for _, kind in ipairs({ "RNN", "GRU", "LSTM" }) do
    it("do what a loop over " .. kind .. "Cell does, at a width that takes threads", function()
      local layer, cell = nn[kind](3, 130, { batch_first = true }), nn[kind .. "Cell"](3, 130)
      for name, parameter in cell:named_parameters() do
        parameter.data = layer[name .. "_l0"]:detach()
      end
      local x, state, hidden = tide.randn(70, 3, 3), nil, nil
      for _, step in ipairs(x:unbind(2)) do
        local results = { cell(step, state) }
        hidden, state = results[1], kind == "LSTM" and results or results[1]
      end
      local last = layer(x):select(2, -1)
      assert.is_true(tide.allclose(hidden, last, { atol = 1e-5 }))
      hidden:square():sum():backward()
      last:square():sum():backward()
      assert.is_true(tide.allclose(cell.weight_hh.grad, layer.weight_hh_l0.grad, { atol = 1e-4, rtol = 1e-4 }))
    end)
  end

  it("go on from the state that they returned", function()
    local lstm, x = nn.LSTM(2, 3, 2), tide.randn(6, 4, 2)
    local _, state = lstm(x[{ { 1, 2 } }])
    checks.near(lstm(x)[{ { 3, 6 } }], (lstm(x[{ { 3, 6 } }], state)))
  end)

  it("drop out between layers, only in training", function()
    local gru, x = nn.GRU(2, 3, 2, { dropout = 1 }), tide.randn(4, 1, 2)
    checks.near(gru(x), (gru(x * 2)))
    assert.is_false(tide.allclose(gru:eval()(x), (gru(x * 2))))
  end)

  it("take an empty batch and 16-bit floats", function()
    assert.same({ 4, 0, 3 }, nn.GRU(2, 3)(tide.zeros(4, 0, 2)).shape)
    local lstm, x = nn.LSTM(2, 3), tide.randn(4, 2, 2)
    checks.near(lstm(x), (lstm:half()(x:half())), 1e-2)
  end)

  it("explain an input or a state that does not fit", function()
    local lstm, x, h = nn.LSTM(2, 3), tide.zeros(5, 4, 2), tide.zeros(1, 4, 3)
    checks.fails(function() lstm(tide.zeros(5, 4, 3)) end, "LSTM: cannot take f32[5, 4, 3]", "size 2")
    checks.fails(function() lstm(x:double()) end, "LSTM: the input is float64, but the weights are float32")
    checks.fails(function() lstm(tide.zeros(0, 4, 2)) end, "no steps")
    checks.fails(function() lstm(x, h) end, "must be { h, c }")
    checks.fails(function() lstm(x, { h, h[1] }) end, "the cell state is f32[4, 3]", "[1, 4, 3]")
    checks.fails(function() nn.GRU(2, 3, { proj_size = 1 }) end, 'unknown option "proj_size"')
  end)
end)

describe("sequences of different lengths", function()
  local list = { tide.tensor({ 1 }), tide.tensor({ 2, 3, 4 }), tide.tensor({ 5, 6 }) }

  it("are padded on either side", function()
    assert.same({ { 1, 2, 5 }, { 0, 3, 6 }, { 0, 4, 0 } }, rnn.pad_sequence(list):tolist())
    assert.same({ { 9, 9, 1 }, { 2, 3, 4 }, { 9, 5, 6 } }, rnn.pad_sequence(list, true, 9, "left"):tolist())
  end)

  it("are packed step by step, longest first, and come back in their order", function()
    local packed = rnn.pack_sequence(list, false)
    assert.same({ 2, 5, 1, 3, 6, 4 }, packed.data:tolist())
    assert.same({ { 3, 2, 1 }, { 2, 3, 1 } }, { packed.batch_sizes:tolist(), packed.sorted_indices:tolist() })
    local padded, lengths = rnn.pad_packed_sequence(packed, true, { total_length = 4 })
    assert.same({ { 1, 0, 0, 0 }, { 2, 3, 4, 0 }, { 5, 6, 0, 0 } }, padded:tolist())
    assert.same({ 1, 3, 2 }, lengths:tolist())
    assert.same({ 5, 6 }, rnn.unpack_sequence(packed)[3]:tolist())
  end)

  it("go through a layer as each would alone", function()
    local lstm = nn.LSTM(2, 3, 2, { bidirectional = true })
    local inputs = { tide.randn(2, 2), tide.randn(4, 2), tide.randn(1, 2) }
    local packed, state = lstm(rnn.pack_sequence(inputs, false))
    for i, output in ipairs(rnn.unpack_sequence(packed)) do
      local alone, own_state = lstm(inputs[i])
      checks.near(alone, output)
      checks.near(own_state[2], state[2]:select(2, i))
    end
  end)

  it("are refused with impossible lengths", function()
    checks.fails(function() rnn.pack_sequence(list) end, "sequence 2 is longer", "enforce_sorted")
    checks.fails(function() rnn.pack_padded_sequence(tide.zeros(3, 2), { 4, 1 }) end, "length 1 is 4", "1..3")
    checks.fails(function() rnn.pack_padded_sequence(tide.zeros(3, 2), { 3 }) end, "1 lengths for 2 sequences")
    local rising = rnn.PackedSequence(tide.zeros(3, 2), tide.tensor({ 1, 2 }))
    checks.fails(function() nn.GRU(2, 2)(rising) end, "never rise")
  end)
end)
