local core = require("tide.core")
local files = require("spec.support.files")
local json = require("dkjson")
local new_lab = require("spec.support.experiment")
local tide = require("tide")

describe("tide train", function()
  it("fills a folder, and never writes over one", function()
    local lab <close> = new_lab([[hooks = { on_step = function(_, figures) figures.own = tide.tensor(7) end }]])
    assert.is_nil(lab:succeeds("train c.lua seed=3 precision=float64 compile=true --out a/b"):find("\27"))
    local summary, rows = lab:summary("a/b"), lab:rows("a/b")
    assert.same({ 1, "finished", 3, 8, tide.version },
      { summary.version, summary.status, summary.seed, summary.config.model.width, summary.versions.tide })
    assert.same({ 22, 7, 20 }, { #rows, rows[1].own, rows[22].step })
    assert.is_true(rows[22].val_accuracy > 0.7)
    assert.equal("float64", tide.load(lab.path .. "/a/b/last.safetensors")["0.weight"].dtype)

    lab:fails("train c.lua --out a/b", "already holds a run")
    lab:fails("train c.lua --out . --resume", "is not empty")
    assert.same(summary, lab:summary("a/b"))
    lab:succeeds("train c.lua max_steps=1")
    lab:succeeds("train c.lua max_steps=1")
    assert.matches("^c%S+ c%S+$", files.list(lab.path .. "/runs"))
  end)

  it("keeps a second process out of a live run", function()
    local lab <close> = new_lab([[hooks = { on_start = function()
      os.execute("T=$(readlink /proc/$PPID/exe); $T runs . >runs.txt; $T train c.lua --out run --resume 2>second.txt")
    end }]])
    lab:succeeds("train c.lua max_steps=1 --out run")
    assert.matches("another process", lab:read("second.txt"))
    assert.matches("run +running", lab:read("runs.txt"))
  end)

  it("reports a mistake before it makes a folder", function()
    local lab <close> = new_lab()
    lab:fails("train none.lua", "cannot read none.lua")
    lab:fails("train c.lua optimizer.lrr=1", '"lr"')
    lab:fails("train c.lua optimizer=RMSProp", '"RMSprop"')
    lab:fails("train c.lua loss.label_smothing=0.1", '"label_smoothing"')
    lab:fails("train c.lua monitor=val_acuracy", '"val_accuracy"')
    lab:fails("train c.lua device=cuda:99", "cannot use device cuda:99")
    lab:fails("train c.lua precision=float8", "precision must be")
    assert.is_false(lab:has("runs"))
  end)

  local LINEAR = "model = function(_, data) return nn.Linear(data.input_shape[1], #data.classes) end"

  it("validates on a table whose columns have no names", function()
    local lab <close> = new_lab(LINEAR .. ', data = { type = "CSVDataset", train = "t.csv", label = 1 }')
    lab:write("t.csv", "x,1,2\ny,3,4\n")
    lab:fails("train c.lua data.heder=false", '"data.header"')
    lab:succeeds("train c.lua data.header=false data.validation=t.csv --out run")
    assert.same({ 2, 3 }, lab:summary("run").data.columns)
  end)

  it("takes the classes from records, and refuses others that number them differently", function()
    local lab <close> = new_lab(LINEAR .. ', data = { type = "RecordDataset", train = "t", validation = "v" }')
    lab:write("t.csv", "a,kind\n1,x\n2,y\n")
    lab:write("v.csv", "a,kind\n2,y\n")
    lab:succeeds("records pack t.csv t --label kind")
    lab:succeeds("records pack v.csv v --label kind")
    lab:fails("train c.lua", 'v has "y" as number 1 of its classes, where the model has "x"')
    lab:succeeds("records pack v.csv v --label kind --like t --force")
    lab:succeeds("train c.lua --out run")
    assert.same({ "x", "y" }, lab:summary("run").data.classes)
  end)

  it("counts the damaged samples that it skips", function()
    local lab <close> = new_lab([[data = { type = "ImageFolder", train = "p", validation = "p", on_error = "skip" },
      model = function() return nn.Sequential({ nn.Flatten(), nn.Linear(3, 2) }) end, transform = false]])
    files.shell("mkdir -p '%s/p/a'", lab.path)
    tide.image.save(tide.zeros(1, 1), lab.path .. "/p/a/good.png")
    lab:write("p/a/bad.png", "junk")
    assert.matches("damaged samples skipped, over all epochs: 4\n", lab:succeeds("train c.lua"))
  end)

  it("keeps users' text as text in the report", function()
    local lab <close> = new_lab(
      [[data = { classes = { "<b>&", "%s", "z" } }, metrics = { ["<i>"] = function() return 1 end }]])
    lab:succeeds("train c.lua max_steps=2 --out '<u>'")
    local page = lab:read("<u>/report.html")
    assert.is_nil(page:find("<[biu]>"))
    for _, text in ipairs({ "<th>&lt;b&gt;&amp;", "val_&lt;i&gt;", "<h1>&lt;u&gt;", "<th>%s", "<polyline" }) do
      assert.truthy(page:find(text, 1, true), text)
    end
  end)

  it("packs an event as TensorBoard's own writer does", function()
    local hex = core.pack_event(1.5, 3, "loss", 0.25):gsub(".", function(byte) return ("%02x"):format(byte:byte()) end)
    assert.equal("1a00000000000000129bd82d09000000000000f83f10032a0d0a0b0a046c6f7373150000803ed054b255", hex)
  end)
end)

describe("tide sweep and tide runs", function()
  it("outlast runs that fail or are killed, and list the best first", function()
    local lab <close> = new_lab([[hooks = { on_step = function(trainer)
      if trainer.options.seed == 2 then os.execute("kill -9 $PPID") end
    end }]])
    lab:fails("sweep c.lua epohcs=1,2", '"epochs"')
    assert.is_false(lab:has("runs"))
    lab:fails("sweep c.lua seed=2,1 optimizer.lr=1e-6,-1,0.1 epochs=1 --out grid", "4 of 6 runs failed")
    assert.equal(1e-6, lab:summary("grid/4-seed=1-optimizer.lr=1e-6").config.optimizer.lr)
    lab:fails("sweep c.lua seed=1,2 --out grid", "not empty")

    lab:write("grid/3-seed=2-optimizer.lr=0.1/run.json", "{")
    assert.matches("^run .* optimizer.lr +seed\n6%S+ +finished.*\n4%S+ +finished.*\n1%S+ +killed.*\n3%S+ +damaged",
      lab:succeeds("runs grid"))
    lab:fails("runs grid --sort val_los", '"val_loss"')
    lab:fails("runs", "no folder runs")
  end)
end)

describe("a sweep", function()
  it("passes SIGTERM on to the run under way, and can be resumed", function()
    local lab <close> = new_lab([[hooks = { on_step = function(trainer)
      if os.getenv("SWEEP") and trainer.state.step == 2 then
        io.popen("kill $SWEEP"):close()
        repeat until trainer.options.is_interrupted()
      end
    end }]])
    assert.equal(143, select(2, lab:tide("sweep c.lua seed=1,2 --out grid", [[sh -c 'SWEEP=$$ exec "$0" "$@"']])))
    assert.same({ "1-seed=1", 2 }, { files.list(lab.path .. "/grid"), lab:summary("grid/1-seed=1").step })
    assert.matches("at step 2\n.*run 2 of 2", lab:succeeds("sweep c.lua seed=1,2 --out grid --resume"))
  end)
end)

describe("tide eval and tide predict", function()
  it("use the folder alone", function()
    local lab <close> = new_lab()
    lab:succeeds("train c.lua model.width=5 --out run")
    lab:write("base.lua", "error()")
    local figures = json.decode(lab:succeeds("eval run --json"))
    assert.near(lab:summary("run").best.figures.val_loss, figures.loss, 1e-6)
    assert.equal(40, json.decode(lab:succeeds("eval run 40 --json --checkpoint last")).samples)
    tide.save(tide.tensor({ { 0, 3.0, 0 }, { 0, 0, 3 } }), lab.path .. "/x.safetensors")
    assert.matches("^x.safetensors:1\ty\t[01]%.%d+\nx.safetensors:2\tz\t", lab:succeeds("predict run x.safetensors"))
    lab:fails("predict run none.png", "no file none.png")
    lab:fails("eval .", "not a run's folder")
    lab:write("run/run.json", '{"version":2}')
    lab:fails("eval run", "version 2")
  end)

  it("match an image folder's classes by name", function()
    local lab <close> = new_lab([[batch_size = 2, epochs = 9, transform = false, schedule = false,
      data = { type = "ImageFolder", train = "all", image = { size = 1, mean = 0.5 }, augment = { mirror = true } },
      model = function(_, data) return nn.Sequential({ nn.Flatten(), nn.Linear(3, #data.classes) }) end]])
    for name, level in pairs({ ["all/dark"] = 0, ["all/light"] = 1, ["some/light"] = 1, ["odd/lihgt"] = 1 }) do
      files.shell("mkdir -p '%s/%s'", lab.path, name)
      tide.image.save(tide.ones(3, 4, 4) * level, ("%s/%s/1.png"):format(lab.path, name))
    end
    lab:succeeds("train c.lua --out run")
    assert.matches("^accuracy 1.0000", lab:succeeds("eval run some"))
    assert.equal("dark", json.decode(lab:succeeds("predict run all/dark/1.png --json")).class)
    lab:fails("eval run odd", '"lihgt"', '"light"')
    lab:fails("eval run", "no validation data")
  end)

  it("read a table's columns by name", function()
    local lab <close> = new_lab([[epochs = 40, transform = false, loss = "mse_loss", optimizer = { lr = 0.3 },
      data = { type = "CSVDataset", train = "t.csv", validation = "t.csv", target = "y", ignore = { "id" } },
      model = function(_, data) return nn.Sequential({ nn.Linear(data.input_shape[1], 1), nn.Flatten(1) }) end]])
    lab:write("t.csv", "id,a,b,y\n1,1,0,1\n2,0,1,-1\n3,-1,0,-1\n4,0,-1,1\n")
    lab:write("new.csv", "b,a\n0,2\n")
    lab:succeeds("train c.lua --out run")
    assert.near(2, json.decode(lab:succeeds("predict run new.csv --json")).outputs, 0.5)
  end)
end)

describe("each command for experiments", function()
  it("has --help", function()
    local lab <close> = new_lab()
    for _, name in ipairs({ "train", "sweep", "runs", "eval", "predict" }) do
      assert.matches("^Usage: tide " .. name, lab:succeeds(name .. " --help"))
    end
  end)
end)
