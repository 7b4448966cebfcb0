local checks = require("spec.support.checks")
local configs = require("tide.experiment.config")
local new_lab = require("spec.support.experiment")
local overrides = require("tide.experiment.overrides")

local function load_config(changes, ...)
  local lab <close> = new_lab(changes)
  return (configs.load(lab.path .. "/c.lua", { ... }))
end

local function refuses(changes, word, ...)
  checks.fails(function() load_config(changes, word) end, ...)
end

describe("a config", function()
  it("merges tables with those that it extends, and replaces lists and parts of another type", function()
    local config = load_config(
      'model = { width = 4 }, data = { classes = { "a" } }, optimizer = "SGD", schedule = false')
    assert.same({ 4, "function", 77 }, { config.model.width, type(config.model.type), config.data.train })
    assert.same({ { "a" }, { type = "SGD" } }, { config.data.classes, config.optimizer })
    assert.is_nil(config.schedule)
  end)

  it("refuses unknown keys, wrong values and circles", function()
    refuses("epoch = 1", nil, 'c.lua: unknown key "epoch"', '"epochs"')
    refuses("batch_size = 0", nil, "batch_size is 0")
    refuses('extends = "c.lua"', nil, "extends itself")
    refuses('extends = "none.lua"', nil, "cannot read", "none.lua")
    refuses("hooks = (function() local t = {} t.t = t return t end)()", nil, "contains itself")
  end)
end)

describe("an override", function()
  it("has the type of what it replaces", function()
    local config = load_config('data = { root = "x" }, patience = 2', "optimizer.lr=1e-6", "data.root=2024",
      "compile=true", "max_steps=7", "optimizer.betas=[0.5,0.6]", "optimizer.betas.2=0.7", "patience=nil")
    assert.same({ type = "AdamW", lr = 1e-6, betas = { 0.5, 0.7 } }, config.optimizer)
    assert.same({ "2024", true, 7 }, { config.data.root, config.compile, config.max_steps })
    assert.is_nil(config.patience)
  end)

  it("is never run", function()
    assert.equal("os.exit(3)", load_config(nil, "monitor=os.exit(3)").monitor)
    refuses(nil, "optimizer.lr=1+1", "optimizer.lr must be a number, not '1+1'")
    refuses(nil, "transform=print", "only a config can set")
  end)

  it("names the nearest key", function()
    refuses(nil, "epohcs=1", 'unknown key "epohcs"', '"epochs"')
    refuses(nil, "model.widht=1", '"model.width"')
    refuses(nil, "data.trian=1", '"data.train"')
    refuses(nil, "lr=1", '"optimizer.lr"')
    refuses(nil, "epochs.x=1", "epochs is not a table")
    refuses(nil, "epochs", "key.path=value")
    refuses(nil, "epochs=1.5", "epochs must be an integer")
  end)

  it("changes one key where two had the same table", function()
    local config = load_config("data = (function() local t = { n = 1 } return { a = t, b = t } end)()", "data.a.n=2")
    assert.same({ 2, 1 }, { config.data.a.n, config.data.b.n })
  end)

  it("lists a sweep's values between commas outside lists", function()
    assert.same({ "1e-6", "[1,2]", "", "[3]" }, overrides.alternatives("1e-6,[1,2],,[3]"))
  end)
end)
