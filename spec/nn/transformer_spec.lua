local checks = require("spec.support.checks")
local tide = require("tide")
local waves = require("spec.support.waves")

local nn, wave = tide.nn, waves.tensor

local function keys_of(module)
  local keys = {}
  for key in pairs(module:state_dict()) do
    keys[#keys + 1] = key
  end
  return table.concat(keys, " ")
end

describe("embeddings and normalisations", function()
  it("print as in PyTorch", function()
    for text, module in pairs({
      ["Embedding(5, 3)"] = nn.Embedding(5, 3),
      ["Embedding(5, 3, padding_idx=5, max_norm=2.0, sparse=True)"] = nn.Embedding(5, 3, -1, 2.0, { sparse = true }),
      ["LayerNorm((4,), eps=1e-05, elementwise_affine=True, bias=True)"] = nn.LayerNorm(4),
      ["RMSNorm((2, 3), eps=None, elementwise_affine=True)"] = nn.RMSNorm({ 2, 3 }),
      ["GroupNorm(2, 4, eps=1e-05, affine=True, bias=True)"] = nn.GroupNorm(2, 4),
      ["InstanceNorm2d(3, eps=1e-05, momentum=0.1, affine=False, bias=False, track_running_stats=False)"] =
        nn.InstanceNorm2d(3),
    }) do
      assert.equal(text, tostring(module))
    end
  end)

  it("start the padding row at zero, and freeze pretrained rows", function()
    assert.same({ 0, 0 }, nn.Embedding(3, 2, { padding_idx = 2 }).weight[2]:tolist())
    local pretrained = nn.Embedding.from_pretrained(tide.eye(2), { padding_idx = 2 })
    assert.same({ 0, 1 }, pretrained(tide.tensor(2)):tolist())
    assert.is_false(pretrained.weight.requires_grad)
  end)

  it("use an InstanceNorm's running statistics only in eval mode", function()
    local norm, x = nn.InstanceNorm1d(1, 0, 1, { track_running_stats = true }), tide.tensor({ { 1.0, 3.0 } })
    checks.near({ { -1, 1 } }, norm(x))
    checks.near({ { -math.sqrt(0.5), math.sqrt(0.5) } }, norm:eval()(x))
  end)

  it("refuse bad settings and inputs", function()
    checks.fails(function() nn.Embedding(3, 2, 0) end, "padding_idx is 0", "1..num_embeddings")
    checks.fails(function() nn.LayerNorm({ 2, 1.5 }) end, "normalized_shape is {2, 1.5}")
    checks.fails(function() nn.GroupNorm(3, 4) end, "4 channels", "3 equal groups")
    checks.fails(function() nn.InstanceNorm2d(3)(tide.ones(3, 4)) end, "f32[3, 4]", "(C, H, W)")
  end)
end)

describe("MultiheadAttention", function()
  local x = wave({ 3, 2, 4 }, 0)

  it("has PyTorch's state", function()
    assert.equal("in_proj_weight in_proj_bias bias_k bias_v out_proj.weight out_proj.bias",
      keys_of(nn.MultiheadAttention(4, 2, { add_bias_kv = true })))
    assert.equal("q_proj_weight k_proj_weight v_proj_weight out_proj.weight",
      keys_of(nn.MultiheadAttention(4, 2, { kdim = 3, bias = false })))
  end)

  it("gives no weight where a mask is true", function()
    local attention = nn.MultiheadAttention(4, 2, { bias = false })
    local padding = tide.tensor({ { false, false, true }, { false, true, true } })
    local _, weights = attention(x * 0, x, x, padding, { is_causal = true })
    checks.near({ { 1, 0, 0 }, { 0.5, 0.5, 0 }, { 0.5, 0.5, 0 } }, weights[1])
    checks.near({ { 1, 0, 0 }, { 1, 0, 0 }, { 1, 0, 0 } }, weights[2])
  end)

  it("gives the same output without the weights", function()
    for _, add_zero_attn in ipairs({ false, true }) do
      local attention = waves.fill(nn.MultiheadAttention(4, 2, { add_zero_attn = add_zero_attn }))
      local output, weights = attention(x, x, x, { is_causal = true, need_weights = false })
      checks.near(attention(x, x, x, { attn_mask = nn.Transformer.generate_square_subsequent_mask(3) }), output)
      assert.is_nil(weights)
    end
  end)

  it("names what does not fit", function()
    local attention = nn.MultiheadAttention(4, 2)
    checks.fails(function() nn.MultiheadAttention(4, 3) end, "embed_dim 4", "3 heads")
    checks.fails(function() attention(x, x[1], x[1]) end, "key f32[2, 4]", "(S, N, 4)")
    checks.fails(function() attention(x, x, x, tide.ones(3, 2):bool()) end, "key_padding_mask", "(2, 3)")
  end)
end)

describe("Transformer", function()
  it("gives PyTorch's result", function()
    local model = waves.fill(nn.Transformer(4, 2, 2, 2, 8, 0, { batch_first = true }))
    local padding = tide.tensor({ { false, false, true } })
    local y = model(wave({ 1, 3, 4 }, 0), wave({ 1, 2, 4 }, 1), {
      tgt_mask = nn.Transformer.generate_square_subsequent_mask(2),
      src_key_padding_mask = padding,
      memory_key_padding_mask = padding,
    })
    checks.near({ 0.37197, 0.32659, 0.32499, -0.75923, 0.37112, 0.32891, 0.32733, -0.75861 }, y:flatten(), 1e-4)
  end)

  it("stacks separate copies of a layer, which drop out only in training", function()
    local encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, 0.5, nn.GELU()), 2)
    local x = wave({ 5, 4 }, 0)
    assert.equal(24, #encoder:parameters())
    assert.is_false(tide.equal(encoder(x), encoder(x)))
    assert.is_true(tide.equal(encoder:eval()(x), encoder(x)))
  end)

  it("refuses an unknown activation", function()
    checks.fails(function() nn.TransformerDecoderLayer(4, 2, { activation = "swish" }) end, "activation", "swish")
  end)
end)

describe("multi_head_attention_forward", function()
  local forward = nn.functional.multi_head_attention_forward

  it("is the module, with its weights as arguments", function()
    local m = waves.fill(nn.MultiheadAttention(4, 2, { kdim = 3, vdim = 5, add_bias_kv = true }))
    local q, k, v = wave({ 2, 3, 4 }, 0), wave({ 6, 3, 3 }, 1), wave({ 6, 3, 5 }, 2)
    checks.near(m(q, k, v), (forward(q, k, v, 4, 2, nil, m.in_proj_bias, m.bias_k, m.bias_v, false, 0,
      m.out_proj.weight, m.out_proj.bias, { use_separate_proj_weight = true, q_proj_weight = m.q_proj_weight,
        k_proj_weight = m.k_proj_weight, v_proj_weight = m.v_proj_weight })))
  end)

  it("takes keys that are projected already", function()
    local function ripple(...) return (tide.arange(1, tide.empty(...):numel() + 1) * 0.7):sin():view(...) end
    local output, weights = forward(ripple(2, 1, 4), ripple(3, 1, 4), ripple(3, 1, 4), 4, 2, ripple(12, 4), ripple(12),
      nil, nil, true, 0, ripple(4, 4), nil, { static_k = ripple(2, 3, 2) })
    checks.near({ 0.683986, -1.092104, 1.374023, -1.497166 }, output[1][1], 1e-4)
    checks.near({ 0.430114, 0.276063, 0.136423, 0.157399 }, weights[1][2], 1e-4)
  end)
end)
