-- Trains a small GPT to predict the next character of a text, and prints a sample of what it writes.
local argparse = require("argparse")
local tide = require("tide")
local F = tide.nn.functional

local BATCH_SIZE, CONTEXT, PEAK_RATE = 32, 64, 3e-3
local HELD_OUT = 0.1 -- the share of the text, at its end, that is only tested on

local parser = argparse("train.lua", "Train a character-level GPT on a text.")
parser:argument("text", "A file in UTF-8.", "/usr/share/common-licenses/GPL-3")
parser:option("--steps", "Batches to train on.", "500", math.tointeger)
parser:option("--sample", "Characters to write afterwards.", "400", math.tointeger)
parser:option("--device", "Where to run: cpu or cuda.", "cpu")
parser:option("--seed", "The same seed gives the same run.", "1", math.tointeger)
parser:option("--out", "A file for the weights and the alphabet.")
local args = parser:parse()

-- Data

-- The text as ids, and the character that each id stands for.
local function read_characters(path)
  local file <close>, why = io.open(path, "rb")
  local text = file and file:read("a") or parser:error(why or path .. " is not a file")
  if (utf8.len(text) or 0) * HELD_OUT < CONTEXT + 1 then
    parser:error(("%s must be UTF-8, with at least %.0f characters"):format(path, (CONTEXT + 1) / HELD_OUT))
  end
  local ids, alphabet, id_of = {}, {}, {}
  for character in text:gmatch(utf8.charpattern) do
    if not id_of[character] then
      alphabet[#alphabet + 1] = character
      id_of[character] = #alphabet
    end
    ids[#ids + 1] = id_of[character]
  end
  return tide.tensor(ids, { device = args.device }), alphabet
end

-- The loss on a batch of passages from anywhere in `ids`.
local function random_loss(model, ids)
  local passages = ids[tide.randint(1, #ids - CONTEXT + 1, { BATCH_SIZE, 1 }) + tide.arange(CONTEXT + 1)]
  local logits = model(passages:narrow(2, 1, CONTEXT))
  return F.cross_entropy(logits:flatten(1, 2), passages:narrow(2, 2, CONTEXT):flatten())
end

-- Training

local function train(model, ids)
  local optimizer = tide.optim.AdamW(model:parameters(), { lr = PEAK_RATE, weight_decay = 0.1 })
  local schedule = tide.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, { total_steps = args.steps })
  local bar <close> = tide.progress(args.steps, "training")
  for _ = 1, args.steps do
    local loss = random_loss(model, ids)
    optimizer:zero_grad()
    loss:backward()
    tide.nn.utils.clip_grad_norm_(model:parameters(), 1)
    optimizer:step()
    schedule:step()
    bar:advance({ loss = loss })
  end
end

tide.manual_seed(args.seed)
local ids, alphabet = read_characters(args.text)
local tested = math.floor(#ids * HELD_OUT)
local training_ids, test_ids = table.unpack(ids:split({ #ids - tested, tested }))
local model = tide.models.gpt2({
  vocab_size = #alphabet, n_positions = CONTEXT, n_embd = 128, n_head = 4, n_layer = 3, dropout = 0.1,
}):to(args.device)
train(model, training_ids)

model:eval()
print(("held-out loss %.3f; guessing gives %.3f\n"):format(
  tide.no_grad(random_loss, model, test_ids):item(), math.log(#alphabet)))
for _, id in ipairs(model:generate(ids[{ { 1, 1 } }]:unsqueeze(1), args.sample, { temperature = 0.7 })[1]:tolist()) do
  io.write(alphabet[id])
end
print()
if args.out then
  tide.save({ weights = model:state_dict(), alphabet = alphabet }, args.out)
end
