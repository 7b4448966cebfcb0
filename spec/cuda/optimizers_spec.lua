-- The updates of many tensors at once, and that a step never waits for the GPU.
local gpu = require("spec.support.gpu")
local map = require("spec.support.map")
local tide = require("tide")

-- Parameters of the given sizes, with gradients.
local function parameters(device, dtype, sizes)
  return map(sizes, function(size)
    local param = tide.nn.Parameter(tide.randn({ size }):to(dtype):to(device))
    param.grad = tide.randn({ size }):to(dtype):to(device)
    return param
  end)
end

-- From empty to several blocks, and more of them than one launch takes.
local function many_sizes()
  local sizes = { 0, 2051, 1024 }
  for i = 4, 170 do
    sizes[i] = i % 7
  end
  return sizes
end

gpu.need(describe, pending)("on a GPU,", function()
  describe("an optimiser", function()
    it("updates each of many tensors once, by its own count of steps", function()
      gpu.check_same(function(device)
        local params = parameters(device, "float32", many_sizes())
        local optimizer, late_grad = tide.optim.AdamW(params, { lr = 0.1 }), params[2].grad
        params[2].grad = nil
        optimizer:step()
        params[2].grad = late_grad
        optimizer:step()
        return tide.cat(params), tide.stack(map(params, function(param) return optimizer.state[param].step end))
      end)
    end)

    it("keeps float32 state for 16-bit parameters", function()
      gpu.check_same(function(device)
        local params = parameters(device, "bfloat16", { 1030, 3 })
        local optimizer = tide.optim.SGD(params, { lr = 0.1, momentum = 0.9, dampening = 0.5 })
        optimizer:step()
        optimizer:step()
        return tide.cat(params), optimizer.state[params[1]].momentum_buffer
      end)
    end)

    it("takes a parameter that starts anywhere, and a gradient in another layout", function()
      gpu.check_same(function(device)
        local whole = tide.randn({ 1201 }):to(device)
        local param = tide.nn.Parameter(whole:narrow(1, 2, 1200):view(30, 40))
        param.grad = tide.randn({ 40, 30 }):to(device):t()
        tide.optim.AdamW({ param }, { lr = 0.1 }):step()
        return whole, param
      end)
    end)

    it("clips, schedules, steps and averages without waiting", function()
      local function waits(steps)
        local counts = gpu.count(pending, ([[
          local model, swa = tide.nn.Linear(3, 2):cuda(), tide.optim.swa_utils
          local optimizer = tide.optim.AdamW(model:parameters())
          local scheduler = tide.optim.lr_scheduler.StepLR(optimizer, 1)
          local equal = swa.AveragedModel(model, { device = "cuda" })
          local decaying = swa.AveragedModel(model, { multi_avg_fn = swa.get_ema_multi_avg_fn() }):cuda()
          model.weight.grad = model.weight:detach():clone()
          for _ = 1, %d do
            tide.nn.utils.clip_grad_norm_(model:parameters(), 1)
            optimizer:step()
            scheduler:step()
            equal:update_parameters(model)
            decaying:update_parameters(model)
          end]]):format(steps))
        return counts and counts.waits
      end
      assert.equal(waits(1), waits(4))
    end)
  end)

  it("the norm of gradients takes many tensors, of mixed dtypes", function()
    gpu.check_same(function(device)
      local params = parameters(device, "float32", many_sizes())
      table.insert(params, 2, parameters(device, "bfloat16", { 1500 })[1])
      return tide.nn.utils.clip_grad_norm_(params, 1), params[3].grad
    end)
  end)
end)
