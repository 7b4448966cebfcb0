-- The kinds of step that a random program takes.
local api = require("spec.robustness.fuzzer.api")
local dice = require("spec.robustness.fuzzer.dice")
local members = require("tide.repl.members")
local sampled_arguments = require("spec.robustness.fuzzer.samples")
local tide = require("tide")
local values = require("spec.robustness.fuzzer.values")

local one_in, pick, several = dice.one_in, dice.pick, dice.several

local TRIES = 3 -- for arguments that a function accepts

local SETTINGS = {
  "tide.compile(function() return %s end)()", "tide.compile(function() return (%s) * 2 + 1 end)()",
  "tide.compile(function() return (%s):sum():backward() end)()", "tide.no_grad(function() return %s end)",
  "tide.jit.trace(function() return %s end)()", "coroutine.wrap(function() return %s end)()",
}

local function call(program, expression)
  program.calls = program.calls + 1
  return program:evaluate(one_in(5) and pick(SETTINGS):format(expression) or expression)
end

local function invented_arguments(program, params)
  local arguments = {}
  for i, param in ipairs(params) do
    local is_given = not param.has_default or math.random(#params + 2) <= 2
    arguments[i] = is_given and values.for_param(program, param) or nil
  end
  return arguments
end

-- By position up to the first gap, and then by name.
local function spell(params, arguments)
  local positional, named = {}, {}
  for i, param in ipairs(params) do
    if #positional == i - 1 and not param.keyword_only then
      positional[i] = arguments[i]
    elseif arguments[i] then
      named[#named + 1] = ("[%q] = %s"):format(param.name, arguments[i])
    end
  end
  positional[#positional + 1] = named[1] and "{" .. table.concat(named, ", ") .. "}"
  return table.concat(positional, ", ")
end

local function call_op(program)
  local op = pick(api.ops)
  local arguments, variables = sampled_arguments(program, op)
  if not arguments or one_in(6) then
    arguments, variables = invented_arguments(program, op.params), {}
  end
  local is_in_place = op.has_in_place and one_in(3)
  local result = call(program, ("op(%q, %s)(%s)"):format(op.id, is_in_place, spell(op.params, arguments)))
  if result and variables[1] then
    call(program, ("derive(%s%s, %s)"):format(result, op.returns_list and "[1]" or "", table.concat(variables, ", ")))
  end
end

-- `head` is the text before the arguments. A function that is not told apart by its parameters gets a few of any kind.
local function call_until_accepted(program, head, callee, name)
  local params, is_open = api.params_of(callee, name)
  for _ = 1, TRIES do
    local arguments = spell(params, invented_arguments(program, params))
    if is_open then
      local make = name == "forward" and not one_in(4) and values.tensor or values.any
      local more = several(0, one_in(3) and 4 or 2, function() return make(program) end)
      arguments = arguments .. (arguments ~= "" and more ~= "" and ", " or "") .. more
    end
    local text, value = call(program, ("%s(%s)"):format(head, arguments))
    if text then
      return text, value
    end
  end
end

local OPERATORS = {
  __add = "%s + %s", __sub = "%s - %s", __mul = "%s * %s", __div = "%s / %s", __idiv = "%s // %s", __mod = "%s %% %s",
  __pow = "%s ^ %s", __band = "%s & %s", __bor = "%s | %s", __bxor = "%s ~ %s", __shl = "%s << %s", __shr = "%s >> %s",
  __eq = "%s == %s", __lt = "%s < %s", __le = "%s <= %s", __concat = "%s .. %s", __unm = "-%s", __bnot = "~%s",
  __len = "#%s", __close = "closed(%s)", __tostring = "tostring(%s)", __pairs = "loop(pairs(%s))",
}

local function use_metamethod(program, object)
  local name = pick(dice.sorted_keys(debug.getmetatable(object.value) or {}))
  local other = "(" .. values.any(program) .. ")"
  if name and type(getmetatable(object.value)) == "table" and one_in(4) then
    call(program, ("getmetatable(%s)[%q](%s, %s)"):format(object.text, name, other, values.any(program)))
  elseif OPERATORS[name] then
    local operands = one_in(4) and { other, object.text } or { object.text, other }
    call(program, OPERATORS[name]:format(table.unpack(operands)))
  else
    call(program, pick({ "%s[%s]", "assign(%s, %s, %s)" }):format(object.text, values.key(program), other))
  end
end

local function use_member(program, object)
  local name = pick(api.members_of(object.value))
  local member, path = name and members.get(object.value, name), ("%s.%s"):format(object.text, name)
  if type(member) == "function" then
    local head = one_in(15) and path or ("%s:%s"):format(object.text, name)
    return call_until_accepted(program, head, member, name)
  elseif name then
    call(program, one_in(2) and path or ("assign(%s, %q, %s)"):format(object.text, name, values.any(program)))
  end
end

local function use(program, object)
  local is_callable = type(object.value) == "function" or api.metafield(object.value, "__call")
  if is_callable and (type(object.value) == "function" or one_in(2)) then
    local text, value = call_until_accepted(program, object.text, nil, "forward")
    if tide.is_tensor(value) then
      call(program, text .. ":sum():backward()")
    end
  elseif one_in(4) then
    use_metamethod(program, object)
  else
    use_member(program, object)
  end
end

local function call_function(program)
  local entry = pick(api.functions)
  local text, value = call_until_accepted(program, entry.text, entry.value, entry.name)
  for _ = 1, program.seen[value] and 2 or 0 do
    use(program, { text = text, value = value })
  end
end

local function use_object(program)
  use(program, program:object())
end

-- A program keeps to one of these mixes, since only a run of edits to one object reaches its odder states.
return {
  { call_op },
  { call_op },
  { call_op, call_op, call_op, use_object },
  { call_function, call_function, use_object },
  { use_object },
}
