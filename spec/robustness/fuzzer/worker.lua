-- tide worker.lua FOLDER SEED CALLS: runs a program for each seed from SEED on, until CALLS calls have been made.
-- FOLDER/journal holds the latest program, so that it outlasts a crash.
package.path = "./?.lua;" .. package.path
local Program = require("spec.robustness.fuzzer.program")
local command = require("tide.command")
local dice = require("spec.robustness.fuzzer.dice")
local files = require("spec.support.files")
local lfs = require("lfs")
local mixes = require("spec.robustness.fuzzer.calls")
local scenes = require("spec.robustness.fuzzer.scenes")
local tide = require("tide")

local folder, seed, wanted = arg[1], math.tointeger(arg[2]), math.tointeger(arg[3])

local STEPS = 100

-- Gets a line for each program. It presses Ctrl-C after each second without one, and in the end aborts this process.
local WATCHDOG = [[exec bash -c 'while read -t 1 && late=0 || (($? > 128 && ++late)); do
  ((late == 0)) || kill -$((late < ${FUZZ_PATIENCE:-60} ? 2 : 6)) $PPID; done']]

local function empty(path)
  for name in lfs.dir(path) do
    local entry = path .. "/" .. name
    if name ~= "." and name ~= ".." and not os.remove(entry) then
      empty(entry)
      assert(os.remove(entry))
    end
  end
end

-- Gives the function that leaves the current folder with sound files of each format, and nothing else.
local function make_files()
  tide.image.save(tide.arange(60):view(4, 5, 3):byte(), "picture.png")
  tide.save({ weight = tide.ones(2, 3) }, "tensors.safetensors")
  local picture, tensors = files.read("picture.png"), files.read("tensors.safetensors")
  do
    local writer <close> = tide.data.RecordWriter("records")
    writer:write({ image = picture, label = 1 })
    writer:write({ image = picture, label = 2 })
  end
  local records = files.read("records/part-0")
  return function()
    empty(".")
    assert(lfs.mkdir("records") and lfs.mkdir("pictures") and lfs.mkdir("pictures/cat"))
    files.write("records/part-0", records)
    files.write("pictures/cat/1.png", picture)
    files.write("picture.png", picture)
    files.write("tensors.safetensors", tensors)
    files.write("table.csv", "x,label\n0.5,1\n2,2\n")
  end
end

local calls, interrupted = 0, {}

local function run_program(journal)
  math.randomseed(seed)
  tide.manual_seed(seed)
  local program <close> = Program.new(journal)
  local mix = dice.pick(mixes)
  local succeeded, problem = command.call_interruptibly(function()
    assert(program:evaluate(dice.pick(scenes)), "the scene raised an error")
    for _ = 1, STEPS do
      dice.pick(mix)(program)
    end
  end, debug.traceback)
  assert(succeeded or problem:find("interrupted!", 1, true), problem)
  interrupted[#interrupted + 1] = not succeeded and seed or nil
  calls = calls + program.calls
end

local function bytes_in_use()
  for _ = 1, 10 do -- what a finaliser lets go of may have a finaliser
    collectgarbage()
    if tide.memory_stats().allocated == 0 then
      break
    end
  end
  return tide.memory_stats().allocated
end

local function check_health()
  tide.autograd.set_detect_anomaly(false)
  assert(bytes_in_use() == 0, "the program's tensors outlive it")
  pcall(tide.ones, 1) -- the next op reports a mode that was collected while open
  local x = tide.tensor({ 1.0, 2.0 }, { requires_grad = true })
  tide.compile(function() (x * x):sum():backward() end)()
  assert(x.grad[2]:item() == 4, "gradients are wrong from now on")
end

assert(lfs.mkdir(folder .. "/files") and lfs.chdir(folder .. "/files"))
tide.limit_memory(16e6)
command.ignore_interrupts()
command.follow_coroutines()
local watchdog <close> = assert(io.popen(WATCHDOG, "w"))
local restore_files, first = make_files(), seed
repeat
  watchdog:write("\n"):flush()
  local journal <close> = assert(io.open("../journal", "w"))
  journal:write(("-- seed %d\n"):format(seed)):flush()
  restore_files()
  coroutine.wrap(run_program)(journal) -- so that tide.set_grad_enabled ends with it
  check_health()
  seed = seed + 1
until calls >= wanted
files.write("../summary", ("%d calls from seeds %d to %d; interrupted: %s"):format(calls, first, seed - 1,
  interrupted[1] and table.concat(interrupted, " ") or "none"))
