---Finds the files of a pretrained model: on disk, or on huggingface.co by way of a cache.
local disk = require("tide.disk")
local json = require("dkjson")
local lfs = require("lfs")
local core = require("tide.core")
local errors = require("tide.errors")
local progress = require("tide.progress")
local signature = require("tide.signature")

---@class tide.models.hub
local hub = {}

local MEGABYTE = 1000000

---No ~/.curlrc, no patterns in the address, and no waiting for ever on a server that has gone quiet.
local CURL = "curl --disable --globoff --silent --show-error --fail --location"
  .. " --connect-timeout 30 --speed-limit 1 --speed-time 60"
local COMMAND_NOT_FOUND = 127

---@param name string
---@return string? value nil if it is empty
local function environment(name)
  local value = os.getenv(name)
  return value ~= "" and value or nil
end

---@param word string
---@return string
local function shell_quoted(word)
  return "'" .. word:gsub("'", [['\'']]) .. "'"
end

---Whether `path` is made of names that mean only themselves, both in an address and under a folder.
---@param path string
---@return boolean
local function is_plain(path)
  return ("/" .. path):gsub("/[A-Za-z0-9_][A-Za-z0-9_.-]*", "") == ""
end

---"name" or "owner/name". The hub forbids "--", which leaves it to stand for the slash in the cache.
---@param source string
---@return boolean
local function is_model_name(source)
  return is_plain(source) and not source:find("/.*/") and not source:find("--", 1, true)
end

---@param path string
---@return string text empty if there is no such file
local function contents(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a") or ""
end

---A name beside `path` that no other download uses. Whatever has it is removed when it is closed.
---@param path string
---@param kind string
---@return {path: string}
local function scratch(path, kind)
  local self = setmetatable({}, { __close = function(self) os.remove(self.path) end })
  self.path = ("%s.%p-%.0f.%s"):format(path, self, core.time() * 1e9, kind)
  return self
end

---Copies the body that curl prints into `path`, with a bar if it is large.
---@param curl file*
---@param path string
---@param log string the file to which curl writes each response's headers, before any of the body
---@param label string
local function receive(curl, path, log, label)
  local file <close>, why = io.open(path, "wb")
  errors.check(file, "hub: cannot write %s", why) ---@cast file -?
  local chunk = curl:read(MEGABYTE)
  local size = math.tointeger(tonumber(contents(log):lower():match(".*content%-length: *(%d+)"))) or 0
  local bar <close> = chunk and size > MEGABYTE and progress(-(-size // MEGABYTE), label, { unit = "MB" }) or nil
  while chunk do
    local is_written, reason = file:write(chunk)
    if is_written then
      is_written, reason = file:flush()
    end
    errors.check(is_written, "hub: cannot write %s: %s", path, reason)
    if bar then
      bar:advance()
    end
    chunk = curl:read(MEGABYTE)
  end
end

---`path` appears only once it is whole.
---@param url string
---@param path string
---@param label string
---@return string? failure why curl gave up
local function download(url, path, label)
  disk.make_folder(path:match("^(.*)/"))
  local partial <close> = scratch(path, "partial")
  local headers <close> = scratch(path, "headers")
  local complaints <close> = scratch(path, "errors")
  local curl <close>, why = io.popen(("%s --dump-header %s --url %s 2>%s"):format(
    CURL, shell_quoted(headers.path), shell_quoted(url), shell_quoted(complaints.path)))
  errors.check(curl, "hub: cannot start curl: %s", why) ---@cast curl -?
  receive(curl, partial.path, headers.path, label)

  local has_succeeded, _, status = curl:close()
  if status == COMMAND_NOT_FOUND then
    return "the curl program is not installed"
  elseif not has_succeeded then
    return contents(complaints.path):match("[^\n]+") or "curl was interrupted"
  end
  return select(2, os.rename(partial.path, path))
end

---Where downloads are kept: `tide/hub` under `$XDG_CACHE_HOME`, or else under `~/.cache`.
---@return string
function hub.cache_folder()
  local home = environment("HOME")
  local caches = environment("XDG_CACHE_HOME") or home and home .. "/.cache"
  errors.check(caches, "hub: there is nowhere to keep downloads\n  hint: set HOME or XDG_CACHE_HOME")
  return caches .. "/tide/hub"
end

local resolve_args = signature("hub.resolve", { { "source", "string" }, { "filename", "string" } })

---The local path of a model's file. `source` is that file itself, a folder that holds `filename`, or the name of a
---model on huggingface.co (or at `$HF_ENDPOINT`), whose `filename` is downloaded the first time.
---@param ... any source, filename
---@return string
function hub.resolve(...)
  local args = resolve_args(...)
  local source, filename = args.source, args.filename
  errors.check(is_plain(filename),
    'hub: %q is not the name of a file\n  its parts hold letters, digits and "_.-", and do not start with "." or "-"',
    filename)

  local kind = not source:find("\0", 1, true) and lfs.attributes(source, "mode")
  if kind == "directory" then
    local path = source .. "/" .. filename
    errors.check(lfs.attributes(path, "mode") == "file", "hub: the folder %s has no %s", source, filename)
    return path
  elseif kind then
    return source
  end

  errors.check(is_model_name(source), 'hub: %q is not a file, a folder or a name like "timm/resnet18.a1_in1k"', source)
  local path = ("%s/%s/%s"):format(hub.cache_folder(), source:gsub("/", "--"), filename)
  if lfs.attributes(path, "mode") ~= "file" then
    local endpoint = (environment("HF_ENDPOINT") or "https://huggingface.co"):gsub("/+$", "")
    local url = ("%s/%s/resolve/main/%s"):format(endpoint, source, filename)
    local failure = download(url, path, source .. "/" .. filename)
    errors.check(not failure, "hub: %s is not a file or a folder, and %s cannot be downloaded\n  %s",
      source, url, failure)
  end
  return path
end

---The object in a model's JSON file, which is found as `resolve` finds it. Nulls are left out.
---@param source string
---@param filename string
---@return table<string, any> object
---@return string path
function hub.read_json(source, filename)
  local path = hub.resolve(source, filename)
  local is_decoded, object, _, why = pcall(json.decode, contents(path))
  errors.check(is_decoded and type(object) == "table", "hub: %s does not hold a JSON object%s", path,
    why and "\n  " .. why or "")
  return object, path
end

return hub
