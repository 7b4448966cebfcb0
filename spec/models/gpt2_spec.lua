local checks = require("spec.support.checks")
local files = require("spec.support.files")
local json = require("dkjson")
local tide = require("tide")
local waves = require("spec.support.waves")

local gpt2 = tide.models.gpt2

local function tiny()
  return waves.fill(gpt2({ vocab_size = 6, n_positions = 8, n_embd = 8, n_layer = 2, n_head = 2 }))
end

describe("gpt2", function()
  local model, ids = tiny(), tide.tensor({ { 1, 4, 3, 6 }, { 2, 2, 5, 1 } })

  it("gives the logits that transformers gives", function()
    checks.near({ -0.08816, -0.16219, -0.14073, 0.40591, -0.04947, 0.72794 }, model(ids)[{ 1, -1 }], 1e-4)
  end)

  it("gives the same in pieces with a cache", function()
    local cache, pieces = model:new_cache(), {}
    for i, piece in ipairs(ids:split({ 1, 2, 1 }, 2)) do
      pieces[i] = model(piece, cache)
    end
    checks.near(model(ids), tide.cat(pieces, 2))
  end)

  it("leaves a cache usable after refusing a call", function()
    local cache = model:new_cache()
    model(ids:narrow(2, 1, 3), cache)
    checks.fails(function() model(ids:narrow(1, 1, 1), cache) end, "holds 2 sequences, but 1")
    checks.fails(function() model(tide.ones(2, 6):long(), cache) end, "9 tokens", "context of 8")
    checks.fails(function() tiny()(ids, cache) end, "another model")
    checks.near(model(ids):narrow(2, 4, 1), model(ids:narrow(2, 4, 1), cache))
  end)

  it("loads a folder as transformers saves it, or a lone file", function()
    local folder <close> = checks.temporary_folder()
    local state = { ["transformer.h.0.attn.bias"] = tide.ones(1, 1, 8, 8) }
    for key, value in pairs(model:state_dict()) do
      state["transformer." .. key] = value
    end
    local path = folder.path .. "/model.safetensors"
    tide.save(state, path)
    files.write(folder.path .. "/config.json", '{ "n_head": 2, "n_inner": null }')
    checks.near(model(ids), gpt2({ weights = folder.path })(ids))
    checks.near(model(ids), gpt2({ weights = path, n_head = 2 })(ids))
    checks.fails(function() gpt2({ weights = path }) end, "n_head is missing")
    checks.fails(function() gpt2({ weights = folder.path, n_layer = 3 }) end, "missing keys", "h.2.ln_1.weight")

    files.write(folder.path .. "/config.json", '{ "activation_function": "relu" }')
    checks.fails(function() gpt2({ weights = folder.path }) end, "activation_function = relu")
    files.write(folder.path .. "/config.json", "{ cut short")
    checks.fails(function() gpt2({ weights = folder.path }) end, "config.json does not hold a JSON object")
  end)
end)

