-- Moving between devices, and what tide.cuda has for memory and streams.
local checks = require("spec.support.checks")
local files = require("spec.support.files")
local gpu = require("spec.support.gpu")
local tide = require("tide")

local cuda, nn = tide.cuda, tide.nn

local function counting(count)
  return tide.arange(1, count + 1):float()
end

describe("tide.cuda", function()
  it("allows TF32 nowhere until it is asked to", function()
    finally(function() cuda.allow_tf32(false) end)
    assert.same({ matmul = false, convolution = false }, cuda.allow_tf32())
    assert.same({ matmul = false, convolution = true }, cuda.allow_tf32({ convolution = true }))
    assert.same({ matmul = true, convolution = true }, cuda.allow_tf32(true))
  end)

  it("refuses a device that is no GPU, or is absent", function()
    checks.fails(function() cuda.synchronize("cpu") end, '"cpu" is not a CUDA device')
    checks.fails(function() cuda.Stream(99) end, "cuda:99 is not available")
  end)
end)

gpu.need(describe, pending)("on a GPU,", function()
  describe("a transfer", function()
    it("keeps values, dtypes and the order of dims, at every size", function()
      for _, rows in ipairs({ 0, 3, 9000 }) do
        local x = counting(rows * 4):view(rows, 4):t()
        local moved = x:cuda()
        assert.same({ "cuda:0", true }, { moved.device, moved:t():is_contiguous() })
        assert.is_true(tide.equal(x, moved:cpu()))
        assert.is_true(tide.equal(x[2]:long(), x[2]:to("cuda", "int64"):cpu()))
      end
    end)

    it("broadcasts and converts into a view, in both directions", function()
      local on_gpu, on_host = tide.zeros(2, 4, { device = "cuda" }), tide.zeros(2, 4, { dtype = "int32" })
      on_gpu:narrow(2, 2, 2):copy_(tide.tensor({ 5, 6 }))
      on_host:narrow(2, 1, 3):copy_(on_gpu[1]:narrow(1, 1, 3))
      assert.same({ { 0, 5, 6, 0 }, { 0, 5, 6, 0 } }, on_host:tolist())
    end)

    it("has taken the values when it returns, even from pinned memory", function()
      for _, x in ipairs({ counting(3), counting(50000), counting(3):pin_memory() }) do
        local moved = x:cuda({ non_blocking = true })
        x:zero_()
        assert.equal(3, moved[3]:item())
      end
    end)

    it("without blocking gives pinned memory, which waits when it is used", function()
      local x = (counting(3):cuda() * 2):to("cpu", { non_blocking = true })
      assert.is_true(x:is_pinned())
      assert.same({ 3, 5, 7 }, (x + 1):tolist())
    end)

    it("carries gradients back", function()
      local x = counting(2):requires_grad_()
      local y = x:cuda() * 3
      y:copy_(x * y:cpu())
      y:sum():backward()
      assert.same({ "cpu", { 6, 12 } }, { x.grad.device, x.grad:tolist() })
    end)

    it("takes sparse tensors", function()
      local x = tide.sparse_coo_tensor({ { 1, 3 } }, { 4.0, 5.0 }, { 3 })
      assert.same({ 4, 0, 5 }, x:cuda():to_dense():tolist())
      assert.same({ 4, 0, 5 }, x:cuda():cpu():to_dense():tolist())
    end)

    it("goes from one GPU to another", function()
      if cuda.device_count() < 2 then
        return pending("there is only one GPU")
      end
      local x = counting(6):view(2, 3):cuda() * 2
      local moved = x:narrow(2, 1, 2):to("cuda:1")
      x:zero_()
      assert.same({ { 3, 5 }, { 9, 11 } }, (moved + 1):tolist())
      checks.fails(function() return x + x:cuda(1) end, "is on cuda:1, but the first tensor is on cuda:0")
    end)
  end)

  describe("an op on several devices", function()
    it("is an error that names both", function()
      local x = tide.ones(2)
      checks.fails(function() return x:cuda() + x end, "add: other is on cpu, but the first tensor is on cuda:0")
      checks.fails(function() return tide.cat({ x, x:cuda() }) end, "is on cuda:0", "is on cpu")
      checks.fails(function() x[1]:add_(x[1]:cuda()) end, "is on cuda:0", "is on cpu")
    end)

    it("takes a tensor without dims on the CPU for a number", function()
      local two, x = tide.tensor(2.0):requires_grad_(), counting(2):cuda()
      local y = two * x + two
      y:sum():backward()
      assert.same({ "cuda:0", { 4, 6 }, 5 }, { y.device, y:tolist(), two.grad:item() })
    end)

    it("may take only the shape, dtype or device of the other", function()
      local x, model = counting(2), tide.ones(1, 2):double():cuda()
      assert.same({ "cuda:0", "cuda:0" }, { x:to(model).device, x:type_as(model).device })
      assert.same({ { 1, 2 } }, x:view_as(model):tolist())
      assert.same({ { 1, 2 } }, x:expand_as(model):tolist())
    end)
  end)

  describe("a module", function()
    it("moves with its ties, and its weights are saved and loaded on either device", function()
      local folder <close> = checks.temporary_folder()
      local path = folder.path .. "/weights"
      local model = nn.Sequential({ nn.Linear(2, 2), nn.Linear(2, 2) })
      model[2].weight = model[1].weight
      local weights = model[1].weight:tolist()
      tide.save(model:to("cuda"):state_dict(), path)
      assert.is_true(rawequal(model[1].weight, model[2].weight))
      assert.equal("cuda:0", tide.load(path, { device = "cuda" })["0.weight"].device)

      local other = nn.Sequential({ nn.Linear(2, 2), nn.Linear(2, 2) }):cuda()
      other:load_state_dict(tide.load(path))
      assert.same({ "cuda:0", weights }, { other[2].weight.device, other[2].weight:tolist() })
    end)
  end)

  describe("memory", function()
    local MB = 1 << 20

    local function block(megabytes)
      return tide.empty(megabytes * MB, { dtype = "uint8", device = "cuda" })
    end

    before_each(cuda.empty_cache)

    it("is counted, reused for other sizes, and given back", function()
      local before = cuda.memory_stats()
      do
        local _ <close> = block(64)
        assert.equal(before.allocated + 64 * MB, cuda.memory_allocated())
      end
      local reserved = cuda.memory_reserved()
      for _, sizes in ipairs({ { 20, 30 }, { 2, 62 } }) do
        local _ <close> = block(sizes[1])
        local _ <close> = block(sizes[2])
        assert.equal(reserved, cuda.memory_reserved())
      end
      cuda.empty_cache()
      assert.same({ before.allocated, before.reserved }, { cuda.memory_allocated(), cuda.memory_reserved() })
    end)

    it("does not pile up as garbage", function()
      local kept = block(256)
      cuda.reset_peak_memory_stats()
      local before = cuda.memory_allocated()
      for _ = 1, 100 do
        block(8)
      end
      assert.is_true(cuda.max_memory_allocated() - before < 0.25 * kept:numel())
    end)

    it("runs out with an error that gives the sizes, once garbage and the cache are gone", function()
      local free = cuda.mem_get_info() // MB
      block(free // 2)
      local most = block(free * 3 // 4)
      checks.fails(function() block(free // 2) end, "out of memory on cuda:0: cannot allocate", "MB in use")
      assert.equal(7, most[1]:fill_(7):item())
    end)

    it("is given back when the driver needs it for a kernel's code", function()
      if not gpu.is_simulated() then
        return pending("filling a real GPU would starve its other users")
      end
      assert.same({ "-2.0\n", 0 }, { checks.run([[
        local tide = require("tide")
        local x = tide.tensor(2.0):cuda()
        tide.empty((tide.cuda.mem_get_info()), { dtype = "uint8", device = "cuda" })
        print(x:neg():item())
      ]]) })
    end)
  end)

  describe("a stream", function()
    it("is current inside its scope", function()
      local side = cuda.Stream()
      assert.equal(side, cuda.stream(side, cuda.current_stream))
      assert.equal(cuda.default_stream(), cuda.current_stream())
      assert.are_not.equal(side, cuda.Stream())
    end)

    it("waits for the work that made a tensor, and for that which still reads it", function()
      local x, side = counting(3):cuda() * 2, cuda.Stream()
      local y = cuda.stream(side, tide.add, x, 1)
      x:zero_()
      assert.same({ 0, 0, 0 }, x:tolist())
      assert.same({ 3, 5, 7 }, y:tolist())
    end)

    it("keeps memory from being reused while it reads it", function()
      local y
      do
        local x <close> = counting(3):cuda()
        y = cuda.stream(cuda.Stream(), tide.add, x, 1)
      end
      assert.same({ 9, 9, 9 }, tide.full({ 3 }, 9.0, { device = "cuda" }):tolist())
      assert.same({ 2, 3, 4 }, y:tolist())
    end)

    it("waits for a conversion that follows a copy, though it has waited for the copy", function()
      local pinned, wide = counting(3):pin_memory(), tide.zeros(3, { dtype = "float64", device = "cuda" })
      cuda.stream(cuda.Stream(), wide.copy_, wide, pinned, { non_blocking = true })
      pinned:cuda()
      assert.same({ 1, 2, 3 }, wide:tolist())
    end)

    it("has events, which can be timed", function()
      local start, finish = cuda.Event():record(), cuda.Event()
      checks.fails(function() start:elapsed_time(finish) end, "must have been recorded")
      counting(1000):cuda():exp_()
      assert.is_true(start:elapsed_time(finish:record()) >= 0)
      assert.is_true(finish:query())
    end)
  end)

  describe("the cache of kernels", function()
    it("is used by later runs, mended if it is damaged, and done without if it cannot be written", function()
      local caches <close> = checks.temporary_folder()
      local function run(home)
        local code = 'print(require("tide").tensor(2.0):cuda():neg():item())'
        assert.same({ "-2.0\n", 0 }, { checks.run(code, "XDG_CACHE_HOME=" .. home) })
        return files.shell("ls -i %s/tide/kernels", caches.path)
      end
      local listing = run(caches.path)
      assert.equal(listing, run(caches.path))
      local path = caches.path .. "/tide/kernels/" .. listing:match("%x+$")
      local code = files.read(path)
      files.write(path, code:sub(1, 100))
      run(caches.path)
      assert.is_true(#files.read(path) > 100)
      run("/dev/null")
    end)
  end)

  describe("a DataLoader", function()
    it("pins its batches if it is asked to", function()
      local scratch <close> = checks.temporary_folder()
      local folder = scratch.path .. "/records"
      local writer = tide.data.RecordWriter(folder)
      writer:write({ x = tide.tensor({ 1.0, 2.0 }) })
      writer:close()
      for _, source in ipairs({
        tide.data.RecordDataset(folder, { { "x", shape = { 2 } } }), tide.data.TensorDataset(counting(2):view(1, 2)),
      }) do
        local x = tide.data.DataLoader(source, 1, { pin_memory = true }):batches()()
        assert.same({ true, { { 1, 2 } } }, { x:is_pinned(), x:cuda():tolist() })
      end
    end)
  end)
end)
