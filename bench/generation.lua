-- How near GPT-2's generation comes to the memory's bandwidth. Each token reads every weight once, so the floor is
-- the time that it takes to stream as many bytes.
--   build/tide bench/generation.lua [TOKENS]
local tide = require("tide")

local TOKENS, ROUNDS = math.tointeger(tonumber(arg[1] or "16")), 5

local model = tide.models.gpt2():eval()
local elements = -model.wpe.weight:numel() -- of which a token reads one row
for _, parameter in ipairs(model:parameters()) do
  elements = elements + parameter:numel()
end
local stream, prompt = tide.ones(elements), tide.ones(1, 1, { dtype = "int64" })

local function seconds(f, ...)
  local start = tide.time()
  f(...)
  return tide.time() - start
end

local floor, token = math.huge, math.huge
for _ = 1, ROUNDS do
  floor = math.min(floor, seconds(tide.amax, stream), seconds(tide.sum, stream), seconds(tide.dot, stream, stream))
  token = math.min(token, seconds(model.generate, model, prompt, TOKENS) / TOKENS)
end
local gigabytes = 4 * elements / 1e9
print(("%d threads read %.1f GB/s"):format(tide.get_num_threads(), gigabytes / floor))
print(("a token takes %.2f ms: %.1f GB/s, or %.0f%% of that"):format(1e3 * token, gigabytes / token,
  100 * floor / token))
