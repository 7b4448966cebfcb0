---`tide.cond` and `tide.while_loop` under a trace. A block that this call does not enter has to run all the same, to
---be recorded, so it is rehearsed: its writes and draws are undone.
local control_flow = require("tide.control_flow")
local core = require("tide.core")
local errors = require("tide.errors")
local nested = require("tide.nested")
local recording = require("tide.jit.recording")
local structure = require("tide.jit.structure")
local types = require("tide.jit.types")

local blocks = {}

---@param f function
---@return any ...
local function rehearse(f)
  local _ <close> = core.trace.rehearse()
  local is_done, result = pcall(f)
  if not is_done then
    error(type(result) == "string" and result .. "\n  in a block that these inputs do not enter, but a trace must run"
      or result, 0)
  end
  return result
end

---Records `f` into `block`.
---@generic T
---@param block tide.jit.Block
---@param is_entered boolean
---@param f fun(): T
---@return T
local function record_block(block, is_entered, f)
  local graph = block:owning_graph()
  local outer = graph:insert_point()
  graph:set_insert_point(block)
  local result = is_entered and f() or rehearse(f)
  graph:set_insert_point(outer)
  return result
end

---@param block tide.jit.Block
---@param results tide.Packed
local function give(block, results)
  for _, value in ipairs(recording.values_of(results)) do
    block:register_output(value)
  end
end

---@param pred tide.Tensor
---@param f any
---@param g any
---@param ... any
---@return any ...
function blocks.cond(pred, f, g, ...)
  local holds = recording.unrecorded(control_flow.holds, pred, "cond")[1]
  local node = recording.begin(recording.graph(), "prim::If", recording.values_of(pred))
  local args, branches = table.pack(...), { [true] = node:add_block(), [false] = node:add_block() }
  local function record(branch)
    return record_block(branches[branch], branch == holds, function()
      local results = table.pack((branch and f or g)(table.unpack(args, 1, args.n)))
      give(branches[branch], results)
      return results
    end)
  end
  local other = structure.of(record(not holds), "cond: the results")
  local results = record(holds)
  local taken = structure.of(results, "cond: the results")
  errors.check(structure.equal(taken, other),
    "cond: one branch returns %s and the other %s\n  under a trace, they may differ only in their tensors",
    structure.show(taken), structure.show(other))

  local finished = table.pack(recording.finish(node, results))
  local thens, elses = branches[true]:outputs(), branches[false]:outputs()
  for i, output in ipairs(node:outputs()) do
    output:set_type(thens[i]:type() == elses[i]:type() and thens[i]:type() or types.Tensor)
  end
  return table.unpack(finished, 1, finished.n)
end

---One trip, and the test that follows it.
---@param block tide.jit.Block
---@param cond any
---@param body any
---@param values tide.Packed
---@return {values: tide.Packed, condition: any}
local function record_trip(block, cond, body, values)
  block:add_input():set_type(types.Int)
  values = nested.map(values, function(x) return core.trace.alias(x, block:add_input()) end)
  local before = structure.of(values, "while_loop: the values")
  values = table.pack(body(table.unpack(values, 1, values.n)))
  local after = structure.of(values, "while_loop: the values")
  errors.check(structure.equal(before, after),
    "while_loop: the body turns %s into %s\n  under a trace only tensors may change, so count in a tensor",
    structure.show(before), structure.show(after))

  local condition = cond(table.unpack(values, 1, values.n))
  block:register_output(core.is_tensor(condition) and core.trace.value_of(condition)
    or block:owning_graph():insert_constant(control_flow.holds(condition, "while_loop")))
  give(block, values)
  return { values = values, condition = condition }
end

---@param cond any
---@param body any
---@param trip {values: tide.Packed, condition: any}
---@return any ...
local function run_later_trips(cond, body, trip)
  if not control_flow.holds(trip.condition, "while_loop") then
    return table.unpack(trip.values, 1, trip.values.n)
  end
  return control_flow.while_loop(cond, body, body(table.unpack(trip.values, 1, trip.values.n)))
end

---@param condition tide.Tensor what `cond` gave for the first values
---@param cond any
---@param body any
---@param ... any
---@return any ...
function blocks.while_loop(condition, cond, body, ...)
  local graph, values = recording.graph(), table.pack(...)
  local is_entered = recording.unrecorded(control_flow.holds, condition, "while_loop")[1]
  local inputs = recording.values_of({ condition, table.unpack(nested.gather(values)) })
  table.insert(inputs, 1, graph:insert_constant(math.maxinteger))
  local node = recording.begin(graph, "prim::Loop", inputs)
  local block = node:add_block()
  local trip = record_block(block, is_entered, function() return record_trip(block, cond, body, values) end)
  -- In a rehearsal the values do not matter, and might never end the loop.
  if is_entered then
    values = core.trace.is_rehearsing() and trip.values or recording.unrecorded(run_later_trips, cond, body, trip)
  end
  return recording.finish(node, values)
end

return blocks
