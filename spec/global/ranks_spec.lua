-- Global tensors on real processes. The scripts in jobs/ hold the checks, and can also be run by hand.
local ranks = require("spec.support.ranks")
local tide = require("tide")

local with_mpi = ranks.need_mpi(it, pending)
local FASHION_MNIST = "/usr/share/datasets/fashion-mnist/"

local function on(count)
  return count == 1 and it or with_mpi
end

local function losses_in(output)
  local losses = {}
  for loss in output:gmatch("loss (%S+)") do
    losses[#losses + 1] = tonumber(loss)
  end
  return losses
end

local function assert_same_losses(expected, actual, count)
  expected, actual = losses_in(expected), losses_in(actual)
  assert.same({ count, count }, { #expected, #actual })
  assert.is_true(expected[count] < expected[1])
  for step, loss in ipairs(expected) do
    assert.near(loss, actual[step], 1e-4)
  end
end

describe("global tensors", function()
  local folder
  setup(function() folder = ranks.shell("mktemp -d"):match("%S+") end)
  teardown(function() ranks.shell("rm -rf " .. folder) end)

  -- A sanitizer makes everything many times slower, so it gets a part of the ops, and the long runs are left out.
  local ops = ranks.is_sanitized and "'^[bc]'" or "''"
  local unless_sanitized = ranks.is_sanitized and function() end or with_mpi
  for count = ranks.is_sanitized and 3 or 2, 3 do
    with_mpi(("give what one process does for every op and layout, on %d ranks"):format(count), function()
      assert.matches("%d+ ops agree", ranks.check(count, "spec/global/jobs/registry.lua " .. ops))
    end)
  end

  unless_sanitized("multiply matrices under every pair of layouts on a 2x2 mesh", function()
    assert.matches("1 ops agree", ranks.check(4, "spec/global/jobs/registry.lua '^product$' '{ { 0, 1 }, { 2, 3 } }'"))
  end)

  for _, count in ipairs({ 1, 3, not ranks.is_sanitized and 4 or nil }) do
    on(count)(("convert, view and communicate on %d"):format(count), function()
      assert.equal("", ranks.check(count, "spec/global/jobs/tensors.lua"))
    end)
  end

  for _, count in ipairs({ 2, 3, 1 }) do
    on(count)(("train, load data, and resume from other runs' files on %d"):format(count), function()
      assert.equal("", ranks.check(count, "spec/global/jobs/training.lua " .. folder))
    end)
  end

  for _, name in ipairs({ "tensor_parallel", "pipeline" }) do
    with_mpi(("run the example %s as one process does"):format(name), function()
      local script = ("examples/global/%s.lua"):format(name)
      assert_same_losses(ranks.check(1, script), ranks.check(2, script), 10)
    end)
  end

  unless_sanitized("take 20 steps of the demo as one process does", function()
    if not require("lfs").attributes(FASHION_MNIST) then
      return pending("Fashion-MNIST is not installed")
    end
    ranks.check(1, ("records pack %strain-images-idx3-ubyte.gz %s/train --labels %strain-labels-idx1-ubyte.gz")
      :format(FASHION_MNIST, folder, FASHION_MNIST))
    assert.near(0, tonumber(ranks.check(2, "spec/global/jobs/demo.lua " .. folder)), 1e-5)
    local script = ("examples/global/data_parallel.lua %s --steps 20 --dtype float64"):format(folder)
    assert_same_losses(ranks.check(1, script), ranks.check(2, script .. " --shard-state"), 20)
  end)

  with_mpi("draw progress on rank 0 only", function()
    assert.equal(1, select(2, ranks.check(2, "-e 'tide.progress(3):close()'"):gsub("0/3", "")))
  end)

  with_mpi("work across two network namespaces", function()
    if select(2, ranks.shell("unshare --net ip link set lo up")) ~= 0 then
      return pending("this machine allows no network namespaces")
    end
    local script = "examples/global/tensor_parallel.lua"
    local output, status = ranks.shell(("unshare --net spec/global/namespaces.sh '%s' %s %s"):format(
      ranks.command(1, "", "--mca btl self,tcp --mca btl_tcp_if_include 10.9.0.0/24"), arg[-1], script))
    if status == 77 then
      return pending("this machine has no veth devices")
    end
    assert_same_losses(ranks.check(1, script), output, 10)
    assert.is_true(tonumber(output:match("between the namespaces: (%d+)")) > 1e6)
  end)
end)

describe("a fault on one rank", function()
  local PRELUDE =
  "local x = tide.ones(4, { placement = tide.placement.all(), sbp = tide.sbp.split(1) }) x:sum():item() "

  for _, fault in ipairs({
    { "an error", 'error("no more data")', "rank 1: .*no more data" },
    { "a death", 'io.popen("kill -9 $PPID"):close()', "rank 1 .*signal 9" },
    { "an early exit", "os.exit(0)", "rank 0 is converting f32%[%] from partial_sum.*rank 1 has exited" },
    { "a call of its own", "x:tolist()", "out of step.*rank 1 is converting f32%[4%]" },
  }) do
    with_mpi(("ends the job after %s"):format(fault[1]), function()
      local output, status = ranks.run(2, ("-e '%s if tide.env.get_rank() == 1 then %s end x:sum():item()'")
        :format(PRELUDE, fault[2]))
      assert.is_true(status ~= 0 and status ~= 124, output)
      assert.matches(fault[3], output)
    end)
  end
end)

describe("a rank that exits before any has communicated", function()
  with_mpi("is missed by one that then does", function()
    local output, status = ranks.run(2, [[-e '
      local x = tide.ones(4, { placement = tide.placement.all(), sbp = tide.sbp.split(1) })
      if tide.env.get_rank() == 0 then os.execute("sleep 0.1") print(x) end']])
    assert.is_true(status ~= 0 and status ~= 124, output)
    assert.matches("rank 1 has exited", output)
  end)
end)

describe("a rank that runs out of memory", function()
  with_mpi("ends the job if the op has communicated, rather than repeat it alone", function()
    local output, status = ranks.run(2, [[-e '
      local x = tide.ones(1, { placement = tide.placement.all(), sbp = tide.sbp.partial_sum })
      local rows = tide.ones(1, { placement = x.placement, sbp = tide.sbp.broadcast }):expand(500000)
      if tide.env.get_rank() == 1 then require("tide.core").limit_memory(1000000) end
      x:maximum(rows)
      tide.comm.barrier()']])
    assert.is_true(status ~= 0 and status ~= 124, output)
    assert.matches("rank 1: .*maximum: out of memory.*cannot be tried again", output)
  end)
end)

describe("ranks that wait for each other", function()
  with_mpi("end the job, saying who waits for whom, if they do so in a cycle", function()
    local output, status = ranks.run(4, "spec/global/jobs/waits.lua cycle")
    assert.is_true(status ~= 0 and status ~= 124, output)
    assert.matches("3 ranks are deadlocked", output)
    for _, pair in ipairs({ { 0, 1 }, { 1, 2 }, { 2, 0 } }) do
      assert.matches(("rank %d waits for rank %d, and is converting f32"):format(pair[1], pair[2]), output)
    end
  end)

  with_mpi("go on if one is only slow", function()
    assert.equal("", ranks.check(3, "spec/global/jobs/waits.lua chain"))
  end)
end)

describe("tide.placement and tide.sbp", function()
  local checks = require("spec.support.checks")

  it("have one object for each value", function()
    assert.equal(tide.placement.all("cpu"), tide.placement("cpu", { 0 }))
    assert.equal(tide.sbp.split(2), tide.sbp.split(2))
    assert.same({ { 0 } }, tide.placement("cpu", { { 0 } }).ranks)
    assert.equal('placement("cpu", {{0}})', tostring(tide.placement("cpu", { { 0 } })))
  end)

  it("refuse what cannot be", function()
    local here = tide.placement.all("cpu")
    checks.fails(function() tide.placement("cpu", { 0, 1 }) end, "no rank 1 in a world of 1", "mpirun")
    checks.fails(function() tide.placement("cpu", { 0, 0 }) end, "rank 0 appears twice")
    checks.fails(function() tide.placement("cpu", { { 0 }, { 0, 0 } }) end, "equally long")
    checks.fails(function() tide.placement("cuda:0", { 0 }) end, 'must be "cpu" or "cuda"')
    checks.fails(function() tide.sbp.split(0) end, "count from 1")
    checks.fails(function() tide.ones(2):to_global(here) end, "both a placement and an sbp")
    checks.fails(function() tide.ones(2):to_global(here, "split") end, "sbp must be")
    checks.fails(function() tide.ones(2, { placement = here }) end, "together")
    checks.fails(function() tide.ones(2):to_global(here, { tide.sbp.broadcast, tide.sbp.broadcast }) end, "1 axes")
  end)
end)
