---RNN, GRU and LSTM, and their cells. Their arithmetic is in runtime/ops/recurrence.c.
local Parameter = require("tide.nn.parameter")
local autocast = require("tide.amp.autocast")
local core = require("tide.core")
local errors = require("tide.errors")
local init = require("tide.nn.initializers")
local layer = require("tide.nn.layer")
local sequences = require("tide.nn.sequences")

local F, ops, run_layer = layer.functional, core.functions, core.op("recurrent_layer")

local GATE_COUNTS = { tanh = 1, relu = 1, gru = 3, lstm = 4 }

---Each step takes room in Lua's heap, even if the input is empty or expanded and takes none.
local MOST_STEPS = 1 << 26

---@param self tide.nn.Module
---@return string
local function cell_of(self)
  return self.nonlinearity or self._cell
end

---The widths of the hidden state and, for an LSTM, of the cell state.
---@param self tide.nn.Module
---@return integer[]
local function state_widths(self)
  local is_projected = self.proj_size and self.proj_size > 0
  return { is_projected and self.proj_size or self.hidden_size, self._cell == "lstm" and self.hidden_size or nil }
end

---@param self tide.nn.Module
---@param suffix string
---@param inputs integer
---@param args table<string, any>
local function make_parameters(self, suffix, inputs, args)
  local function add(name, ...)
    self[name .. suffix] = Parameter(ops.empty({ ... }, { dtype = args.dtype, device = args.device }))
  end
  local gates, outputs = GATE_COUNTS[cell_of(self)] * self.hidden_size, state_widths(self)[1]
  add("weight_ih", gates, inputs)
  add("weight_hh", gates, outputs)
  if args.bias then
    add("bias_ih", gates)
    add("bias_hh", gates)
  end
  if outputs ~= self.hidden_size then
    add("weight_hr", outputs, self.hidden_size)
  end
end

---@param self tide.nn.Module
---@param suffix string
---@return tide.Tensor ... in the order that `run_layer` takes them
local function parameters_of(self, suffix)
  return self["weight_ih" .. suffix], self["weight_hh" .. suffix], self["bias_ih" .. suffix],
    self["bias_hh" .. suffix], self["weight_hr" .. suffix]
end

---@param self tide.nn.Module
local function reset_parameters(self)
  local bound = 1 / math.sqrt(self.hidden_size)
  for _, parameter in ipairs(self:parameters({ recurse = false })) do
    init.uniform_(parameter, -bound, bound)
  end
end

---Autocast gives the op its own dtype, whichever the input, the states and the weights have.
---@param x tide.Tensor
---@param dtype string
---@return boolean
local function goes_with(x, dtype)
  return x.dtype == dtype or autocast.converts(x) and dtype ~= "float64"
end

---@param self tide.nn.Module
---@param x any
---@param least integer the fewest dims; with a batch there is one more
---@param most integer
local function check_input(self, x, least, most)
  if not (core.is_tensor(x) and x.ndim >= least and x.ndim <= most and x:size(-1) == self.input_size) then
    errors.raise("%s: cannot take %s\n  the input must have %s dims, of which the last has size %d", self.__name,
      errors.describe(x), least == most and least or least .. " or " .. most, self.input_size)
  end
  local dtype = (self.weight_ih or self.weight_ih_l0).dtype
  errors.check(goes_with(x, dtype), "%s: the input is %s, but the weights are %s", self.__name, x.dtype, dtype)
end