describe("generate", function()
  local start = tide.tensor({ { 1 } })

  -- Whatever it has read, the chances of ids 1 to 4 are 0.1, 0.5, 0.15 and 0.25.
  local loaded = gpt2({ vocab_size = 4, n_positions = 3, n_embd = 2, n_layer = 1, n_head = 1 })
  function loaded.logits(_, features)
    return tide.tensor({ 0.1, 0.5, 0.15, 0.25 }):log():expand(#features, 4)
  end

  local function shares(options)
    tide.manual_seed(1)
    local drawn = loaded:generate(start:expand(4000, 1), 1, options):narrow(2, 2, 1)
    return drawn:eq(tide.arange(1, 5)):float():mean(1)
  end

  it("takes the likeliest token each time, unless told to sample", function()
    local model, expected = tiny(), tide.tensor({ { 1, 4 }, { 5, 2 } })
    local ids = model:generate(expected, 7)
    for _ = 1, 7 do
      expected = tide.cat({ expected, model(expected):narrow(2, -1, 1):argmax(3) }, 2)
    end
    assert.same(expected:tolist(), ids:tolist())
    checks.near({ 0, 1, 0, 0 }, shares({ temperature = 0 }))
  end)

  it("samples by temperature, top_k and top_p", function()
    checks.near({ 0.1, 0.5, 0.15, 0.25 }, shares({ temperature = 1 }), 0.03)
    checks.near({ 0.029, 0.725, 0.065, 0.181 }, shares({ temperature = 0.5 }), 0.03)
    checks.near({ 0, 2 / 3, 0, 1 / 3 }, shares({ top_k = 2 }), 0.03)
    checks.near({ 0, 5 / 9, 1 / 6, 5 / 18 }, shares({ top_p = 0.8 }), 0.03)
    checks.near({ 0, 1, 0, 0 }, shares({ top_p = 0.01, top_k = 99 }))
  end)

  it("goes on past the end of the context, and reports each token", function()
    local seen = {}
    local ids = loaded:generate(start:expand(1, 5), 6, { on_token = function(id) seen[#seen + 1] = id:item() end })
    assert.same({ { 1, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2 } }, ids:tolist())
    assert.same({ 2, 2, 2, 2, 2, 2 }, seen)
  end)

  it("pads rows that have ended, and stops when all have", function()
    tide.manual_seed(1)
    local has_ended = loaded:generate(start:expand(20, 1), 1000, { temperature = 1, eos_token_id = 2 }):eq(2)
    assert.is_true(tide.equal(has_ended, has_ended:cumsum(2):gt(0)))
    assert.equal(1, has_ended:all(1):sum():item())
  end)

  it("refuses settings out of range", function()
    checks.fails(function() loaded:generate(start, { top_p = 0 }) end, "top_p is 0")
    checks.fails(function() loaded:generate(start[1]) end, "ids is i64[1]", "(N, T)")
  end)
end)

describe("gpt2_tokenizer", function()
  local folder, tokenizer

  -- The ids, from 1, are the places in this list. "Ġ" spells a space, and "Ã©" the two bytes of "é".
  local TOKENS = { "a", "b", "s", "'", "1", "Ġ", "Ã", "©", "aa", "ab", "Ġa", "'s", "Ã©", "ĠĠ", "a1", "aÃ©" }

  setup(function()
    local vocab = {}
    for id, token in ipairs(TOKENS) do
      vocab[token] = id - 1
    end
    folder = checks.temporary_folder()
    files.write(folder.path .. "/tokenizer.json", json.encode({
      added_tokens = { { id = #TOKENS, content = "<|endoftext|>" } },
      pre_tokenizer = { type = "ByteLevel" },
      model = { vocab = vocab, merges = { "a b", "a a", "Ġ a", { "'", "s" }, "Ã ©", "Ġ Ġ", "a 1", "a Ã©" } },
    }))
    tokenizer = tide.models.gpt2_tokenizer(folder.path)
  end)

  teardown(function() local _ <close> = folder end)

  it("merges by rank and from the left, within words, and decodes back", function()
    for text, ids in pairs({
      [""] = {},
      aab = { 1, 10 },
      aaa = { 9, 1 },
      a1 = { 1, 5 },
      ["aé"] = { 16 },
      ["a's"] = { 1, 12 },
      ["a   a  "] = { 1, 14, 11, 14 },
      ["<|endoftext|>a <|endoftext|>"] = { 17, 1, 6, 17 },
    }) do
      assert.same(ids, tokenizer:encode(text))
      assert.equal(text, tokenizer:decode(ids))
    end
    assert.same({ 17, 17 }, { tokenizer.vocab_size, tokenizer.eos_token_id })
    assert.equal("ab a", tokenizer:decode(tide.tensor({ 10, 11 })))
  end)

  it("refuses bad text, ids and files", function()
    checks.fails(function() tokenizer:encode("ab\xFF") end, "not UTF-8 at byte 3")
    checks.fails(function() tokenizer:encode("z") end, 'no token for "z"')
    checks.fails(function() tokenizer:decode({ 1, 0 }) end, "item 2 is 0", "1..17")
    local path = files.write(folder.path .. "/other.json", '{ "model": { "vocab": {} } }')
    checks.fails(function() tide.models.gpt2_tokenizer(path) end, "other.json", "no merges")
    files.write(path,
      '{ "pre_tokenizer": { "type": "ByteLevel" }, "model": { "vocab": { "a": 0 }, "merges": ["a a"] } }')
    checks.fails(function() tide.models.gpt2_tokenizer(path) end, 'merge 1, "a a"')
  end)
end)
