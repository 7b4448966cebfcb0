---`tide records`: making and inspecting OFRecord data sets.
local argparse = require("argparse")

---@param text string
---@return integer?
---@return string? problem
local function positive_integer(text)
  local number = math.tointeger(tonumber(text))
  if number and number > 0 then
    return number
  end
  return nil, ("'%s' is not a whole number above 0"):format(text)
end

---@param parser any
local function add_pack(parser)
  local pack = parser:command("pack"):summary("Make a data set from an image folder, IDX files or a CSV file.")
    :description("Make a data set. Nothing in <dir> changes unless all of it succeeds. Labels count from 1.")
  pack:argument("source", "A folder with a subfolder of images for each class; a .csv, .tsv or .txt table; "
    .. "or an IDX file, which may end in .gz.")
  pack:argument("dir", "The folder for the parts.")
  pack:group("Options",
    pack:option("--parts", "How many files to write. (default: one for every 5000 records)", nil, positive_integer),
    pack:option("--like", "Number the classes, and order the columns, as this data set does."):argname("<dir>"),
    pack:flag("--force", "Replace a data set that is in <dir> already."))
  pack:group("For an image folder",
    pack:option("--seed", "Decides how the classes are mixed. (default: 1)", nil, positive_integer),
    pack:flag("--skip-damaged", "Report and leave out the images that do not decode."))
  pack:group("For IDX files",
    pack:option("--labels", "The IDX file of labels, which count from 0 there."):argname("<file>"))
  pack:group("For a table, whose columns go by name or by position",
    pack:option("--label", "The column of classes."):argname("<column>"),
    pack:option("--target", "A column of numbers to predict; may be repeated."):argname("<column>"):count("*"),
    pack:option("--ignore", "A column to leave out; may be repeated."):argname("<column>"):count("*"),
    pack:option("--missing", "The number to put in empty cells.", nil, tonumber):argname("<number>"),
    pack:option("--header", "Whether the columns have names."):choices({ "true", "false" }),
    pack:option("--skip-footer", "How many rows to leave out at the end.", nil, tonumber):argname("<rows>"),
    pack:option("--delimiter", "What lies between cells. (default: as the rows suggest)"):argname("<mark>"),
    pack:option("--decimal", "'.' or ','. (default: as the numbers show)"):argname("<mark>"),
    pack:option("--encoding", "Such as utf-16 or windows-1252. (default: utf-8)"):argname("<name>"))
end

---@param parser any
---@param name string
---@param summary string
---@return any command
local function add_reading_command(parser, name, summary)
  local command = parser:command(name, summary)
  command:argument("dir", "The folder that holds the parts.")
  command:option("--prefix", "How the parts' names start.", "part-"):target("part_name_prefix"):argname("<text>")
  return command
end

---@param words string[]
---@return integer status
return function(words)
  local parser = argparse("tide records", "Make and inspect OFRecord data sets.")
    :command_target("command"):help_max_width(100):usage_max_width(100)
  add_pack(parser)
  local show = add_reading_command(parser, "show", "List a data set's features, shapes and classes.")
  show:option("--sheet", "Save some of its images side by side, as a PNG file."):argname("<file>")
  show:option("--limit", "Read at most this many records, evenly spread.", "100000", positive_integer)
    :argname("<count>")
  add_reading_command(parser, "check", "Read every record and decode every image, and list what is damaged.")

  local args = parser:parse(words)
  local succeeded, problem = pcall(require("tide.cli.records." .. args.command), args)
  if not succeeded then
    io.stdout:flush()
    io.stderr:write(("tide records %s: %s\n"):format(args.command, (tostring(problem):gsub("^%u%a+: ", ""))))
  end
  return succeeded and 0 or 1
end
