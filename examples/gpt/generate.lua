-- Continues a text with a pretrained GPT-2, printing each token as it comes.
local argparse = require("argparse")
local tide = require("tide")

local parser = argparse("generate.lua", "Continue a text with GPT-2.")
parser:argument("prompt", "The start of the text.", "The tide rises, the tide falls,")
parser:option("--model", "A name on huggingface.co, or a folder.", "openai-community/gpt2")
parser:option("--tokens", "The most tokens to add.", "100", math.tointeger)
parser:option("--temperature", "Higher is wilder; 0 always takes the likeliest token.", "0.8", tonumber)
parser:option("--top-k", "Choose among this many of the likeliest tokens.", "50", math.tointeger)
parser:option("--top-p", "And among the fewest whose chances add up to this.", nil, tonumber)
parser:option("--device", "Where to run: cpu or cuda.", "cpu")
parser:option("--seed", "The same seed gives the same text.", "1", math.tointeger)
local args = parser:parse()

local tokenizer = tide.models.gpt2_tokenizer(args.model)
local model = tide.models.gpt2({ weights = args.model }):to(args.device)

-- GPT-2 learned that a document starts after the end of another.
local prompt = tide.tensor({ args.prompt == "" and { tokenizer.eos_token_id } or tokenizer:encode(args.prompt) })

tide.manual_seed(args.seed)
io.stdout:setvbuf("no")
io.write(args.prompt)
local started_at = tide.time()
local ids = model:generate(prompt:to(args.device), args.tokens, {
  temperature = args.temperature,
  top_k = args.top_k,
  top_p = args.top_p,
  eos_token_id = tokenizer.eos_token_id,
  on_token = function(id) io.write(tokenizer:decode(id)) end,
})
local count = ids:size(2) - prompt:size(2)
print(("\n\n%d tokens, %.0f a second"):format(count, count / (tide.time() - started_at)))
