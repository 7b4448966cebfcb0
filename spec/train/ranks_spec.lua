local checks = require("spec.support.checks")
local new_lab = require("spec.support.experiment")
local ranks = require("spec.support.ranks")
local tide = require("tide")

local it = ranks.need_mpi(it, pending)
local ON_TWO = "ASAN_OPTIONS=detect_leaks=0 timeout 300 " .. ranks.command(2, "")

describe("tide train under mpirun", function()
  it("learns and measures what one process does, though a rank runs out of samples first", function()
    local lab <close> = new_lab([[batch_size = 4, clip_grad_norm = 0.5, transform = false, optimizer = "SGD",
      model = function() return nn.Linear(3, 3) end, schedule = { max_lr = 0.5 }]])
    lab:succeeds("train c.lua --out one")
    assert.equal(1, select(2, lab:succeeds("train c.lua --out two", ON_TWO):gsub("finished", "")))
    local one, two = tide.load(lab.path .. "/one/checkpoint.safetensors"),
      tide.load(lab.path .. "/two/checkpoint.safetensors")
    checks.near(one.model.weight, two.model.weight)
    assert.near(one.state.figures.val_loss, two.state.figures.val_loss, 1e-5)
    assert.same(one.state.confusion, two.state.confusion)

    lab:succeeds("train c.lua --out mixed max_steps=3", ON_TWO)
    lab:succeeds("train c.lua --out mixed --resume max_steps=5")
    lab:succeeds("train c.lua --out mixed --resume max_steps=1000", ON_TWO)
    checks.near(one.model.weight, tide.load(lab.path .. "/mixed/checkpoint.safetensors").model.weight)
  end)

  it("saves when one rank gets a signal, and resumes bit for bit", function()
    local lab <close> = new_lab([[hooks = { on_step = function(trainer)
      if os.getenv("STOP") and trainer.state.step == 13 and tide.env.get_rank() == 1 then
        io.popen("kill $PPID"):close()
      end
    end }]])
    lab:succeeds("train c.lua --out whole", ON_TWO)
    lab:tide("train c.lua --out parts", "STOP=1 " .. ON_TWO)
    assert.same({ "interrupted", 13 }, { lab:summary("parts").status, lab:summary("parts").step })
    lab:succeeds("train c.lua --out parts --resume", ON_TWO)
    assert.is_true(lab:read("whole/last.safetensors") == lab:read("parts/last.safetensors"))
  end)
end)
