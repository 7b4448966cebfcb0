-- Published weights against the transformers library. It downloads them, so `make examples` runs this, not `make test`.
local checks = require("spec.support.checks")
local tide = require("tide")

local PROMPT = "The tide rises, the tide falls, the twilight darkens"

-- The logits are at these { position, id }.
local PLACES = { { 1, 1 }, { 1, 263 }, { 4, 14 }, { 6, 30001 }, { 9, 1001 }, { 11, 12 }, { 11, 50257 } }
local EXPECTED = {
  ["openai-community/gpt2"] = {
    logits = { -36.28741, -32.17397, -89.3145, -109.04603, -78.08677, -71.18924, -77.38776 },
    sequel = ", the sun rises, the moon rises, the stars rise, the planets rise, the stars rise",
  },
  ["distilbert/distilgpt2"] = {
    logits = { -31.69213, -28.79033, -64.03773, -72.33147, -61.20675, -51.53022, -57.36925 },
    sequel = "." .. ("\n"):rep(19),
  },
}

local tokenizer = tide.models.gpt2_tokenizer("openai-community/gpt2")

for name, expected in pairs(EXPECTED) do
  it(name .. " gives PyTorch's logits and greedy text", function()
    local model, ids = tide.models.gpt2({ weights = name }), tide.tensor({ tokenizer:encode(PROMPT) })
    local logits = tide.no_grad(model, ids)[1]
    for i, place in ipairs(PLACES) do
      checks.near(expected.logits[i], logits[place], 1e-3)
    end
    assert.equal(PROMPT .. expected.sequel, tokenizer:decode(model:generate(ids, 20)[1]))
  end)
end

it("the tokenizer gives Hugging Face's ids, plus 1", function()
  for text, ids in pairs({
    ["I'll say they've won't, IT'S 'd"] = { 41, 1184, 911, 485, 1054, 1840, 471, 12, 7284, 7, 51, 706, 68 },
    ["a   b \n\n\tc  "] = { 65, 221, 221, 276, 221, 629, 198, 67, 221, 221 },
    ["naïve 東京 ٣½ 🌊"] = { 2617, 38777, 10546, 252, 110, 12860, 106, 18924, 97, 23142, 12521, 235, 233 },
    ["x\u{A0}\u{A0}y\u{180E}\u{180E} z"] = { 88, 1850, 1850, 89, 158, 255, 237, 158, 255, 237, 1977 },
    ["one <|endoftext|> two"] = { 506, 221, 50257, 735 },
  }) do
    assert.same(ids, tokenizer:encode(text))
    assert.equal(text, tokenizer:decode(ids))
  end
end)
