-- Attention's kernels, on shapes that span several tiles.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local tide = require("tide")

local attention = tide.nn.functional.scaled_dot_product_attention

-- Of the largest magnitude. The 16-bit ones are about two roundings.
local TOLERANCES = { float64 = 1e-12, float32 = 1e-5, float16 = 1.5e-3, bfloat16 = 1.2e-2 }

local function random(dtype, ...)
  return tide.randn({ ... }):to(dtype)
end

-- The result of f(device, inputs...), and the gradients for `grad` if there is one.
local function run(f, device, dtype, inputs, grad)
  local moved = {}
  for i, x in ipairs(inputs) do
    moved[i] = x:to(dtype):to(device):detach():requires_grad_(grad ~= nil)
  end
  local y = f(device, table.unpack(moved))
  return { y, table.unpack(grad and tide.autograd.grad(y, moved, grad:to(dtype):to(device)) or {}) }
end

-- Against the CPU in float64.
local function check(f, inputs, grad)
  local dtype = inputs[1].dtype
  local expected = run(f, "cpu", "float64", inputs, grad)
  for i, actual in ipairs(run(f, "cuda", dtype, inputs, grad)) do
    local gap = (actual:cpu():double() - expected[i]):abs():max():item() / expected[i]:abs():max():item()
    assert(gap <= TOLERANCES[dtype], ("result %d is off by %g"):format(i, gap))
  end
end

local function check_shape(case)
  local dtype, heads, width = case.dtype, case.heads or 1, case.width
  local inputs = {
    random(dtype, heads, case.queries, width),
    random(dtype, heads, case.keys, width),
    random(dtype, heads, case.keys, case.value_width or width),
  }
  check(function(device, q, k, v)
    return attention(q, k, v, case.mask and case.mask:to(device), 0, case.is_causal)
  end, inputs, not case.is_forward and random(dtype, heads, case.queries, case.value_width or width) or nil)
end

gpu.need(describe, pending)("on a GPU, attention", function()
  before_each(function() tide.manual_seed(1) end)

  it("takes heads that are cut out of one projection", function()
    check(function(_, qkv)
      local q, k, v = table.unpack(qkv:unflatten(3, { 6, 64 }):transpose(2, 3):chunk(3, 2))
      return attention(q, k, v, { is_causal = true })
    end, { random("bfloat16", 1, 200, 6 * 64) }, random("bfloat16", 1, 2, 200, 64))
  end)

  it("lines unequal lengths up at their start, and pads odd widths", function()
    check_shape({ dtype = "float16", queries = 70, keys = 150, width = 20, value_width = 9, is_causal = true })
    check_shape({ dtype = "float16", queries = 150, keys = 37, width = 32, is_causal = true })
    check_shape({ dtype = "float32", queries = 70, keys = 81, width = 7, value_width = 10, is_causal = true })
  end)

  it("stays accurate where later keys outweigh earlier ones, and the values share an offset", function()
    local k = tide.randn({ 140, 64 }) * tide.linspace(0.1, 4, 140):unsqueeze(2)
    local inputs = { random("bfloat16", 70, 64), k:bfloat16(), random("bfloat16", 140, 64) + 30 }
    check(function(_, ...) return attention(...) end, inputs, random("bfloat16", 70, 64))
  end)

  it("takes wide heads", function()
    check_shape({ dtype = "bfloat16", queries = 66, keys = 70, width = 128, value_width = 72 })
    check_shape({ dtype = "float32", queries = 9, keys = 40, width = 100, value_width = 128 })
    check_shape({ dtype = "float64", queries = 20, keys = 40, width = 30, is_causal = true })
  end)

  it("adds a mask, which may hide whole tiles and whole rows", function()
    local mask = tide.randn({ 70, 90 })
    mask:narrow(2, 1, 66):narrow(1, 1, 20):fill_(-math.huge)
    mask[3]:fill_(-math.huge)
    check_shape({ dtype = "bfloat16", queries = 70, keys = 90, width = 16, mask = mask })
  end)

  it("shares weight evenly in a row that the lowest float masks", function()
    gpu.check_same(function(device)
      local q, mask = random("float32", 2, 8):to(device), tide.tensor({ { 0 }, { -3.4e38 } }):to(device)
      local v = random("float32", 5, 8):to(device):requires_grad_()
      local y = attention(q, v:detach(), v, mask)
      return y, tide.autograd.grad(y, { v }, q)[1]
    end)
  end)

  it("shares keys among grouped heads, however many heads there are", function()
    check(function(_, q, k, v) return attention(q, k, v, { enable_gqa = true }) end,
      { random("float32", 4, 3, 8), random("float32", 2, 5, 8), random("float32", 2, 5, 8) },
      random("float32", 4, 3, 8))
    check_shape({ dtype = "float16", heads = 67, queries = 2, keys = 3, width = 8, is_forward = true })
  end)

  it("splits long keys among blocks when there are few queries", function()
    local mask = tide.zeros({ 2, 400 })
    mask[1]:fill_(-math.huge)
    mask[2]:narrow(1, 1, 200):fill_(-math.huge)
    check_shape({ dtype = "float16", heads = 2, queries = 1, keys = 530, width = 24, is_forward = true })
    check_shape({ dtype = "bfloat16", queries = 2, keys = 400, width = 16, mask = mask, is_forward = true })
  end)

  it("stays finite on huge scores, and passes NaN on", function()
    local q = tide.tensor({ { 1e30 }, { -1e30 }, { 0 / 0 } }):cuda()
    local k, v = tide.tensor({ { 1.0 }, { 3.0 }, { 2.0 } }):cuda(), tide.tensor({ { 1.0 }, { 2.0 }, { 6.0 } }):cuda()
    checks.near({ { 2 }, { 1 }, { 0 / 0 } }, attention(q, k, v):cpu())
  end)
end)
