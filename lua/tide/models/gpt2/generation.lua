---Continuing sequences of ids, a token at a time.
local autograd = require("tide.autograd")
local core = require("tide.core")
local errors = require("tide.errors")
local signature = require("tide.signature")

local ops = core.functions
local generation = {}

local parse = signature("generate", {
  { "ids", "tensor" }, { "max_new_tokens", "integer", default = 20 }, "*",
  { "temperature", "number", optional = true }, { "top_k", "integer", optional = true },
  { "top_p", "number", optional = true }, { "eos_token_id", "integer", optional = true },
  { "on_token", "function", optional = true }, { "generator", "any", optional = true },
})

---@param args table<string, any>
local function check(args)
  local function require_that(holds, name, rule)
    errors.check(holds, "generate: %s is %s, but must be %s", name, errors.describe(args[name]), rule)
  end
  require_that(args.ids.ndim == 2 and args.ids:size(2) > 0, "ids", "of shape (N, T), with at least one token")
  require_that(args.max_new_tokens >= 0, "max_new_tokens", "at least 0")
  require_that(not args.temperature or args.temperature >= 0, "temperature", "at least 0")
  require_that(not args.top_k or args.top_k >= 1, "top_k", "at least 1")
  require_that(not args.top_p or args.top_p > 0 and args.top_p <= 1, "top_p", "in (0, 1]")
end

---@param logits tide.Tensor shape (N, vocabulary)
---@param args table<string, any>
---@return tide.Tensor # shape (N, 1)
local function choose(logits, args)
  if args.temperature == 0 or not (args.temperature or args.top_k or args.top_p) then
    return logits:argmax(2, { keepdim = true })
  end
  local candidates
  if args.top_k or args.top_p then
    logits, candidates = logits:topk(math.min(args.top_k or math.huge, logits:size(2)))
  end
  -- With the largest at 0, no temperature is small enough to overflow.
  logits = logits:double()
  local chances = ((logits - logits:amax(2, { keepdim = true })) / (args.temperature or 1)):softmax(2)
  if args.top_p then
    local likelier = chances:cumsum(2) - chances
    chances = chances:masked_fill(likelier:ge(args.top_p), 0)
  end
  local drawn = chances:multinomial(1, { generator = args.generator })
  return candidates and candidates:gather(2, drawn) or drawn
end

---Appends up to `max_new_tokens` to each row of `ids`: the likeliest, unless temperature, top_k or top_p is given.
---When the context is full, it starts again from its later half.
---@param model tide.models.GPT2
---@param ... any ids and max_new_tokens; by name, temperature, top_k, top_p, eos_token_id, on_token and generator
---@return tide.Tensor # `ids` and the new tokens
function generation.generate(model, ...)
  local args = parse(...)
  check(args)
  local _ <close> = autograd.no_grad()
  local context, cache, stop = model.config.n_positions, model:new_cache(), args.eos_token_id
  local function last(ids, count)
    return ids[{ {}, { -math.min(count, ids:size(2)), -1 } }]
  end

  local pieces, unseen, has_ended = { args.ids }, last(args.ids, context), nil
  for _ = 1, args.max_new_tokens do
    if cache.length == context then
      pieces = { ops.cat(pieces, 2) }
      cache, unseen = model:new_cache(), last(pieces[1], (context + 1) // 2)
    end
    unseen = choose(model:logits(model:features(unseen, cache):select(2, -1)), args)
    if stop then
      unseen = has_ended and unseen:masked_fill(has_ended, stop) or unseen
      has_ended = unseen:eq(stop)
    end
    pieces[#pieces + 1] = unseen
    if args.on_token then
      args.on_token(unseen:flatten())
    end
    if has_ended and has_ended:all():item() then
      break
    end
  end
  return ops.cat(pieces, 2)
end

return generation
