-- Calls that are nearly right, and so get past the checks: an op's own samples, a little changed.
local dice = require("spec.robustness.fuzzer.dice")
local samples = require("spec.support.samples")
local values = require("spec.robustness.fuzzer.values")

local one_in, pick = dice.one_in, dice.pick

local function changed_sizes(op, text)
  local case = samples.case(op, text)
  for _, letter in ipairs(case:letters()) do
    case.sizes[letter] = math.min(case.sizes[letter], one_in(4) and 70 or 9)
  end
  for _ = 1, #case:letters() > 0 and math.random(0, 2) or 0 do
    case.sizes[pick(case:letters())] = one_in(5) and load("return " .. values.huge())() or math.random(0, 1)
  end
  return case.sizes
end

local function shape_of(slot, is_wrong)
  local sizes = table.move(slot.shape, 1, #slot.shape, 1, {})
  if is_wrong and one_in(3) then
    table.remove(sizes)
  elseif is_wrong then
    sizes[math.random(#sizes + 1)] = values.size()
  end
  return table.concat(sizes, ", ")
end

local Call = {}
Call.__index = Call

function Call:is_changed()
  return math.random() < self.change_rate
end

function Call:tensor(slot)
  local low, high, dtype = self.op.low, self.op.high, self.dtype
  if slot.kind == "i" then
    low, high, dtype = 1, math.max(slot.count, 1) + 0.99, '"int64"'
  elseif slot.kind == "b" then
    low, high, dtype = 0, 2, '"bool"'
  elseif slot.kind == "p" then
    low, high = 0.5, 2
  end
  dtype = self:is_changed() and values.dtype() or dtype
  local shape = shape_of(slot, self:is_changed())
  local x = ("uniform({%s}, %s, %s, %s)"):format(shape, low, high, dtype)
  if values.can_be_stored(shape) then
    x = slot.kind:find("[ws]") and ("regular(%s)"):format(x) or x
    x = self:is_changed() and values.poisoned(x) or x
    x = self.is_global and ("global(%s, tide.sbp.split(1))"):format(x) or one_in(5) and values.disguised(x) or x
  end
  local is_variable = self.is_derived and dtype:find("float") and not slot.written
  local text = self.program:evaluate(is_variable and x .. ":requires_grad_()" or x)
  self.variables[#self.variables + 1] = is_variable and text or nil
  return text or values.tensor(self.program)
end

function Call:spell(value)
  if type(value) ~= "table" then
    local is_changed = math.type(value) == "integer" and self:is_changed()
    return is_changed and values.edge() or (type(value) == "string" and "%q" or "%s"):format(value)
  elseif value.kind then
    return self:tensor(value)
  end
  return "{" .. dice.several(#value, #value, function(i) return self:spell(value[i]) end) .. "}"
end

-- Gives the arguments by parameter, and those of them that require gradients; nothing if `op` has no samples.
return function(program, op)
  local sample = pick(samples.of(op))
  if not sample or sample.is_large and not one_in(10) then
    return nil
  end
  local is_sound, case = pcall(samples.case, op, sample.text, changed_sizes(op, sample.text))
  if not is_sound then
    return nil -- the sample divides by a size
  end
  local call = setmetatable({
    program = program, op = op, variables = {}, change_rate = pick({ 0, 0.05, 0.1, 0.2 }),
    dtype = one_in(3) and values.dtype() or '"float32"', is_derived = one_in(2), is_global = one_in(25),
  }, Call)
  local arguments = {}
  for i, param in ipairs(op.params) do
    local value = case.arguments[i] == nil and case.arguments[param.name] or case.arguments[i]
    if call:is_changed() then
      arguments[i] = values.for_param(program, param)
    elseif value ~= nil then
      arguments[i] = call:spell(value)
    end
  end
  return arguments, call.variables
end
