local checks = require("spec.support.checks")
local tide = require("tide")
local data, nn = tide.data, tide.nn

local function ids(count)
  return data.TensorDataset(tide.arange(1, count + 1))
end

-- The first field of each batch of one pass, as lists.
local function epoch(loader, most)
  local batches = {}
  for x in loader:batches() do
    batches[#batches + 1] = x:tolist()
    if #batches == most then
      break
    end
  end
  return batches
end

local function joined(batches, into)
  into = into or {}
  for _, batch in ipairs(batches) do
    table.move(batch, 1, #batch, #into + 1, into)
  end
  return into
end

local function sorted(list)
  table.sort(list)
  return list
end

local function lua_dataset(length, sample)
  return setmetatable({}, { __len = function() return length end, __index = function(_, i) return sample(i) end })
end

describe("DataLoader", function()
  it("gives each field as a result, with a short last batch unless it is dropped", function()
    local rows = data.TensorDataset(tide.arange(10):view(5, 2), tide.arange(1, 6))
    local loader, seen = data.DataLoader(rows, 2), {}
    for x, y in loader:batches() do
      seen[#seen + 1] = { x:tolist(), y:tolist() }
    end
    assert.same({ { { { 0, 1 }, { 2, 3 } }, { 1, 2 } }, { { { 4, 5 }, { 6, 7 } }, { 3, 4 } }, { { { 8, 9 } }, { 5 } } },
      seen)
    assert.equal(3, #loader)
    loader = data.DataLoader(ids(5), { batch_size = 2, drop_last = true })
    assert.same({ 2, { { 1, 2 }, { 3, 4 } } }, { #loader, epoch(loader) })
    assert.same({ 0, {} }, { #data.DataLoader(ids(0)), epoch(data.DataLoader(ids(0), { shuffle = true })) })
  end)

  it("shuffles each epoch anew, by its seed or else by manual_seed", function()
    local function orders(manual_seed, seed)
      tide.manual_seed(manual_seed)
      local loader = data.DataLoader(ids(20), { batch_size = 3, shuffle = true, seed = seed })
      return { joined(epoch(loader)), joined(epoch(loader)) }
    end
    local first = orders(1)
    assert.same(first, orders(1))
    assert.are_not.same(first, orders(2))
    assert.same(orders(1, 7), orders(2, 7))
    assert.are_not.same(first[1], first[2])
    assert.same(tide.arange(1, 21):tolist(), sorted(first[2]))
  end)

  it("follows a sampler, whose draws come from the seed too", function()
    assert.same({ { 3, 3 }, { 1 } }, epoch(data.DataLoader(ids(4), 2, false, { 3, 3, 1 })))
    local function weighted()
      return data.DataLoader(ids(3),
        { batch_size = 400, seed = 1, sampler = data.WeightedRandomSampler({ 3, 0, 1 }, 400) })
    end
    local loader = weighted()
    local first = epoch(loader)
    checks.near({ 300, 0, 100 }, tide.tensor(first[1]):bincount(), 35)
    assert.same({ 1, first }, { #loader, epoch(weighted()) })
    assert.are_not.same(first, epoch(loader))
    checks.fails(function() epoch(data.DataLoader(ids(2), { sampler = { 1, 0 } })) end, "item 2 is 0", "1..2")
  end)

  it("starts a new epoch after a break, or the one that it is told", function()
    local loader = data.DataLoader(ids(9), { batch_size = 3, shuffle = true })
    epoch(loader, 1)
    local second = epoch(loader)
    assert.same({ 3, 3 }, { #second, loader.epoch })
    loader:set_epoch(2)
    assert.same(second, epoch(loader))
  end)

  it("shares an epoch among ranks without losing or repeating a sample", function()
    for _, length in ipairs({ 2, 11, 12 }) do
      local all = {}
      for rank = 0, 2 do
        tide.manual_seed(rank)
        local loader = data.DataLoader(ids(length), { batch_size = 2, shuffle = true, rank = rank, world_size = 3 })
        local batches = epoch(loader)
        assert.equal(#loader, #batches)
        joined(batches, all)
      end
      assert.same(tide.arange(1, length + 1):tolist(), sorted(all))
    end
    local options = { batch_size = 2, drop_last = true, world_size = 3 }
    assert.same({ { 1, 4 } }, epoch(data.DataLoader(ids(11), options)))
  end)

  it("gives a Lua data set distinct, repeatable draws, and leaves tide's generator alone", function()
    local function draws(num_workers)
      local noise = lua_dataset(8, function() return { tide.rand({}) } end)
      local loader = data.DataLoader(noise, { batch_size = 2, seed = 5, num_workers = num_workers })
      return joined(epoch(loader), joined(epoch(loader)))
    end
    local before, distinct = tide.get_rng_state(), {}
    local first = draws(4)
    assert.same(before:tolist(), tide.get_rng_state():tolist())
    for _, draw in ipairs(first) do
      assert.is_nil(distinct[draw])
      distinct[draw] = true
    end
    assert.equal(16, #first)
    assert.same(first, draws(1))
  end)

  it("resumes training to bit-equal weights, with shuffling, noise and momentum", function()
    local noisy = lua_dataset(7, function(i) return { tide.randn(3) + i, tide.tensor({ i / 7 }) } end)
    local function train(seed, steps, saved)
      tide.manual_seed(seed)
      local model = nn.Linear(3, 1)
      local parts = {
        model, tide.optim.SGD(model:parameters(), { lr = 0.01, momentum = 0.9 }),
        data.DataLoader(noisy, { batch_size = 3, shuffle = true }),
      }
      for i, state in ipairs(saved or {}) do
        parts[i]:load_state_dict(state)
      end
      while true do
        for x, y in parts[3]:batches() do
          parts[2]:zero_grad()
          nn.functional.mse_loss(model(x), y):backward()
          parts[2]:step()
          steps = steps - 1
          if steps == 0 then
            return checks.through_file({ model:state_dict(), parts[2]:state_dict(), parts[3]:state_dict() })
          end
        end
      end
    end
    local whole = train(1, 10)[1].weight:tobytes()
    assert.equal(whole, train(2, 6, train(1, 4))[1].weight:tobytes())
    assert.equal(whole, train(2, 7, train(1, 3))[1].weight:tobytes())
  end)

  it("refuses a state from other settings, and stays where it was", function()
    local loader = data.DataLoader(ids(6), 2)
    checks.fails(function() loader:load_state_dict(data.DataLoader(ids(6), 3):state_dict()) end, "batch_size was 3")
    checks.fails(function() loader:load_state_dict(data.DataLoader(ids(7), 2):state_dict()) end, "length was 7")
    checks.fails(function() loader:load_state_dict({}) end, "not a DataLoader's state")
    assert.equal(3, #epoch(loader))
  end)

  it("gives the same batch again after an error, with the generator put back", function()
    local fails = true
    local flaky = lua_dataset(2, function(i) return not (fails and i == 2) and { i } or error("flaky") end)
    local next_batch, before = data.DataLoader(flaky, { seed = 1 }):batches(), tide.get_rng_state():tolist()
    assert.same({ 1 }, next_batch():tolist())
    assert.is_false(pcall(next_batch))
    assert.same(before, tide.get_rng_state():tolist())
    fails = false
    assert.same({ 2 }, next_batch():tolist())
    assert.is_nil(next_batch())
  end)

  it("collates tensors, numbers, booleans, strings and tables of them", function()
    local function sample(i)
      return { tide.full({ 2 }, i), i / 2, { name = "n" .. i, is_odd = i == 1, pair = { i, -i } } }
    end
    local x, half, more = data.DataLoader({ sample(1), sample(2) }, 2):batches()()
    assert.same({ { { 1, 1 }, { 2, 2 } }, { 0.5, 1 }, "float32" }, { x:tolist(), half:tolist(), half.dtype })
    assert.same({ { "n1", "n2" }, { true, false }, { -1, -2 } },
      { more.name, more.is_odd:tolist(), more.pair[2]:tolist() })
    assert.same({ { 7, 8 } }, epoch(data.DataLoader({ 7, 8 }, 2)))
  end)

  it("names the samples that cannot be collated, unless a collate_fn takes them", function()
    local ragged = { { tide.ones(2) }, { tide.ones(3) } }
    checks.fails(function() epoch(data.DataLoader(ragged, 2)) end, "sample[1] is f32[2]", "f32[3] in number 2")
    checks.fails(function() epoch(data.DataLoader({ { 1, 2 }, { 1 } }, 2)) end, "sample[2]", "nil in number 2")
    local function lengths(samples)
      return #samples[1][1], #samples[2][1]
    end
    assert.same({ 2, 3 }, { data.DataLoader(ragged, { batch_size = 2, collate_fn = lengths }):batches()() })
    local rows = data.TensorDataset(tide.ones(2, 4))
    assert.same({ 4, 4 }, { data.DataLoader(rows, { batch_size = 2, collate_fn = lengths }):batches()() })
  end)

  it("refuses a sample with a field that the loop would not get", function()
    checks.fails(function() epoch(data.DataLoader({ { 1, mask = 2 } })) end, "its field mask")
    checks.fails(function() epoch(data.DataLoader({ { [1] = 1, [3] = 2 } })) end, "its field 3")
    assert.equal(2, select("#", data.DataLoader({ table.pack(1, 2) }):batches()()))
  end)

  it("explains bad options and wrong uses", function()
    checks.fails(function() data.DataLoader(ids(2), 0) end, "batch_size", "not 0")
    checks.fails(function() data.DataLoader(ids(2), { rank = 2, world_size = 2 }) end, "from 0 to 1, not 2")
    checks.fails(function() data.DataLoader(ids(2), { num_workers = -1 }) end, "num_workers")
    checks.fails(function() data.DataLoader("photos") end, "`#d`", "photos")
    checks.fails(function() data.DataLoader(ids(2)).batches() end, "colon")
    checks.fails(function() for _ in data.DataLoader(ids(2)) do end end, "loader:batches()")
    checks.fails(function() for _ in ipairs(data.DataLoader(ids(2))) do end end, "loader:batches()")
    checks.fails(function() epoch(data.DataLoader(lua_dataset(2, function() end))) end, "sample 1", "nil")
  end)
end)

describe("TensorDataset", function()
  it("counts from 1, and ends like an array", function()
    local rows = ids(3)
    assert.same({ 3, 1, 3 }, { #rows, rows[1][1]:item(), rows[-1][1]:item() })
    assert.is_nil(rows[4])
    checks.fails(function() return rows[0] end, "count from 1")
    checks.fails(function() data.TensorDataset(tide.ones(2), tide.ones(3)) end, "f32[2] has 2 rows", "f32[3]")
  end)
end)

describe("Subset and random_split", function()
  it("select by position, also when nested", function()
    local inner = data.Subset(ids(9), tide.tensor({ 9, 7, 5 }))
    assert.same({ { 5, 9, 9 } }, epoch(data.DataLoader(data.Subset(inner, { -1, 1, 1 }), 3)))
    assert.equal(7, inner[2][1]:item())
    checks.fails(function() data.Subset(ids(9), { 1, 0 }) end, "item 2", "1..9")
  end)

  it("deal every sample once, by counts or by fractions", function()
    local splits, all = data.random_split(ids(11), { 0.3, 0.3, 0.4 }), {}
    assert.same({ 4, 3, 4 }, { #splits[1], #splits[2], #splits[3] })
    for _, split in ipairs(splits) do
      joined(epoch(data.DataLoader(split)), all)
    end
    assert.same(tide.arange(1, 12):tolist(), sorted(all))
    local function first(seed)
      return data.random_split(ids(30), { 10, 20 }, tide.Generator():manual_seed(seed))[1].indices
    end
    assert.same(first(1), first(1))
    assert.are_not.same(first(1), first(2))
    checks.fails(function() data.random_split(ids(11), { 5, 5 }) end, "add up to 11", "sum is 10")
  end)
end)

describe("ConcatDataset", function()
  local function numbers(first, last) return data.TensorDataset(tide.arange(first, last + 1)) end

  it("gives each data set's samples in turn, in the loader's order", function()
    local middle = data.Subset(numbers(1, 9), { 4, 5 })
    local whole = data.ConcatDataset({ numbers(1, 3), {}, middle, { { 6 } } })
    assert.same({ 6, 4, 6 }, { #whole, whole[4][1]:item(), whole[-1][1] })
    local loader = data.DataLoader(whole, { batch_size = 4, sampler = { 5, 1, 6, 4, 3, 2 } })
    assert.same({ { 5, 1, 6, 4 }, { 3, 2 } }, epoch(loader))
  end)

  it("refuses what is not a list of data sets", function()
    checks.fails(function() data.ConcatDataset({}) end, "empty")
    checks.fails(function() data.ConcatDataset({ 3 }) end, "ConcatDataset", "but is 3")
  end)
end)
