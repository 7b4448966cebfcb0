-- A random program, run a line at a time. It remembers the objects that its lines give, for later lines to use.
local api = require("spec.robustness.fuzzer.api")
local dice = require("spec.robustness.fuzzer.dice")
local prelude = require("spec.robustness.fuzzer.prelude")
local reflect = require("tide.repl.reflect")

local Program = {}
Program.__index = Program

local ITEMS_KEPT = 6 -- of a list

-- Each line goes to `journal` before it runs.
function Program.new(journal)
  local scope = setmetatable({}, { __index = prelude })
  return setmetatable({
    journal = journal, scope = scope, lines = 0, calls = 0, classes = {}, objects = {}, seen = {},
  }, Program)
end

function Program:keep(text, value)
  local is_object = type(value) == "userdata" or type(value) == "table" or type(value) == "function"
  if not is_object or self.seen[value] or api.is_shared[value] or reflect.is_class(value) then
    return
  end
  local class = api.class_of(value)
  if not self.objects[class] then
    self.objects[class], self.classes[#self.classes + 1] = {}, class
  end
  self.seen[value] = true
  table.insert(self.objects[class], { text = text, value = value })
  for i = 1, class == "table" and ITEMS_KEPT or 0 do
    self:keep(("%s[%d]"):format(text, i), rawget(value, i))
  end
end

-- Gives the text that stands for the first value of `expression` from now on, and that value; nothing if it raises.
function Program:evaluate(expression)
  self.lines = self.lines + 1
  local name = "r" .. self.lines
  local line = ("%s = {%s}"):format(name, expression)
  self.journal:write(line, "\n"):flush()
  local succeeded, problem = pcall(assert(load(line, "=" .. name, "t", self.scope)))
  if not succeeded then
    assert(not (type(problem) == "string" and problem:find("interrupted!", 1, true)), "interrupted!")
    self.journal:write("  -- raised\n")
    return nil
  end
  for i = 1, ITEMS_KEPT do
    self:keep(("%s[%d]"):format(name, i), self.scope[name][i])
  end
  return name .. "[1]", self.scope[name][1]
end

-- An earlier result, as { text, value }, more likely a recent one. Without a class, all classes are equally likely.
function Program:object(class)
  local objects = self.objects[class or dice.pick(self.classes)]
  return objects and objects[math.max(math.random(#objects), math.random(#objects))]
end

-- Ends the modes and closes the files that are still open, the latest first.
function Program:__close()
  prelude.undo_assignments()
  for line = self.lines, 1, -1 do
    for _, value in pairs(rawget(self.scope, "r" .. line) or {}) do
      pcall(prelude.closed, value)
    end
    self.scope["r" .. line] = nil -- a hook on the tape holds its scope, which must not hold the tape
  end
end

return Program
