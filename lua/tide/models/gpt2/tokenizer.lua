---GPT-2's byte-level byte-pair encoding, with ids that count from 1.
local rex = require("rex_pcre2")
local core = require("tide.core")
local errors = require("tide.errors")
local hub = require("tide.models.hub")
local signature = require("tide.signature")

-- Words -----------------------------------------------------------------------------------------------------------

local PCRE2 = rex.flags()

---Merges never cross the ends of these matches. White space is spelled out, because PCRE2's \s has U+180E too.
local WORD = rex.new((([['(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^_\p{L}\p{N}]+|[_]+(?![^_])|[_]+]])
  :gsub("_", [[\t-\r\x{85}\p{Z}]])), PCRE2.UTF)

---Tokens are spelled with a printable character for each byte: itself, or else the next from U+0100 on.
local LETTER_OF_BYTE, BYTE_OF_LETTER = {}, {}
local spare = 0x100
for byte = 0, 255 do
  local is_printable = byte >= 0x21 and byte <= 0x7E or byte >= 0xA1 and byte ~= 0xAD
  local letter = utf8.char(is_printable and byte or spare)
  spare = is_printable and spare or spare + 1
  LETTER_OF_BYTE[string.char(byte)], BYTE_OF_LETTER[letter] = letter, string.char(byte)
end

-- Merging ---------------------------------------------------------------------------------------------------------

---@param heap integer[]
---@param value integer
local function push(heap, value)
  local at = #heap + 1
  while at > 1 and heap[at // 2] > value do
    heap[at], at = heap[at // 2], at // 2
  end
  heap[at] = value
end

---@param heap integer[] not empty
---@return integer smallest
local function pop(heap)
  local smallest, value = heap[1], table.remove(heap)
  local at, count = 1, #heap
  while 2 * at <= count do
    local child = 2 * at < count and heap[2 * at + 1] < heap[2 * at] and 2 * at + 1 or 2 * at
    if heap[child] >= value then
      break
    end
    heap[at], at = heap[child], child
  end
  heap[at] = count > 0 and value or nil
  return smallest
end

local PLACE_BITS = 32

---Joins the neighbours of lowest rank, leftmost first, until none have one. A heap keeps a long word from
---taking quadratic time.
---@param word string
---@param ranks table<string, integer> by the two tokens, with a space between them
---@return string[] tokens
local function merge(word, ranks)
  local tokens, before, after, heap = {}, {}, {}, {}
  for at = 1, #word do
    tokens[at], before[at], after[at] = LETTER_OF_BYTE[word:sub(at, at)], at - 1, at + 1
  end
  local function rank_at(at)
    return tokens[at] and tokens[after[at]] and ranks[tokens[at] .. " " .. tokens[after[at]]]
  end
  local function consider(at)
    local rank = rank_at(at)
    if rank then
      push(heap, rank << PLACE_BITS | at)
    end
  end

  for at = 1, #word do
    consider(at)
  end
  while #heap > 0 do
    local entry = pop(heap)
    local at = entry & (1 << PLACE_BITS) - 1
    if rank_at(at) == entry >> PLACE_BITS then -- or else an earlier merge took one of the two
      local right = after[at]
      tokens[at], tokens[right] = tokens[at] .. tokens[right], false
      after[at], before[after[right]] = after[right], at
      consider(before[at])
      consider(at)
    end
  end

  local merged = {}
  for _, token in ipairs(tokens) do
    merged[#merged + 1] = token or nil
  end
  return merged
end

-- The tokenizer ---------------------------------------------------------------------------------------------------

---@class tide.models.Tokenizer
---@field vocab_size integer
---@field eos_token_id integer? that of "<|endoftext|>"
---@field package ids table<string, integer> by spelling
---@field package texts string[] by id
---@field package ranks table<string, integer>
---@field package specials table<string, integer> the ids of texts that stand for themselves wherever they are
---@field package special_pattern? userdata
local Tokenizer = { __name = "Tokenizer" }
Tokenizer.__index = Tokenizer

---@param self tide.models.Tokenizer
---@param text string without special tokens
---@param ids integer[] added to
---@param known table<string, integer[]> the ids of words that were seen before
local function encode_words(self, text, ids, known)
  for word in rex.gmatch(text, WORD, nil, PCRE2.NO_UTF_CHECK) do
    local word_ids = known[word]
    if not word_ids then
      word_ids = {}
      for i, token in ipairs(merge(word, self.ranks)) do
        word_ids[i] = self.ids[token] or errors.raise("encode: the vocabulary has no token for %q, in %q", token, word)
      end
      known[word] = word_ids
    end
    table.move(word_ids, 1, #word_ids, #ids + 1, ids)
  end
end

local encode_args = signature("encode", { { "text", "string" } })

---@param ... any text, in UTF-8
---@return integer[] ids
function Tokenizer:encode(...)
  local text, ids, known = encode_args(...).text, {}, {}
  local length, fault = utf8.len(text)
  errors.check(length, "encode: the text is not UTF-8 at byte %d", fault)
  if not self.special_pattern then
    encode_words(self, text, ids, known)
    return ids
  end
  for plain, special in rex.split(text, self.special_pattern) do
    encode_words(self, plain, ids, known)
    ids[#ids + 1] = self.specials[special]
  end
  return ids
end

local decode_args = signature("decode", { { "ids", "integer|list|tensor" } })

---A token may hold part of a character, so the result is UTF-8 only where the ids end at a whole one.
---@param ... any an id, or an array or a tensor of them with one dim
---@return string
function Tokenizer:decode(...)
  local ids, parts = decode_args(...).ids, {}
  ids = core.is_tensor(ids) and ids:tolist() or ids
  for i, id in ipairs(type(ids) == "table" and ids or { ids }) do
    parts[i] = self.texts[id] or errors.raise("decode: item %d is %s, which is not an id\n  ids are in 1..%d", i,
      errors.describe(id), self.vocab_size)
  end
  return table.concat(parts)
end

-- Reading tokenizer.json ------------------------------------------------------------------------------------------

---@param value any
---@return table # empty unless `value` is a table
local function fields(value)
  return type(value) == "table" and value or {}
end

---@param self tide.models.Tokenizer
---@param added table
---@param add fun(text: any, id: any): integer
local function read_specials(self, added, add)
  local texts = {}
  for i, token in ipairs(added) do
    texts[i] = fields(token).content
    local id = add(texts[i], fields(token).id)
    self.specials[texts[i]] = id
  end
  table.sort(texts, function(a, b) return #a > #b end)
  for i, text in ipairs(texts) do
    texts[i] = text:gsub(".", function(byte) return ("\\x%02x"):format(byte:byte()) end)
  end
  self.special_pattern = #texts > 0 and rex.new(table.concat(texts, "|")) or nil
end

local source_args = signature("gpt2_tokenizer", { { "source", "string" } })

---The tokenizer in a tokenizer.json: that file, a folder that has it, or a name on the hub.
---@param ... any source
---@return tide.models.Tokenizer
local function gpt2_tokenizer(...)
  local saved, path = hub.read_json(source_args(...).source, "tokenizer.json")
  local function require_that(holds, what)
    if not holds then
      errors.raise("gpt2_tokenizer: %s does not describe GPT-2's kind of tokenizer\n  %s", path, what)
    end
  end
  local model, splitter = fields(saved.model), fields(saved.pre_tokenizer)
  require_that(type(model.vocab) == "table" and type(model.merges) == "table", "it has no vocab or no merges")
  require_that(splitter.type == "ByteLevel" and not splitter.add_prefix_space and splitter.use_regex ~= false
    and not saved.normalizer, "it needs the plain ByteLevel pre_tokenizer, and no normalizer")

  local self = setmetatable({ ids = {}, texts = {}, ranks = {}, specials = {}, vocab_size = 0 }, Tokenizer)
  local function add(text, id)
    require_that(type(text) == "string" and text ~= "" and math.type(id) == "integer" and id >= 0,
      "each token needs a text and a whole number")
    self.texts[id + 1], self.vocab_size = text, math.max(self.vocab_size, id + 1)
    return id + 1
  end
  for token, id in pairs(model.vocab) do
    self.ids[token] = add(tostring(token):gsub(utf8.charpattern, BYTE_OF_LETTER), id)
  end
  for rank, pair in ipairs(model.merges) do
    local text = type(pair) == "table" and ("%s %s"):format(pair[1], pair[2]) or tostring(pair)
    local left, right = text:match("^([^ ]+) ([^ ]+)$")
    if not (self.ids[left] and self.ids[right] and self.ids[left .. right]) then
      require_that(false, ('merge %d, "%s", does not join two tokens of the vocab into a third'):format(rank, text))
    end
    self.ranks[text] = rank
  end
  read_specials(self, fields(saved.added_tokens), add)
  self.eos_token_id = self.specials["<|endoftext|>"]
  return self
end

return { gpt2_tokenizer = gpt2_tokenizer }
