-- Irregular values that another framework can make too, for comparing with numbers pasted from it.
local tide = require("tide")

local waves = {}

-- sin(0.37 i^2 + phase), for i from 0.
function waves.tensor(shape, phase)
  local place = tide.arange(tide.empty(shape):numel(), { dtype = "float64" })
  return (place * place * 0.37 + phase):sin():float():view(shape)
end

-- Parameter i becomes half the wave of phase i.
function waves.fill(module)
  local _ <close> = tide.no_grad()
  for i, parameter in ipairs(module:parameters()) do
    parameter:copy_(waves.tensor(parameter.shape, i) / 2)
  end
  return module
end

return waves
