---Saving a module's tensors to a table, and loading them back.
local autograd = require("tide.autograd")
local core = require("tide.core")
local errors = require("tide.errors")
local hooks = require("tide.nn.module.hooks")
local ordered = require("tide.ordered")
local signature = require("tide.signature")

local native = core.module

---@class tide.nn.Module
---@field _optional_state table<string, true> the members that a state dict may leave out
local Module = { _optional_state = {} }

---Its own parameters and persistent buffers, under every name they have.
---@param module tide.nn.Module
---@return {name: string, tensor: tide.Tensor}[]
local function own_state(module)
  local entries = {}
  for _, kind in ipairs({ "parameter", "buffer" }) do
    local tensors, names = native.walk(module, kind, false, false, true)
    for i, name in ipairs(names) do
      local _, is_transient = native.kind_of(module, name)
      entries[#entries + 1] = not is_transient and { name = name, tensor = tensors[i] } or nil
    end
  end
  return entries
end

-- Saving ----------------------------------------------------------------------------------------------------------

---Adds the module's own entries, but not its children's.
---@param destination table<string, any>
---@param prefix string
---@param keep_vars boolean
function Module:_save_to_state_dict(destination, prefix, keep_vars)
  for _, entry in ipairs(own_state(self)) do
    destination[prefix .. entry.name] = keep_vars and entry.tensor or entry.tensor:detach()
  end
end

local state_dict_args = signature("state_dict", {
  { "destination", "table", optional = true }, { "prefix", "string", default = "" },
  { "keep_vars", "boolean", default = false },
})

---The parameters and persistent buffers by dotted name, in order. They share the module's memory.
---@param ... any destination, prefix, keep_vars
---@return table<string, tide.Tensor>
function Module:state_dict(...)
  local args = state_dict_args(...)
  local destination, prefix = args.destination or ordered(), args.prefix
  local children, names = native.walk(self, "module", false, false, true)
  for _, entry in ipairs(hooks.of(self, "state_dict_pre")) do
    entry.hook(self, prefix, args.keep_vars)
  end
  self:_save_to_state_dict(destination, prefix, args.keep_vars)
  for i, child in ipairs(children) do
    child:state_dict(destination, prefix .. names[i] .. ".", args.keep_vars)
  end
  for _, entry in ipairs(hooks.of(self, "state_dict_post")) do
    destination = entry.hook(self, destination, prefix, {}) or destination
  end
  return destination
end

Module.register_state_dict_pre_hook = hooks.registrar("state_dict_pre")
Module.register_state_dict_post_hook = hooks.registrar("state_dict_post")
Module._register_state_dict_hook = Module.register_state_dict_post_hook

-- Loading ---------------------------------------------------------------------------------------------------------

---@class tide.nn.LoadReport
---@field missing string[]
---@field unexpected string[]
---@field problems string[]

---@alias tide.nn.Copy {to: tide.Tensor, from: tide.Tensor, assigns: boolean}

---Why a value cannot be loaded, which has to be known before anything is.
---@param target tide.Tensor
---@param value any
---@param assigns boolean
---@return string?
local function obstacle(target, value, assigns)
  if not (core.is_tensor(value) and pcall(core.Tensor.dim, value)) then
    return "no tensor for"
  elseif value.shape ~= target.shape then
    return "size mismatch for"
  elseif assigns then
    return target.requires_grad and not value:is_floating_point() and "no gradient is possible for" or nil
  elseif value.is_global and not target.is_global then
    return "only assign = true can load the global"
  elseif value.is_sparse or target.is_sparse then
    return "only assign = true can load the sparse"
  elseif core.repeats_elements(target) then
    return "only assign = true can load the expanded"
  end
end

---Matches a module's own members with `state`, adding to `copies` and `report` and changing nothing.
---@param copies tide.nn.Copy[]
---@param report tide.nn.LoadReport
---@param module tide.nn.Module
---@param state table<string, any>
---@param prefix string
---@param assigns boolean
local function plan_copies(copies, report, module, state, prefix, assigns)
  local is_own = {}
  for _, entry in ipairs(own_state(module)) do
    local key, target = prefix .. entry.name, entry.tensor
    local value = state[key]
    is_own[key] = true
    local problem = value ~= nil and obstacle(target, value, assigns)
    if problem then
      table.insert(report.problems, ('%s "%s": the state dict has %s, but the module has %s'):format(problem, key,
        errors.describe(value), errors.describe(target)))
    elseif value ~= nil then
      table.insert(copies, { to = target, from = value, assigns = assigns })
    elseif not module._optional_state[entry.name] then
      table.insert(report.missing, key)
    end
  end
  for key in pairs(state) do
    if not is_own[key] and key:sub(1, #prefix) == prefix then
      local child = key:match("^([^.\0]*)%.", #prefix + 1)
      if not (child and native.kind_of(module, child) == "module" and module[child]) then
        table.insert(report.unexpected, key)
      end
    end
  end
end

---@param copies tide.nn.Copy[]
local function run_copies(copies)
  local _ <close> = autograd.no_grad()
  for _, copy in ipairs(copies) do
    if copy.assigns then
      copy.to.data = copy.from
    else
      local beside <close> = copy.from:to(copy.to.device)
      copy.to:copy_(beside)
    end
  end
end

---Loads the module's own entries, but not its children's, and adds what is wrong to the three lists.
---@param state table<string, any> a copy, which may be changed
---@param prefix string
---@param metadata {assign_to_params_buffers: boolean?}
---@param strict boolean
---@param missing string[]
---@param unexpected string[]
---@param problems string[]
---@return function? undo from an override that changes more than tensors; it is called if the load fails
function Module:_load_from_state_dict(state, prefix, metadata, strict, missing, unexpected, problems)
  local copies = {}
  local report = { missing = strict and missing or {}, unexpected = strict and unexpected or {}, problems = problems }
  plan_copies(copies, report, self, state, prefix, metadata.assign_to_params_buffers == true)
  run_copies(copies)
end

---@class tide.nn.Backup
---@field module tide.nn.Module
---@field name string
---@field tensor tide.Tensor
---@field data tide.Tensor the memory that it showed
---@field values? tide.Tensor what that held, if it can be written to

---One call of `load_state_dict`. Copies wait until everything is known to match, which costs no
---memory. A hook or an override may act at once, so its module's tensors are backed up first, and are
---put back if the load is closed before it has been committed.
---@class tide.nn.Load: tide.nn.LoadReport
---@field copies tide.nn.Copy[]
---@field assigns boolean
---@field backups tide.nn.Backup[]
---@field undos function[] which overrides returned, to put back what is not a tensor
local Load = {}
Load.__index = Load

function Load:__close()
  local _ <close> = autograd.no_grad()
  for i = #self.backups, 1, -1 do
    local backup = self.backups[i]
    backup.module[backup.name] = backup.tensor
    backup.tensor.data = backup.data
    if backup.values then
      backup.data:copy_(backup.values)
    end
  end
  for i = #self.undos, 1, -1 do
    self.undos[i]()
  end
end

function Load:commit()
  run_copies(self.copies)
  self.backups, self.undos = {}, {}
end

---@param module tide.nn.Module
function Load:back_up(module)
  for _, entry in ipairs(own_state(module)) do
    local data = entry.tensor:detach()
    local values = not (data.is_sparse or core.repeats_elements(data)) and data:clone() or nil
    table.insert(self.backups,
      { module = module, name = entry.name, tensor = entry.tensor, data = data, values = values })
  end
end

---These hooks expect to find the module loaded, so the copies from `first` on, which are its own, cannot wait.
---@param module tide.nn.Module
---@param first integer
function Load:run_post_hooks(module, first)
  for _, member in ipairs(module:modules()) do
    self:back_up(member)
  end
  run_copies(table.move(self.copies, first, #self.copies, 1, {}))
  self.copies = table.move(self.copies, 1, first - 1, 1, {})
  for _, entry in ipairs(hooks.of(module, "load_state_dict_post")) do
    entry.hook(module, { missing_keys = self.missing, unexpected_keys = self.unexpected })
  end
end

---@param module tide.nn.Module
---@param state table<string, any> the entries under `prefix`
---@param prefix string
function Load:visit(module, state, prefix)
  local pre_hooks, first_copy = hooks.of(module, "load_state_dict_pre"), #self.copies + 1
  local metadata = { assign_to_params_buffers = self.assigns or nil }
  local is_overridden = module._load_from_state_dict ~= Module._load_from_state_dict
  if is_overridden or pre_hooks[1] then
    self:back_up(module)
  end
  for _, entry in ipairs(pre_hooks) do
    entry.hook(module, state, prefix, metadata, true, self.missing, self.unexpected, self.problems)
  end
  if is_overridden then
    local undo =
      module:_load_from_state_dict(state, prefix, metadata, true, self.missing, self.unexpected, self.problems)
    self.undos[#self.undos + 1] = type(undo) == "function" and undo or nil
  else
    plan_copies(self.copies, self, module, state, prefix, self.assigns)
  end

  local children, names = native.walk(module, "module", false, false, true)
  local shares = {}
  for _, name in ipairs(names) do
    shares[prefix .. name .. "."] = {}
  end
  for key, value in pairs(state) do
    local share = shares[key:sub(1, key:find(".", #prefix + 1, true) or 0)]
    if share then
      share[key] = value
    end
  end
  for i, child in ipairs(children) do
    local child_prefix = prefix .. names[i] .. "."
    self:visit(child, shares[child_prefix], child_prefix)
  end
  if hooks.of(module, "load_state_dict_post")[1] then
    self:run_post_hooks(module, first_copy)
  end
end

---@param lines string[]
---@param title string
---@param keys string[]
local function list_keys(lines, title, keys)
  if keys[1] then
    table.insert(lines, ('%s: "%s"'):format(title, table.concat(keys, '", "')))
  end
end

local load_args = signature("load_state_dict", {
  { "state_dict", "table" }, { "strict", "boolean", default = true }, { "assign", "boolean", default = false },
})

---Copies a table's tensors into the module's. If anything does not match it raises an error that lists
---it all, and changes nothing. Unless `strict`, keys may be missing or unexpected. With `assign`,
---the module's tensors keep their identity but take over the table's memory, dtypes and devices.
---@param ... any state_dict, strict, assign
---@return string[] missing_keys
---@return string[] unexpected_keys
function Module:load_state_dict(...)
  local args, state = load_args(...), {}
  local load <close> = setmetatable({
    missing = {}, unexpected = {}, problems = {}, copies = {}, backups = {}, undos = {}, assigns = args.assign,
  }, Load)
  for key, value in pairs(args.state_dict) do
    state[tostring(key)] = value
  end
  load:visit(self, state, "")
  table.sort(load.unexpected)

  local lines = {}
  if args.strict then
    list_keys(lines, "missing keys", load.missing)
    list_keys(lines, "unexpected keys", load.unexpected)
  end
  table.move(load.problems, 1, #load.problems, #lines + 1, lines)
  errors.check(#lines == 0, "load_state_dict: the state dict does not fit %s, so nothing was loaded\n  %s",
    self.__name, table.concat(lines, "\n  "))
  load:commit()
  return load.missing, load.unexpected
end

Module.register_load_state_dict_pre_hook = hooks.registrar("load_state_dict_pre")
Module.register_load_state_dict_post_hook = hooks.registrar("load_state_dict_post")

local load_hook_args = signature("_register_load_state_dict_pre_hook", {
  { "hook", "function" }, { "with_module", "boolean", default = false },
})

---@param ... any hook, with_module
---@return tide.HookHandle
function Module:_register_load_state_dict_pre_hook(...)
  local args = load_hook_args(...)
  return self:register_load_state_dict_pre_hook(args.with_module and args.hook or function(_, ...) args.hook(...) end)
end

return Module
