local new_lab = require("spec.support.experiment")
local tide = require("tide")

local function assert_same_run(lab, one, other)
  for _, name in ipairs({ "/last.safetensors", "/best.safetensors" }) do
    assert.is_true(lab:read(one .. name) == lab:read(other .. name), name .. " differs")
  end
  assert.same(lab:rows(one), lab:rows(other))
end

describe("tide train --resume", function()
  it("ends with the same bits after kill -9 at random moments", function()
    local lab <close> = new_lab("epochs = 3, accumulate = 2, checkpoint_every = 2")
    local started_at = tide.time()
    lab:succeeds("train c.lua --out whole")
    local duration, resumed, trial = tide.time() - started_at, 0, 0
    while resumed < 5 do
      trial = trial + 1
      assert.is_true(trial < 100, "no kill came after a checkpoint")
      for attempt = 1, math.huge do
        local killer = ("timeout --foreground -s KILL %.4f"):format(0.001 + math.random() * duration * attempt / 5)
        local output, status = lab:tide(("train c.lua --out %d --resume"):format(trial), killer)
        resumed = resumed + (output:find("resuming") and 1 or 0)
        if status == 0 then
          break
        end
        assert.is_true(status == 137 or status == 124, output)
      end
      assert_same_run(lab, "whole", tostring(trial))
    end
  end)

  it("goes on from where Ctrl-C or SIGTERM saved, with the overrides that it had", function()
    local lab <close> = new_lab([[hooks = { on_step = function(trainer)
      if trainer.state.step == tonumber(os.getenv("AT") or 0) then io.popen("kill -$SIGNAL $PPID"):close() end
    end }]])
    lab:succeeds("train c.lua seed=5 --out whole")
    assert.equal(130, select(2, lab:tide("train c.lua seed=5 --out parts", "AT=3 SIGNAL=INT")))
    assert.same({ "interrupted", 3 }, { lab:summary("parts").status, lab:summary("parts").step })
    assert.equal(143, select(2, lab:tide("train c.lua --out parts --resume", "AT=10 SIGNAL=TERM")))
    assert.matches("resuming parts at step 10", lab:succeeds("train c.lua compile=false --out parts --resume"))
    assert_same_run(lab, "whole", "parts")
  end)

  it("takes the latest run further, but refuses another config", function()
    local lab <close> = new_lab()
    lab:fails("train c.lua --resume", "no run of c")
    lab:succeeds("train c.lua --out whole")
    local run = lab:succeeds("train c.lua max_steps=13"):match("training in (%S+)")
    lab:fails("train c.lua optimizer.lr=0.2 --resume", "optimizer.lr was 0.1, but is 0.2 now")
    lab:succeeds("train c.lua max_steps=nil --resume")
    assert.is_true(lab:read("whole/last.safetensors") == lab:read(run .. "/last.safetensors"))

    lab:succeeds("train c.lua epochs=3 --resume")
    lab:succeeds("train c.lua epochs=3 --out long")
    local longer, long = lab:rows(run), lab:rows("long")
    assert.same({ 30, long[#long - 5].lr }, { longer[#longer].step, longer[#longer - 5].lr })
  end)
end)

describe("a run that diverges", function()
  for cause, fault in pairs({
    ["the loss is NaN"] = "trainer.options.loss = function(y) return y:sum() / 0 end",
    ["the weights are not finite"] = "trainer.model[1].weight.data:fill_(0 / 0)",
  }) do
    it("keeps its checkpoint when " .. cause, function()
      local lab <close> = new_lab(([[checkpoint_every = 1, hooks = { on_step = function(trainer)
        if trainer.state.step == 12 then %s end
      end }]]):format(fault))
      lab:fails("train c.lua --out run", cause, "untouched")
      assert.equal("diverged", lab:summary("run").status)
      assert.is_true(tide.load(lab.path .. "/run/last.safetensors")["0.weight"]:isfinite():all():item())
      assert.equal(cause:find("loss") and 12 or 11, tide.load(lab.path .. "/run/checkpoint.safetensors").state.step)
    end)
  end
end)