---The first states as a list, checked against the sizes before their width, or zeros.
---@param self tide.nn.Module
---@param hx any
---@param x tide.Tensor
---@param sizes integer[]
---@return tide.Tensor[]
local function first_states(self, hx, x, sizes)
  local widths, states = state_widths(self), {}
  local given = #widths == 1 and { hx } or hx
  errors.check(hx == nil or type(given) == "table" and #given == #widths,
    "%s: the state must be { h, c }, not %s", self.__name, errors.describe(hx))
  for i, width in ipairs(widths) do
    local shape = table.move(sizes, 1, #sizes, 1, {})
    shape[#shape + 1] = width
    local state = hx == nil and x:new_zeros(shape) or given[i]
    local shown = table.concat(shape, ", ")
    if not (core.is_tensor(state) and goes_with(state, x.dtype) and table.concat(state.shape, ", ") == shown) then
      errors.raise("%s: the %s state is %s\n  for this input it must be %s of shape [%s]", self.__name,
        i == 1 and "hidden" or "cell", errors.describe(state), x.dtype, shown)
    end
    states[i] = state
  end
  return states
end

-- Cells ---------------------------------------------------------------------------------------------------------------

---@param self tide.nn.Module
---@param x tide.Tensor
---@param hx? any
---@return tide.Tensor ... the hidden state and, for an LSTM, the cell's
local function step(self, x, hx)
  check_input(self, x, 1, 2)
  local has_batch = x.ndim == 2
  local states = first_states(self, hx, x, { has_batch and #x or nil })
  local function batched(state)
    return state and (has_batch and state or state:unsqueeze(1))
  end
  local results = { run_layer(batched(x), { has_batch and #x or 1 }, cell_of(self), false, batched(states[1]),
    batched(states[2]), parameters_of(self, "")) }
  for i = 1, #states do
    states[i] = has_batch and results[i + 1] or results[i + 1]:squeeze(1)
  end
  return table.unpack(states)
end

-- Whole sequences -----------------------------------------------------------------------------------------------------

---@param depth integer from 1
---@param direction integer 2 is backwards
---@return string
local function suffix_of(depth, direction)
  return ("_l%d%s"):format(depth - 1, direction == 2 and "_reverse" or "")
end

---Runs every layer on packed rows.
---@param self tide.nn.Module
---@param rows tide.Tensor
---@param batch_sizes integer[]
---@param states tide.Tensor[] each is (layers * directions, batch, width)
---@return tide.Tensor rows
---@return tide.Tensor[] states
local function run_layers(self, rows, batch_sizes, states)
  local hiddens, cells, last = states[1]:unbind(), states[2] and states[2]:unbind() or {}, 0
  for depth = 1, self.num_layers do
    local outputs = {}
    rows = depth > 1 and F.dropout(rows, self.dropout, self.training) or rows
    for direction = 1, self.bidirectional and 2 or 1 do
      last = last + 1
      outputs[direction], hiddens[last], cells[last] = run_layer(rows, batch_sizes, cell_of(self), direction == 2,
        hiddens[last], cells[last], parameters_of(self, suffix_of(depth, direction)))
    end
    rows = self.bidirectional and ops.cat(outputs, 2) or outputs[1]
  end
  return rows, { ops.stack(hiddens), cells[1] and ops.stack(cells) }
end

---@param states tide.Tensor[]
---@param method string a tensor's, to apply to dim 2 of each
---@param ... any
---@return tide.Tensor[]
local function along_batch(states, method, ...)
  local changed = {}
  for i, state in ipairs(states) do
    changed[i] = state[method](state, 2, ...)
  end
  return changed
end

---@param self tide.nn.Module
---@return integer
local function pass_count(self)
  return self.num_layers * (self.bidirectional and 2 or 1)
end

---@param self tide.nn.Module
---@param packed tide.nn.PackedSequence
---@param hx any
---@return tide.nn.PackedSequence
---@return tide.Tensor[]
local function run_packed(self, packed, hx)
  check_input(self, packed.data, 2, 2)
  local batch_sizes, order, inverse = packed.batch_sizes:tolist(), packed.sorted_indices, packed.unsorted_indices
  local first = first_states(self, hx, packed.data, { pass_count(self), batch_sizes[1] })
  local rows, last = run_layers(self, packed.data, batch_sizes,
    order and along_batch(first, "index_select", order) or first)
  return sequences.PackedSequence(rows, packed.batch_sizes, order, inverse),
    inverse and along_batch(last, "index_select", inverse) or last
end

---@param self tide.nn.Module
---@param x tide.Tensor
---@param hx any
---@return tide.Tensor
---@return tide.Tensor[]
local function run_padded(self, x, hx)
  check_input(self, x, 2, 3)
  local has_batch = x.ndim == 3
  local by_step = not has_batch and x:unsqueeze(2) or self.batch_first and x:transpose(1, 2) or x
  local steps, batch = #by_step, by_step:size(2)
  errors.check(steps > 0, "%s: the input %s has no steps", self.__name, errors.describe(x))
  errors.check(steps <= MOST_STEPS, "%s: the input %s has more than %d steps", self.__name, errors.describe(x),
    MOST_STEPS)
  local batch_sizes = {}
  for t = 1, steps do
    batch_sizes[t] = batch
  end
  local first = first_states(self, hx, x, { pass_count(self), has_batch and batch or nil })
  local rows, last = run_layers(self, by_step:flatten(1, 2), batch_sizes,
    has_batch and first or along_batch(first, "unsqueeze"))
  if not has_batch then
    return rows, along_batch(last, "squeeze")
  end
  local output = rows:unflatten(1, { steps, batch })
  return self.batch_first and output:transpose(1, 2) or output, last
end

---@param self tide.nn.Module
---@param x tide.Tensor|tide.nn.PackedSequence
---@param hx? any
---@return any output
---@return any state
local function run(self, x, hx)
  local output, last = (sequences.is_packed(x) and run_packed or run_padded)(self, x --[[@as any]], hx)
  return output, last[2] and last or last[1]
end

-- Declarations --------------------------------------------------------------------------------------------------------

local INPUT_SIZE = { "input_size", "integer", rule = layer.at_least(0), show = "bare" }
local HIDDEN_SIZE = { "hidden_size", "integer", rule = layer.at_least(1), show = "bare" }
local NUM_LAYERS = { "num_layers", "integer", default = 1, rule = layer.at_least(1), show = "changed" }
local BIAS = { "bias", "boolean", default = true, show = "changed" }
local NONLINEARITY = {
  "nonlinearity", "string", default = "tanh", rule = layer.one_of("tanh", "relu"), show = "changed",
}
local BATCH_FIRST = { "batch_first", "boolean", default = false, show = "changed" }
local DROPOUT = { "dropout", "number", default = 0.0, rule = layer.PROBABILITY, show = "changed" }
local BIDIRECTIONAL = { "bidirectional", "boolean", default = false, show = "changed" }
local PROJ_SIZE = {
  "proj_size", "integer", default = 0, show = "changed",
  rule = {
    text = "0 for none, or below hidden_size",
    test = function(size, args) return size >= 0 and size < args.hidden_size end,
  },
}

---@param cell? string nil if a setting chooses it
---@param declaration tide.nn.Declaration
---@return tide.nn.Declaration
local function one_step(cell, declaration)
  declaration._cell, declaration.reset_parameters, declaration.forward = cell, reset_parameters, step
  ---@param self tide.nn.Module
  function declaration.setup(self, args)
    make_parameters(self, "", self.input_size, args)
    self:reset_parameters()
  end
  return declaration
end

---@param cell? string nil if a setting chooses it
---@param declaration tide.nn.Declaration
---@return tide.nn.Declaration
local function all_steps(cell, declaration)
  declaration._cell, declaration.reset_parameters, declaration.forward = cell, reset_parameters, run
  local printed = { INPUT_SIZE, HIDDEN_SIZE, NUM_LAYERS, BIAS, BATCH_FIRST, DROPOUT, BIDIRECTIONAL }
  if cell == "lstm" then
    table.insert(printed, 3, PROJ_SIZE)
  end
  ---@param self tide.nn.Module
  declaration.extra_repr = function(self) return layer.describe(self, printed) end
  declaration.flatten_parameters = function() end -- ported code calls it for cuDNN's sake
  ---@param self tide.nn.Module
  function declaration.setup(self, args)
    local directions = self.bidirectional and 2 or 1
    for depth = 1, self.num_layers do
      for direction = 1, directions do
        local inputs = depth == 1 and self.input_size or directions * state_widths(self)[1]
        make_parameters(self, suffix_of(depth, direction), inputs, args)
      end
    end
    self:reset_parameters()
  end
  return declaration
end

local DEVICE, DTYPE = layer.DEVICE, layer.DTYPE

return layer.define_all({
  ---One step of Elman's recurrence.
  RNNCell = one_step(nil, { INPUT_SIZE, HIDDEN_SIZE, BIAS, NONLINEARITY, DEVICE, DTYPE }),
  ---One step of a gated recurrent unit.
  GRUCell = one_step("gru", { INPUT_SIZE, HIDDEN_SIZE, BIAS, DEVICE, DTYPE }),
  ---One step of a long short-term memory.
  LSTMCell = one_step("lstm", { INPUT_SIZE, HIDDEN_SIZE, BIAS, DEVICE, DTYPE }),
  ---Layers of Elman's recurrence over a sequence.
  RNN = all_steps(nil, {
    INPUT_SIZE, HIDDEN_SIZE, NUM_LAYERS, NONLINEARITY, BIAS, BATCH_FIRST, DROPOUT, BIDIRECTIONAL, DEVICE, DTYPE,
  }),
  ---Layers of gated recurrent units over a sequence.
  GRU = all_steps("gru", {
    INPUT_SIZE, HIDDEN_SIZE, NUM_LAYERS, BIAS, BATCH_FIRST, DROPOUT, BIDIRECTIONAL, DEVICE, DTYPE,
  }),
  ---Layers of long short-term memory over a sequence.
  LSTM = all_steps("lstm", {
    INPUT_SIZE, HIDDEN_SIZE, NUM_LAYERS, BIAS, BATCH_FIRST, DROPOUT, BIDIRECTIONAL, PROJ_SIZE, DEVICE, DTYPE,
  }),
})
