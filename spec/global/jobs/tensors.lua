-- Layouts, conversions, views, gradients and collectives, on any number of ranks.
package.path = "./?.lua;" .. package.path
local assert = require("luassert")
local spread = require("spec.support.spread")
local tide = require("tide")

local B, P, S = tide.sbp.broadcast, tide.sbp.partial_sum, tide.sbp.split
local RANK, SIZE, ALL = tide.env.get_rank(), tide.env.get_world_size(), tide.placement.all("cpu")
local T = tide.tensor

local function case(name, body)
  local ok, problem = xpcall(body, function(e) return debug.traceback(tostring(e), 2) end)
  if not ok then
    error(name .. ": " .. problem, 0)
  end
end

local function fails(f, text)
  local ok, problem = pcall(f)
  assert(not ok and problem:find(text, 1, true), ("expected %q, but got %s"):format(text, problem))
end

local function counting(...)
  return tide.arange(1.0, tide.empty(...):numel() + 1):view(...)
end

local placements = { ALL, tide.placement("cpu", { SIZE - 1 }) }
placements[#placements + 1] = SIZE >= 3 and tide.placement("cpu", { 2, 0 }) or nil
placements[#placements + 1] = SIZE == 4 and tide.placement("cpu", { { 0, 1 }, { 2, 3 } }) or nil

case("every conversion keeps the value, and gives each rank its piece", function()
  for _, x in ipairs({ counting(5, 3), counting(1, 2):long(), counting(0, 3), counting(3, 2):half() }) do
    spread.check_conversions(x, placements)
  end
end)

case("three rows", function()
  local x = T({ { 1.0, 2 }, { 3, 4 }, { 5, 6 } }, { placement = ALL, sbp = S(1) })
  assert.equal(({ { 3 }, { 2, 1 }, { 1, 1, 1 }, { 1, 1, 1, 0 } })[SIZE][RANK + 1], #x:to_local())
  assert.same({ 3, 4 }, x[2]:tolist())
  assert.equal(3.5, x:mean():item())
  assert.matches("5%.?0*, 6.*placement%(\"cpu\", {0.*sbp={split%(1%)}", tostring(x):gsub("\n", ""), nil)
  assert.is_true(x.is_global and x.is_distributed and x:type().is_distributed and not x:to_local().is_global)
  assert.is_true(x:to_consistent(nil, B).sbp == { B } and x:cpu().is_global)
  fails(function() return x + tide.ones(2) end, "to_global")
  fails(function() return x:data_ptr() end, "to_local")
  fails(function() return x:untyped_storage():nbytes() end, "to_local")
  fails(function() return x:to_global(nil, S(3)) end, "cannot split dim 3")
  fails(function() return x:to_sparse() end, "sparse")
end)

case("ops keep the layouts that need no communication", function()
  local function matrix(kind) return spread.over(counting(12, 12), ALL, { kind }) end
  for _, rule in ipairs({ { S(1), B, S(1) }, { B, S(2), S(2) }, { S(2), S(1), P }, { P, B, P }, { B, P, P } }) do
    assert.equal(rule[3], matrix(rule[1]):matmul(matrix(rule[2])).sbp[1])
  end
  local x = matrix(S(1))
  for kind, results in pairs({
    [S(1)] = { -x, x + x[{ {}, { 1, 1 } }], x:sum(2), x:softmax(2), x:view(-1), x:view(12, 3, 4), x:zeros_like() },
    [S(2)] = { x:t(), x:unsqueeze(1), x:expand(2, 12, 12), tide.stack({ x, x }) },
    [P] = { x:sum(), x:mean(1), matrix(P) * 2 - matrix(P) },
    [B] = { matrix(P):exp(), matrix(P) + 1, x:amax(1) },
  }) do
    for i, y in ipairs(results) do
      assert(y.sbp[1] == kind, ("result %d is %s, not %s"):format(i, y.sbp, kind))
    end
  end
end)

case("writes through views reach the base, and its other views", function()
  local function edit(x, w)
    x = x * 1
    local row, column = x[2], x[{ {}, 3 }]
    x[{ { 2, 4 }, { 2, 3 } }] = w
    row:mul_(2)
    x:t()[1]:sin_()
    x:view(-1):narrow(1, 4, 6):add_(1)
    x:diagonal():neg_()
    return x + column:unsqueeze(2) * row
  end
  local function run(x, w)
    local y = edit(x:requires_grad_(), w:requires_grad_())
    y:square():sum():backward()
    return y, x.grad, w.grad
  end
  local expected = { run(counting(5, 3) / 9, counting(3, 2)) }
  for _, where in ipairs(placements) do
    for _, layout in ipairs(spread.layouts(where, 2)) do
      local got = { run(spread.over(counting(5, 3) / 9, where, layout), spread.over(counting(3, 2), where, layout)) }
      assert(got[2].sbp == layout)
      for i, y in ipairs(got) do
        assert(tide.allclose(spread.gather(y), expected[i], 1e-4), spread.describe(layout))
      end
    end
  end
end)

case("gradients cross the casts as their duals", function()
  local weight = T({ 1.0, 10 }, { placement = ALL, sbp = B })
  for kind, expected in pairs({ [1] = { B, RANK == 0 and { 1, 10 } or { 0, 0 } }, [2] = { P, { 1, 10 } } }) do
    local x = tide.ones(2, { requires_grad = true })
    x:to_global(ALL, expected[1]):to_global(placements[2], S(1)):to_global(ALL, B):mul(weight):sum():backward()
    assert.same(expected[2], x.grad:tolist(), kind)
  end
  local whole = tide.ones(2, { placement = ALL, sbp = B, requires_grad = true })
  whole:to_local():mul(RANK + 1):sum():backward()
  assert.same({ SIZE * (SIZE + 1) / 2, SIZE * (SIZE + 1) / 2 }, whole.grad:to_local():tolist())
end)

case("ranks with different seeds draw what the first would alone", function()
  tide.manual_seed(7)
  local expected = { tide.randn(5, 3), tide.nn.functional.dropout(tide.ones(301, 3)) }
  tide.manual_seed(7 + RANK)
  assert(tide.equal(expected[1], spread.gather(tide.randn(5, 3, { placement = ALL, sbp = S(2) }))))
  local dropped = tide.nn.functional.dropout(tide.ones(301, 3, { placement = ALL, sbp = S(1) }))
  assert(tide.equal(expected[2], spread.gather(dropped)))
end)

case("BatchNorm uses the whole batch, however large its mean", function()
  local norm = tide.nn.BatchNorm1d(1):to_global(ALL, B)
  local y = norm(T({ { 10000.0 }, { 10001 }, { 10002 }, { 10003 } }, { placement = ALL, sbp = S(1) }))
  assert(tide.allclose(spread.gather(y):view(-1), T({ -1.3416, -0.4472, 0.4472, 1.3416 }), 1e-3))
  assert.near(1.06667, norm.running_var:item(), 1e-5)
end)

case("collectives", function()
  local comm, total, last = tide.comm, SIZE * (SIZE - 1) // 2, SIZE - 1
  local function each(f)
    local list = {}
    for rank = 0, last do
      list[rank + 1] = T({ f(rank) })
    end
    return list
  end
  local function same(expected, list) assert.same(tide.cat(expected):tolist(), tide.cat(list):tolist()) end
  assert.equal(total, comm.all_reduce(T({ RANK })):item())
  assert.equal(RANK == last and total or RANK, comm.reduce(T({ RANK }), last):item())
  assert.equal(last, comm.broadcast(T({ RANK }), last):item())
  same(each(function(r) return r end), comm.all_gather(each(function() return 0 end), T({ RANK })))
  assert.equal(RANK == last, comm.gather(T({ RANK }), nil, last) ~= nil)
  local doubles = RANK == last and each(function(r) return 2 * r end) or nil
  assert.equal(2 * RANK, comm.scatter(T({ 0 }), doubles, last):item())
  assert.equal(total * RANK, comm.reduce_scatter(T({ 0 }), each(function(r) return r * RANK end)):item())
  same(each(function(r) return 10 * r + RANK end), comm.all_to_all({}, each(function(r) return 10 * RANK + r end)))
  if RANK == 0 and SIZE > 1 then
    comm.send(counting(2, 3):t(), last)
  elseif RANK == last and SIZE > 1 then
    assert.same({ { 1, 4 }, { 2, 5 }, { 3, 6 } }, comm.recv(0):tolist())
  end
  comm.barrier()
end)

local function peak_of(f)
  collectgarbage()
  tide.reset_peak_memory_stats()
  local before = tide.memory_stats().allocated
  local result = f()
  return tide.memory_stats().peak - before, result
end

case("factories make pieces", function()
  local piece = peak_of(function() return tide.empty(240 // SIZE, 240) end)
  for _, name in ipairs({ "ones", "rand", "randn" }) do
    for _, dim in ipairs({ 1, -1 }) do
      tide.manual_seed(1)
      local peak, made = peak_of(function() return tide[name](240, 240, { placement = ALL, sbp = S(dim) }) end)
      local pieces = name == "ones" and 1 or dim == 1 and 2 or 5 -- draws are copied in, and may first be traded
      assert(peak < 1.1 * pieces * piece, name)
      tide.manual_seed(1)
      assert(tide.equal(tide[name](240, 240), spread.gather(made)))
    end
  end
  assert.equal(B, tide.ones(4, { device = ALL.device }).sbp[1])
end)

case("layers make pieces of what they would in one process", function()
  for _, make in ipairs({
    function(options) return tide.nn.Linear(4, 5, options) end,
    function(options) return tide.nn.BatchNorm1d(5, options) end,
    function(options) return tide.nn.Embedding(7, 4, 2, options) end,
    function(options) return tide.nn.LSTM(3, 4, options) end,
    function(options) return tide.nn.MultiheadAttention(4, 2, options) end,
    function(options) return tide.nn.Transformer(4, 2, 1, 1, 8, options) end,
  }) do
    tide.manual_seed(1)
    local expected = make():state_dict()
    for _, kind in ipairs({ B, S(1), S(2) }) do
      tide.manual_seed(1)
      for name, x in pairs(make({ placement = ALL, sbp = kind }):state_dict()) do
        assert(x.sbp[1] == (x.ndim < (kind.dim or 0) and B or kind), name)
        assert(tide.equal(expected[name], spread.gather(x)), name)
      end
    end
  end
  local peak = peak_of(function() return tide.nn.Linear(240, 240, false, { placement = ALL, sbp = S(1) }) end)
  assert(peak < 2.2 * 240 * 240 * 4 / SIZE) -- the draws are copied in
  fails(function() tide.nn.Linear(1, 1, { placement = ALL }) end, "Linear: placement and sbp must be given together")
  fails(function() tide.nn.ReLU({ placement = ALL }) end, "unknown option")
end)

case("an embedding whose rows are split is never whole", function()
  local ids, weights = T({ { 1, 4001, 7 }, { 2000, 7, 3000 } }), counting(2, 3, 16)
  local whole = counting(4001, 16):requires_grad_()
  local expected = tide.nn.functional.embedding(ids, whole, 3000)
  expected:backward(weights)
  for _, placement in ipairs(placements) do
    for _, layout in ipairs(spread.layouts(placement, 2)) do
      local rows, everywhere = table.move(layout, 2, #layout, 2, { S(1) }), placement.device
      local matrix = spread.over(whole:detach(), placement, rows):requires_grad_()
      local given = spread.over(ids, placement, table.move(layout, 1, 1, #layout, { layout[1] }))
      local peak, found = peak_of(function() return tide.nn.functional.embedding(given, matrix, 3000) end)
      assert(peak < 1.3 * 4001 * 16 * 4 / placement.shape[1])
      found:backward(weights:to(everywhere))
      assert(tide.equal(expected, spread.gather(found)) and tide.equal(whole.grad, spread.gather(matrix.grad)))
    end
  end
  local matrix = spread.over(whole:detach(), ALL, { S(1) })
  fails(function() tide.nn.functional.embedding(T({ 4002 }):to(ALL.device), matrix) end, "4002")
end)

case("a progress bar shows a tensor that rank 0 cannot read alone", function()
  local stream <close> = assert(io.tmpfile())
  local bar = tide.progress(1, { stream = stream })
  bar:advance({ loss = spread.over(counting(4), ALL, { S(1) }):sum() })
  bar:close()
  stream:seek("set")
  assert.equal(RANK == 0 and "loss 10" or nil, stream:read("a"):match("loss %d+"))
end)

case("image modules take a batch in any layout", function()
  local images, normalize = counting(5, 2, 2, 3):to("uint8"), tide.nn.CropMirrorNormalize({ output_layout = "NHWC" })
  for _, layout in ipairs({ B, S(1), S(2) }) do
    assert.same(images:tolist(), normalize(spread.over(images, ALL, { layout })):tolist())
  end
end)

case("sequences are packed and padded again", function()
  local rnn, x = tide.nn.utils.rnn, spread.over(counting(3, 2), ALL, { S(1) })
  local padded, lengths = rnn.pad_packed_sequence(rnn.pack_padded_sequence(x, { 1, 2, 1 }, true, false), true)
  assert.same({ { { 1, 0 }, { 3, 4 }, { 5, 0 } }, { 1, 2, 1 } }, { padded:tolist(), lengths:tolist() })
end)

case("a gradient must be given on the placement, unless it is a number", function()
  local x = spread.over(counting(4), ALL, { S(1) }):requires_grad_()
  local Local = tide.autograd.Function({
    forward = function(_, v) return v * 1 end,
    backward = function() return tide.ones(4) end,
  })
  fails(function() tide.autograd.grad(x + 1, x, tide.ones(4)) end, "f32[4] on cpu cannot be the gradient of")
  fails(function() tide.autograd.grad(Local(x):sum(), x) end, "f32[4] on cpu cannot be the gradient of")
  x:sum():backward(T(2.0))
  assert.same({ 2, 2, 2, 2 }, x.grad:tolist())
end)

if SIZE > 1 then
  case("ranks that disagree all learn who does, and can go on", function()
    local odd = RANK == 1
    fails(function() tide.ones(2, odd and 4 or 3):to_global(ALL, S(1)) end,
      "rank 1 has f32[2, 4], but rank 0 has f32[2, 3]")
    fails(function() tide.ones(odd and 9 or 1):to_global(ALL, S(1)) end, "rank 0 has f32[1], but its piece")
    fails(function() tide.ones(2):to_global(odd and placements[2] or ALL, B) end, "rank 1 asks for broadcast on cpu[")
    assert.equal(SIZE, tide.ones(1):to_global(ALL, P):item())
  end)
end
