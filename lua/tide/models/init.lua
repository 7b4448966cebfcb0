---Well-known networks, and the files of their weights. Each is loaded on first use.
local lazy = require("tide.lazy")

---@class tide.models
---@field hub tide.models.hub
---@field [string] any
local models = {}

---From a name to the module under `tide.models` that is, or has a field of, that name.
local HOMES = {
  gpt2 = "gpt2", gpt2_tokenizer = "gpt2.tokenizer",
  hub = "hub",
  resnet18 = "resnet", resnet34 = "resnet", resnet50 = "resnet",
  UNet3d = "unet",
}

local makers = {}
for name, home in pairs(HOMES) do
  makers[name] = function()
    local module = require("tide.models." .. home)
    return name == home and module or module[name]
  end
end

return lazy(models, makers)
