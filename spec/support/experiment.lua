-- A temporary folder with a small config in it, and the tide command run there.
local checks = require("spec.support.checks")
local files = require("spec.support.files")
local json = require("dkjson")
local lfs = require("lfs")

local TIDE = arg[-1]:find("^/") and arg[-1] or lfs.currentdir() .. "/" .. arg[-1]

local PRELUDE = 'local tide = require("tide") local nn = tide.nn '

-- Ten steps an epoch, with every kind of state: order, draws, running statistics, momentum and a schedule.
local BASE = PRELUDE .. [[
return {
  epochs = 2, batch_size = 8, log_every = 1,
  data = {
    type = function(count)
      local x = tide.randn(tonumber(count), 3, { generator = tide.Generator():manual_seed(tonumber(count)) })
      return tide.data.TensorDataset(x, x:argmax(2))
    end,
    train = 77, validation = 21, classes = { "x", "y", "z" },
  },
  transform = function(x, _, is_training) return is_training and x + 0.01 * math.random() or x end,
  model = {
    type = function(options)
      local width = options.width
      return nn.Sequential({ nn.Linear(3, width), nn.BatchNorm1d(width), nn.Dropout(0.1), nn.Linear(width, 3) })
    end,
    width = 8,
  },
  optimizer = { type = "AdamW", lr = 0.1 },
  schedule = "OneCycleLR",
}]]

local Lab = {}
Lab.__index = Lab

function Lab:__close()
  getmetatable(self.folder).__close(self.folder)
end

function Lab:write(name, text)
  return files.write(self.path .. "/" .. name, text)
end

function Lab:read(name)
  return files.read(self.path .. "/" .. name)
end

function Lab:has(name)
  return lfs.attributes(self.path .. "/" .. name) ~= nil
end

function Lab:summary(run)
  return (json.decode(self:read(run .. "/run.json")))
end

-- The rows of metrics.jsonl, without their times.
function Lab:rows(run)
  local rows = {}
  for line in self:read(run .. "/metrics.jsonl"):gmatch("[^\n]+") do
    rows[#rows + 1] = json.decode(line)
    rows[#rows].time = nil
  end
  return rows
end

-- Gives what the command printed, on either stream, and its status. `prefix` is a launcher.
function Lab:tide(words, prefix)
  local command = ("cd '%s' && (%s '%s' %s) 2>&1 </dev/null"):format(self.path, prefix or "", TIDE, words)
  local process = assert(io.popen(command))
  local output = process:read("a")
  return output, select(3, process:close())
end

function Lab:succeeds(words, prefix)
  local output, status = self:tide(words, prefix)
  assert(status == 0, output)
  return output
end

function Lab:fails(words, ...)
  local output, status = self:tide(words)
  assert(status == 1 and not output:find("traceback"), output)
  for _, text in ipairs({ ... }) do
    assert(output:find(text, 1, true), ("expected %q in: %s"):format(text, output))
  end
  return output
end

-- `changes` are fields of c.lua, which extends base.lua.
return function(changes)
  local folder = checks.temporary_folder()
  local lab = setmetatable({ folder = folder, path = folder.path }, Lab)
  lab:write("base.lua", BASE)
  lab:write("c.lua", PRELUDE .. ('return { extends = "base.lua", %s }'):format(changes or ""))
  return lab
end
