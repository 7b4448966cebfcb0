local checks = require("spec.support.checks")
local tide = require("tide")

local function grid() return tide.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, { dtype = "int16" }) end
local function blank(dtype) return tide.empty(0, { dtype = dtype or "int16" }) end

describe("a storage", function()
  it("is the whole block behind a view, in elements or in bytes", function()
    local x = grid()
    local typed, bytes = x[2]:storage(), x[2]:untyped_storage()
    assert.same({ 6, 12, 2, "int16", "cpu" },
      { #typed, typed:nbytes(), typed:element_size(), typed.dtype, typed.device })
    assert.same({ 12, 12, "uint8" }, { bytes:size(), bytes:nbytes(), bytes.dtype })
    assert.same({ 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6, 0 }, bytes:tolist())
    assert.same({ 3, 6 }, { x[2]:storage_offset(), x[2]:data_ptr() - bytes:data_ptr() })
    assert.is_true(typed == bytes and typed ~= typed:clone() and tide.is_storage(typed) and not tide.is_storage(x))
    assert.equal("storage(int16, size 6, cpu)", tostring(typed))
  end)

  it("shares writes with its tensors, and the tape notices them", function()
    local x = grid()
    x:storage()[-1] = 9
    x:untyped_storage()[2] = 1
    assert.same({ { 257, 2, 3 }, { 4, 5, 9 } }, x:tolist())
    x:storage():copy_(tide.arange(6):storage())
    assert.same({ { 0, 1, 2 }, { 3, 4, 5 } }, x:tolist())

    local w = tide.ones(2, { requires_grad = true })
    local loss = (w * w):sum()
    w:untyped_storage():fill_(0)
    assert.same({ 0, 0 }, w:tolist())
    checks.fails(function() loss:backward() end, "changed")
  end)

  it("outlives its tensor, and its tensors outlive it", function()
    local storage, y
    do
      local x <close> = grid()
      storage = x:storage()
    end
    assert.equal(6, storage[6])
    do
      local closing <close> = storage
      y = blank():set_(closing)
    end
    assert.same({ 1, 2, 3, 4, 5, 6 }, y:tolist())
    checks.fails(function() local _ = storage[1] end, "closed")
  end)

  it("keeps a block of bools to 0 and 1", function()
    local flags = tide.zeros(2, { dtype = "bool" })
    flags:untyped_storage():fill_(7)
    assert.same({ "\1\1", 1 }, { flags:tobytes(), flags:untyped_storage()[1] })
    checks.fails(function() blank("uint8"):set_(flags:untyped_storage()) end, "holds bool")
    checks.fails(function() blank("bool"):set_(tide.UntypedStorage({ 2, 3 })) end, "neither is bool")
  end)

  it("refuses what lies outside it", function()
    local storage, count = grid():storage(), 0
    for _ in ipairs(storage) do count = count + 1 end
    assert.equal(6, count)
    checks.fails(function() storage[7] = 1 end, "7")
    checks.fails(function() local _ = storage[0] end, "count from 1")
    checks.fails(function() storage:copy_(tide.UntypedStorage(1)) end, "size 1", "size 6")
    checks.fails(function() storage:resize_(1) end, '"resize_"')
    checks.fails(function() storage.nbytes() end, "colon")
  end)
end)

describe("set_", function()
  it("shows a tensor, a storage, a window on either, or nothing", function()
    local x, y = grid(), blank()
    assert.is_true(rawequal(y, y:set_(x.T)) and y:is_set_to(x.T) and not y:is_set_to(x))
    assert.same({ { 2, 4 }, { 3, 5 } }, y:set_(x:storage(), 1, { 2, 2 }, { 1, 2 }):tolist())
    assert.same({ { 5 }, { 6 } }, y:set_(x[2], { storage_offset = 1, size = { 2, 1 } }):tolist())
    y:zero_()
    assert.same({ { 1, 2, 3 }, { 4, 0, 0 } }, x:tolist())
    assert.same({}, y:set_():tolist())
  end)

  it("reads an untyped storage as any dtype, and still sees overlaps", function()
    local bytes = tide.UntypedStorage({ 0, 0, 192, 63, 9 })
    assert.same({ 1.5 }, blank("float32"):set_(bytes):tolist())

    local wide = tide.arange(4096, { dtype = "int64" })
    local narrow = blank("int16"):set_(wide:untyped_storage(), 8192, { 2048 })
    local expected = narrow:tolist()
    assert.same(expected, wide:narrow(1, 2049, 2048):copy_(narrow):tolist())
  end)

  it("refuses a window that leaves the storage, and changes nothing", function()
    local storage, y = grid():storage(), blank()
    checks.fails(function() y:set_(storage, 1, { 6 }) end, "needs 14 bytes, but the storage has 12")
    checks.fails(function() y:set_(storage, -1, { 1 }) end, "negative")
    checks.fails(function() y:set_(storage, 5, { 2 }, { -1 }) end, "negative")
    checks.fails(function() y:set_(storage, 0, { 5 }, { 1 << 62 }) end, "overflows")
    checks.fails(function() y:set_(storage, math.maxinteger, { 2 }) end, "overflows")
    checks.fails(function() y:set_(storage, 0, { 2, 2 }, { 1 }) end, "equally long")
    checks.fails(function() y:set_(storage, 0, { "2" }) end, "integers")
    checks.fails(function() y:set_(storage, 1) end, "size is missing")
    checks.fails(function() y:set_(tide.ones(2)) end, "holds float32")
    checks.fails(function() y:set_({ 1 }) end, "a storage or a tensor")
    assert.equal(0, y:numel())
  end)

  it("never drops a gradient silently", function()
    local w = tide.ones(2, { requires_grad = true })
    checks.fails(function() w:set_(tide.zeros(3)) end, "no_grad")
    checks.fails(function() tide.zeros(3):set_(w) end, "no_grad")
    tide.no_grad(w.set_, w, tide.zeros(3))
    assert.same({ true, 3 }, { w.requires_grad, #w })
  end)
end)

describe("as_strided", function()
  local function six() return tide.arange(1.0, 7, { requires_grad = true }) end

  it("looks anywhere into the storage, by default from the tensor's own offset", function()
    local x = grid()
    assert.same({ { 1, 3, 5 }, { 2, 4, 6 } }, x:as_strided({ 2, 3 }, { 1, 2 }):tolist())
    assert.same({ 4, 6 }, x[2]:as_strided({ 2 }, { 2 }):tolist())
    assert.equal(2, x[2]:as_strided({}, {}, 1):item())
    x:as_strided({ 2 }, { 4 }):zero_()
    assert.same({ { 0, 2, 3 }, { 4, 0, 6 } }, x:tolist())
  end)

  it("sees a convolution's result in row-major order", function()
    local y = tide.nn.functional.conv2d(tide.randn(1, 2, 3, 3), tide.randn(4, 2, 2, 2))
    local expected = y:tolist()[1][1][1]
    assert.same(expected, y:as_strided({ 2 }, { 1 }):tolist())
  end)

  it("gives each element of its input a gradient for each time that it is shown", function()
    for expected, view in pairs({
      [{ 0, 1, 2, 2, 1, 0 }] = function(x) return x[{ { 2, 6 } }]:as_strided({ 3, 2 }, { 1, 1 }) end,
      [{ 0, 0, 1, 1, 0, 0 }] = function(x) return x[{ { 3, 4 } }]:as_strided({ 4 }, { 1 }, 1) end,
      [{ 0, 1, 0, 1, 0, 0 }] = function(x) return x:expand(3, 6):as_strided({ 2 }, { 2 }, 1) end,
    }) do
      local x = six()
      view(x):sum():backward()
      assert.same(expected, x.grad:tolist())
    end
  end)

  it("lets a gradient through a write", function()
    local x = six()
    local y = x:clone()
    y:as_strided({ 2 }, { 3 }, 1):mul_(5)
    y:sum():backward()
    assert.same({ 1, 5, 1, 1, 5, 1 }, x.grad:tolist())
  end)

  it("never leaves the storage", function()
    local x = grid()
    checks.fails(function() x[2]:as_strided({ 4 }, { 1 }) end, "needs 7 elements", "has 6")
    checks.fails(function() x:as_strided({ 2 }, { -1 }, 3) end, "negative")
    checks.fails(function() x:as_strided({ 2 }, { 1 }, -1) end, "negative")
    checks.fails(function() x:as_strided({ 5 }, { 1 << 62 }) end, "overflows")
    checks.fails(function() x:as_strided({ 2, 2 }, { 1 }) end, "got 1 strides")
    assert.equal(0, x:as_strided({ 0 }, { 1 }, 100):numel())
  end)
end)
