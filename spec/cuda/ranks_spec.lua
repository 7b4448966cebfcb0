-- Global tensors on GPUs, over NCCL. The scripts in spec/global/jobs hold the checks.
local checks = require("spec.support.checks")
local gpu = require("spec.support.gpu")
local ranks = require("spec.support.ranks")
local tide = require("tide")

gpu.need(describe, pending)("global tensors on GPUs", function()
  local is_simulated = tide.cuda.get_device_name() == "Simulated GPU"
  local with_mpi = ranks.need_mpi(it, pending)

  local function with_gpus(count)
    return (is_simulated or tide.cuda.device_count() >= count) and with_mpi
      or function(name) pending(("%s (skipped: it needs %d GPUs)"):format(name, count)) end
  end

  local function run(count, words, variables)
    return ranks.shell(("env %s %s"):format(variables or "TIDE_SIMULATED_GPUS=" .. count,
      count == 1 and arg[-1] .. " " .. words or ranks.command(count, arg[-1] .. " " .. words)))
  end

  local function check(count, job, variables)
    local folder <close> = checks.temporary_folder()
    assert.same({ "", 0 }, { run(count, ("spec/global/jobs/%s.lua %s"):format(job, folder.path), variables) })
  end

  it("work in a world of one, which loads neither NCCL nor MPI", function()
    check(1, "gpus")
    local output = checks.run([[
      local tide = require("tide")
      local x = tide.ones(2, { placement = tide.placement.all("cuda"), sbp = tide.sbp.partial_sum })
      print(tide.comm.all_reduce(x:to_global(nil, tide.sbp.broadcast):to_local()):sum():item())
      local loaded = io.open("/proc/self/maps"):read("a")
      print(loaded:find("libnccl") or loaded:find("libmpi"))]])
    assert.equal("2.0\nnil\n", output)
  end)

  for _, count in ipairs({ 2, gpu.is_thorough and 4 or 3 }) do
    with_gpus(count)(("convert and communicate on %d"):format(count), function() check(count, "gpus") end)
  end

  with_gpus(2)("train as one process does", function() check(2, "gpu_training") end)

  if gpu.is_thorough then
    for _, ops in ipairs({ "^[a-c]", "^[d-l]", "^[m-p]", "^[^a-p]" }) do
      with_gpus(2)("give what one process does under every layout, for the ops " .. ops, function()
        assert.matches("%d+ ops agree", (run(2, ("spec/global/jobs/registry.lua '%s' '{ 0, 1 }' cuda"):format(ops))))
      end)
    end
  end

  with_mpi("go through the host if the ranks share a GPU", function()
    for _, job in ipairs({ "gpus", "gpu_training" }) do
      check(2, job, "TIDE_SIMULATED_GPUS=1 CUDA_VISIBLE_DEVICES=0")
    end
  end)

  with_mpi("never wait for the GPU in a data-parallel step", function()
    if not is_simulated then
      return pending("only the simulator counts calls")
    end
    local folder <close> = checks.temporary_folder()
    local function waits_in(steps)
      local job = ([[%s -e '
        local gpus = tide.placement.all("cuda")
        local model = tide.nn.Linear(3, 2, { placement = gpus, sbp = tide.sbp.broadcast })
        local optimizer = tide.optim.SGD(model:parameters(), 0.1):shard_state()
        for _ = 1, %d do
          model(tide.ones(4, 3, { placement = gpus, sbp = tide.sbp.split(1) })):square():mean():backward()
          optimizer:step()
        end']]):format(arg[-1], steps)
      local output, status = ranks.shell(
        ranks.command(1, ("env -u TIDE_CUDA_UNCACHED TIDE_SIMULATOR_COUNTS=%s/counts %s : -n 1 %s")
          :format(folder.path, job, job)))
      assert(status == 0, output)
      return dofile(folder.path .. "/counts").waits
    end
    assert.equal(waits_in(1), waits_in(4))
  end)

  local SUM = "tide.comm.all_reduce(tide.ones(1):cuda()):item() "

  with_gpus(2)("end the job if a rank exits early", function()
    local output, status = run(2, ("-e '%s if tide.env.get_rank() == 1 then os.exit(0) end %s'"):format(SUM, SUM))
    assert.is_true(status ~= 0 and status ~= 124, output)
    assert.matches("rank 1 has exited", output)
  end)

  for trait, message in pairs({ refuses = "ncclCommInitRank failed", breaks = "the connection was lost" }) do
    with_mpi(("end the job if NCCL %s, even when the error is caught"):format(trait), function()
      if not is_simulated then
        return pending("only the simulator fails on demand")
      end
      local output, status = run(2, ("-e 'print(pcall(function() %s end))'"):format(SUM),
        "TIDE_SIMULATOR_NCCL=" .. trait)
      assert.is_true(status ~= 0 and status ~= 124, output)
      assert.matches(message, output)
    end)
  end
end)
