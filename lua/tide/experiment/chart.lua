---Curves as SVG.
local WIDTH, HEIGHT = 460, 250
local LEFT, RIGHT, TOP, BOTTOM = 56, 440, 10, 222
local MOST_POINTS, MOST_DOTS, TICKS = 600, 40, 5

---@class tide.experiment.Curve
---@field name string
---@field points [number, number][]

---Each run of points becomes its mean, so that a long run's page stays small.
---@param points [number, number][]
---@return [number, number][]
local function thinned(points)
  local size, means = math.ceil(#points / MOST_POINTS), {}
  for first = 1, #points, size do
    local last, x, y = math.min(first + size - 1, #points), 0, 0
    for i = first, last do
      x, y = x + points[i][1], y + points[i][2]
    end
    means[#means + 1] = { x / (last - first + 1), y / (last - first + 1) }
  end
  return means
end

---@param low number
---@param high number
---@param from number where `low` is drawn
---@param to number
---@param least_step number
---@return fun(value: number): number place
---@return number[] ticks at round numbers
local function axis(low, high, from, to, least_step)
  local span = math.max(high - low, 1e-3 * math.abs(high), 1e-30)
  local power = 10 ^ math.floor(math.log(span / TICKS, 10))
  local ratio = span / TICKS / power
  local step = math.max(power * (ratio > 5 and 10 or ratio > 2 and 5 or ratio > 1 and 2 or 1), least_step)
  local first = low // step
  local last, ticks = math.max(-(-high // step), first + 1), {}
  for i = 0, math.min(last - first, 2 * TICKS) do
    ticks[i + 1] = (first + i) * step
  end
  return function(value) return from + (to - from) * (value / step - first) / (last - first) end, ticks
end

---@param curves tide.experiment.Curve[] at least one, each with a point
---@return string svg in which curve i has the class ci
return function(curves)
  local low, high, last_step, lines = math.huge, -math.huge, 1, {}
  for i, curve in ipairs(curves) do
    lines[i] = thinned(curve.points)
    for _, point in ipairs(lines[i]) do
      low, high, last_step = math.min(low, point[2]), math.max(high, point[2]), math.max(last_step, point[1])
    end
  end
  local across, steps = axis(0, last_step, LEFT, RIGHT, 1)
  local down, levels = axis(low, high, BOTTOM, TOP, 0)

  local svg = { ('<svg viewBox="0 0 %d %d" role="img">'):format(WIDTH, HEIGHT) }
  local function add(format, ...)
    svg[#svg + 1] = format:format(...)
  end
  for _, level in ipairs(levels) do
    add('<path class="grid" d="M%d %.1fH%d"/><text x="%d" y="%.1f" text-anchor="end">%.5g</text>', LEFT, down(level),
      RIGHT, LEFT - 6, down(level) + 4, level)
  end
  for _, step in ipairs(steps) do
    add('<text x="%.1f" y="%d" text-anchor="middle">%.0f</text>', across(step), BOTTOM + 18, step)
  end
  for i, points in ipairs(lines) do
    local places = {}
    for j, point in ipairs(points) do
      places[j] = ("%.1f,%.1f"):format(across(point[1]), down(point[2]))
      if #points <= MOST_DOTS then
        add('<circle class="c%d" cx="%.1f" cy="%.1f" r="3"><title>step %.0f: %.5g</title></circle>', i,
          across(point[1]), down(point[2]), point[1], point[2])
      end
    end
    add('<polyline class="c%d" points="%s"/>', i, table.concat(places, " "))
  end
  return table.concat(svg, "\n") .. "</svg>"
end
