-- Expanded and empty tensors have any size for no memory, and must not turn that into endless work.
local checks = require("spec.support.checks")
local core = require("tide.core")
local tide = require("tide")

describe("a view with more elements than memory has bytes", function()
  local vast = tide.tensor({ 1.0, 2.0 }):expand(1 << 50, 2)

  it("is refused by kernels, compiled or not", function()
    checks.fails(function() vast:sum() end, "too large to compute with")
    checks.fails(function() tide.compile(function() return (vast * 2):sum() end)() end, "too large to compute with")
    checks.fails(function() vast:t():matmul(vast) end, "out of memory")
  end)

  it("can still be indexed", function()
    assert.same({ { 2, 1 } }, vast:gather(2, tide.tensor({ { 2, 1 } })):tolist())
    assert.same({ { 1, 2 } }, vast[tide.tensor({ 1 << 49 })]:tolist())
  end)

  it("ends a composite's loop at the first error", function()
    checks.fails(function() core.op("fill_diagonal")(vast, 0, true) end, "out of memory")
  end)

  it("cannot be cut into more tensors than would fit", function()
    local count = tide.limit_memory(math.maxinteger) // 16
    checks.fails(function() vast:narrow(1, 1, count):unbind() end, "no room for a list")
  end)
end)

describe("an empty tensor with a vast dim", function()
  it("does not fill Lua's heap", function()
    checks.fails(function() tide.empty(1 << 25, 1 << 25, 0):tolist() end, "no room for 1125899906842624 empty tables")
    checks.fails(function() tide.nn.LSTM(3, 2)(tide.empty(1 << 40, 0, 3)) end, "LSTM", "steps")
  end)
end)

describe("a vast number", function()
  it("is not believed as the length of a list", function()
    local liar = setmetatable({}, { __len = function() return 1 << 40 end })
    checks.fails(function() tide.nn.UpsamplingBilinear2d(liar, 2) end, "size must be")
  end)

  it("overflows at once as the order of a derivative", function()
    assert.equal(math.huge, math.abs(core.op("psi")(tide.tensor(0.5), 1e18):item()))
  end)
end)
