---Streams, whose work may overlap, and events, which mark a point in one.
local core = require("tide.core")
local defer = require("tide.defer")
local device = require("tide.cuda.device")
local errors = require("tide.errors")
local signature = require("tide.signature")

local streams = {}

---A queue of work on one GPU. Ops on different streams are ordered where they share a tensor, and nowhere else.
---@class tide.cuda.Stream
---@field device string
---@field package index integer
---@field package number integer
local Stream = { __name = "tide.cuda.Stream" }
Stream.__index = Stream

---@class tide.cuda.Event
---@field package mark userdata? once it is recorded
local Event = { __name = "tide.cuda.Event" }
Event.__index = Event

---@generic T
---@param owner string
---@param value any
---@param class T
---@return T
local function checked(owner, value, class)
  errors.check(getmetatable(value) == class, "%s: expected a %s, not %s", owner, class["__name"],
    errors.describe(value))
  return value
end

-- Finding streams -----------------------------------------------------------------------------------------------------

---@param owner string
---@param choose fun(index: integer): integer the stream's number
---@return fun(device?: string|integer): tide.cuda.Stream
local function stream_finder(owner, choose)
  local read_args = signature(owner, { device.PARAM })
  return function(...)
    local index = device.check(owner, read_args(...).device)
    return setmetatable({ device = "cuda:" .. index, index = index, number = choose(index) }, Stream)
  end
end

local made = 0

---A device has seven streams beside its default one, which are handed out in turn.
streams.Stream = stream_finder("Stream", function()
  made = made % (core.CUDA_STREAMS - 1) + 1
  return made
end)
streams.default = stream_finder("default_stream", function() return 0 end)
streams.current = stream_finder("current_stream", core.cuda_get_stream)

---Sends this thread's ops on the stream's device to it.
---@param stream tide.cuda.Stream
function streams.set(stream)
  core.cuda_set_stream(checked("set_stream", stream, Stream).index, stream.number)
end

---Makes the stream current while it calls `f`, or without `f` until the result, for a `<close>` variable, is closed.
---@param stream tide.cuda.Stream
---@param f? function
---@param ... any arguments for `f`
---@return any ...
function streams.scope(stream, f, ...)
  local outer = streams.current(checked("stream", stream, Stream).index)
  local scope = defer(function() streams.set(outer) end)
  streams.set(stream)
  if f == nil then
    return scope
  end
  local _ <close> = scope
  errors.check_callable(f, "stream")
  return f(...)
end

-- Events --------------------------------------------------------------------------------------------------------------

local event_args = signature("Event", { { "enable_timing", "boolean", default = true } })

---@param ... any enable_timing, which changes nothing: every event can be timed
---@return tide.cuda.Event
function streams.Event(...)
  event_args(...)
  return setmetatable({}, Event)
end

---Marks the work that the stream has been given so far.
---@param stream? tide.cuda.Stream the current one of "cuda" by default
---@return tide.cuda.Event self
function Event:record(stream)
  stream = checked("record", stream or streams.current(), Stream)
  checked("record", self, Event).mark = core.cuda_record(stream.index, stream.number)
  return self
end

---Whether the marked work is done.
---@return boolean
function Event:query()
  return not checked("query", self, Event).mark or core.cuda_has_passed(self.mark)
end

---Waits for the marked work.
function Event:synchronize()
  if checked("synchronize", self, Event).mark then
    core.cuda_wait(self.mark)
  end
end

---Holds up the stream's later work until the marked work is done, and returns at once.
---@param stream? tide.cuda.Stream the current one of "cuda" by default
function Event:wait(stream)
  stream = checked("wait", stream or streams.current(), Stream)
  if checked("wait", self, Event).mark then
    core.cuda_wait_in_stream(stream.index, stream.number, self.mark)
  end
end

---Waits for both events.
---@param later tide.cuda.Event
---@return number milliseconds
function Event:elapsed_time(later)
  errors.check(checked("elapsed_time", self, Event).mark and checked("elapsed_time", later, Event).mark,
    "elapsed_time: both events must have been recorded")
  return 1000 * core.cuda_seconds_between(self.mark, later.mark)
end

-- Streams -------------------------------------------------------------------------------------------------------------

---@param event? tide.cuda.Event a new one by default
---@return tide.cuda.Event
function Stream:record_event(event)
  return Event.record(event or streams.Event(), checked("record_event", self, Stream))
end

---@param event tide.cuda.Event
function Stream:wait_event(event)
  Event.wait(event, checked("wait_event", self, Stream))
end

---Holds up this stream's later work until the other has done what it has been given so far.
---@param other tide.cuda.Stream
function Stream:wait_stream(other)
  Stream.wait_event(self, Stream.record_event(other))
end

---Waits for the stream's work.
function Stream:synchronize()
  Stream.record_event(self):synchronize()
end

---@param other any
---@return boolean
function Stream:__eq(other)
  return getmetatable(self) == getmetatable(other) and self.index == other.index and self.number == other.number
end

---@return string
function Stream:__tostring()
  return ("stream %d of %s"):format(self.number, self.device)
end

return streams
