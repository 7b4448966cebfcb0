---A folder of images with a subfolder for each class.
local core = require("tide.core")
local dataset = require("tide.data.dataset")
local errors = require("tide.errors")
local is_callable = require("tide.is_callable")
local lfs = require("lfs")
local options = require("tide.data.options")
local recipe = require("tide.image.recipe")
local signature = require("tide.signature")
local tensor = require("tide.tensor")
local threaded_feed = require("tide.data.threads")

---Formats that tide cannot decode are listed too, so that such a file is reported and not silently left out.
local EXTENSIONS = {
  "jpg", "jpeg", "jpe", "jfif", "png", "webp", "avif", "bmp", "gif", "heic", "pgm", "ppm", "tif", "tiff",
}
---What archivers, file servers and Windows leave among people's folders, beside those that start with a dot.
local CLUTTER = { __MACOSX = true, ["@eaDir"] = true, ["$RECYCLE.BIN"] = true, ["lost+found"] = true }

-- Finding the files -----------------------------------------------------------------------------------------------

---@param folder string
---@return string[] names in order
local function visible_names(folder)
  local is_open, next_name, handle = pcall(lfs.dir, folder)
  errors.check(is_open, "ImageFolder: %s", next_name)
  local names = {}
  for name in next_name, handle do
    names[#names + 1] = name:sub(1, 1) ~= "." and not CLUTTER[name] and name or nil
  end
  table.sort(names, core.bytes_precede)
  return names
end

---@param info table from `lfs.attributes`
---@return string
local function identity(info)
  return info.dev .. ":" .. info.ino
end

---@class tide.data.Search
---@field is_wanted table<string, true> by extension
---@field is_ancestor table<string, true> so that a link to a folder above is not followed
---@field skips boolean
---@field skipped integer
---@field paths string[]

---@param search tide.data.Search
---@param path string
local function visit(search, path)
  local info, problem = lfs.attributes(path)
  if info and info.mode == "directory" then
    local key = identity(info)
    if not search.is_ancestor[key] then
      search.is_ancestor[key] = true
      for _, name in ipairs(visible_names(path)) do
        visit(search, path .. "/" .. name)
      end
      search.is_ancestor[key] = nil
    end
  elseif search.is_wanted[(path:match("%.([^./]*)$") or ""):lower()] then
    errors.check(info or search.skips, "ImageFolder: %s\n  hint: it may be a broken link", problem)
    search.paths[#search.paths + 1] = info and path or nil
    search.skipped = search.skipped + (info and 0 or 1)
  end
end

---@param args table<string, any>
---@return tide.data.Search
local function new_search(args)
  local search = { is_wanted = {}, is_ancestor = {}, paths = {}, skipped = 0 }
  search.skips = options.skips("ImageFolder", args)
  for _, extension in ipairs(args.extensions) do
    errors.check(type(extension) == "string", "ImageFolder: an extension must be a string, not %s",
      errors.describe(extension))
    search.is_wanted[extension:lower():gsub("^%.", "")] = true
  end
  return search
end

---@param root string
---@param search tide.data.Search which gains the paths
---@return string[] classes
---@return integer[] labels
local function find_classes(root, search)
  local names, classes, labels = visible_names(root), {}, {}
  search.is_ancestor[identity(assert(lfs.attributes(root)))] = true
  for _, name in ipairs(names) do
    local path = root:gsub("/+$", "") .. "/" .. name
    if lfs.attributes(path, "mode") == "directory" then
      classes[#classes + 1] = name
      visit(search, path)
      for i = #labels + 1, #search.paths do
        labels[i] = #classes
      end
    end
  end
  errors.check(classes[1], "ImageFolder: %s has no subfolders\n  the images of each class go in a folder of its name",
    root)
  errors.check(labels[1], "ImageFolder: there are no images in the subfolders of %s", root)
  return classes, labels
end

---A million paths as two strings cost the collector nothing, where a table of them would slow every collection.
---@param paths string[]
---@param labels integer[]
---@return fun(index: integer): string, integer path and label
local function packed(paths, labels)
  local FORMAT = "<i8i4i4"
  local entries, size, start = {}, FORMAT:packsize(), 1
  for i, path in ipairs(paths) do
    entries[i], start = FORMAT:pack(start, #path, labels[i]), start + #path
  end
  local text, index = table.concat(paths), table.concat(entries)
  return function(position)
    local first, length, label = FORMAT:unpack(index, (position - 1) * size + 1)
    return text:sub(first, first + length - 1), label
  end
end

-- The data set ----------------------------------------------------------------------------------------------------

---@class tide.data.ImageFolder
---@field root string
---@field classes string[] the subfolders' names, in the order of their bytes
---@field class_to_idx table<string, integer>
---@field targets tide.Tensor each sample's label
---@field skipped integer broken links that were left out
---@field package length integer
---@field package entry fun(index: integer): string, integer
---@field package source tide.data.ThreadedSource
---@field package skips boolean
---@field package target_transform function?
local ImageFolder = { sample = dataset.fetch }

local path_args = signature("path", { { "index", "integer" } })

---The file of a sample.
---@param ... any index
---@return string
function ImageFolder:path(...)
  local index = path_args(...).index
  errors.check(index >= 1 and index <= self.length, "path: index must be in 1..%d, not %d", self.length, index)
  return (self.entry(index))
end

---@param folder tide.data.ImageFolder
---@param threads integer
---@param may_skip boolean
---@param pins? boolean
---@return tide.data.Feed
local function open_feed(folder, threads, may_skip, pins)
  local feed = threaded_feed(folder.source, threads, may_skip and folder.skips, pins)
  local function take()
    local batch, labels = feed.take(), {}
    for i, index in ipairs(batch.indices) do
      local _, label = folder.entry(index)
      labels[i] = folder.target_transform == nil and label or folder.target_transform(label)
    end
    batch.columns[2] = labels
    return batch
  end
  return { request = feed.request, take = take, close = feed.close }
end

local metatable = dataset.class("ImageFolder", ImageFolder, open_feed)

local folder_args = signature("ImageFolder", {
  { "root", "string" }, { "transform", "any", optional = true }, { "target_transform", "any", optional = true }, "*",
  { "image", "table", default = {} }, { "extensions", "list", default = EXTENSIONS }, options.ON_ERROR,
})

---Sample i is `{ image, label }`.
---@param ... any root, transform and target_transform, and the options in docs/data.md
---@return tide.data.ImageFolder
return function(...)
  local args = folder_args(...)
  for _, name in ipairs({ "transform", "target_transform" }) do
    local value = args[name]
    errors.check(value == nil or is_callable(value),
      "ImageFolder: %s must be a function or a module, not %s\n  hint: the options for decoding go in `image`", name,
      errors.describe(value))
  end
  local field = { "image", nil, recipe("ImageFolder", args.image), finish = args.transform }
  local search = new_search(args)
  local classes, labels = find_classes(args.root, search)
  local entry, class_to_idx = packed(search.paths, labels), {}
  for label, name in ipairs(classes) do
    class_to_idx[name] = label
  end
  local function locate(index)
    return entry(index), 0, dataset.WHOLE_FILE
  end
  return setmetatable({
    root = args.root, classes = classes, class_to_idx = class_to_idx, targets = tensor.tensor(labels),
    length = #labels, skips = search.skips, skipped = search.skipped, target_transform = args.target_transform,
    entry = entry, source = { name = "ImageFolder", fields = { field }, locate = locate },
  }, metatable)
end
