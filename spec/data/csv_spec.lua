local checks = require("spec.support.checks")
local files = require("spec.support.files")
local tide = require("tide")

describe("CSVDataset", function()
  local folder
  setup(function() folder = checks.temporary_folder() end)
  teardown(function() local _ <close> = folder end)

  local function read(text, options)
    return tide.data.CSVDataset(files.write(folder.path .. "/table.csv", text), options or {})
  end

  local function refuses(text, options, ...)
    checks.fails(function() read(text, options) end, "table.csv", ...)
  end

  local PLAIN = "Leaf Size,Mass,Kind\n1.5,1200.25,rosé\n-2,0.5,fir\n"

  for form, text in pairs({
    ["plain"] = PLAIN,
    ["with a BOM and CRLF"] = "\u{FEFF}" .. PLAIN:gsub("\n", "\r\n"),
    ["with CR and no last line end"] = PLAIN:gsub("\n", "\r"):sub(1, -2),
    ["with semicolons and decimal commas"] = "Leaf Size;Mass;Kind\n1,5;1.200,25;rosé\n\u{2212}2;0,5;fir\n",
    ["with tabs and spaced thousands"] = "Leaf Size\tMass\tKind\n1,5\t1\u{A0}200,25\trosé\n-2\t5e-1\tfir\n",
    ["with a sep line"] = "sep=:\n" .. PLAIN:gsub(",", ":"),
    ["with quotes and blanks"] = '"Leaf Size", "Mass",Kind\n 1.5 ,"1,200.25"," rosé "\n"-2",.5, fir\n',
    ["with blank rows and columns"] = "\n,Leaf Size,Mass,Kind,\n,,,,\n,1.5,1200.25,rosé,\n \n,-2,0.5,fir,\n\n",
    ["under a title"] = 'Trees,,\nSaved by:,"A ""B""\nC",\n' .. PLAIN,
    ["with other headers"] = PLAIN:gsub("Leaf Size,Mass,Kind", "leaf_size,MASS, kind"),
    ["with its columns in another order"] = "Kind,Mass,Notes,Leaf Size\nrosé,1200.25,x,1.5\nfir,0.5,,-2\n",
  }) do
    it("reads a table " .. form, function()
      local rows = read(text, { label = "Kind", features = { "Leaf Size", "Mass" } })
      assert.same({ { { 1.5, 1200.25 }, { -2, 0.5 } }, { 2, 1 }, { "fir", "rosé" } },
        { rows.tensors[1]:tolist(), rows.tensors[2]:tolist(), rows.classes })
    end)
  end

  it("reads another encoding only when it is named", function()
    local latin = PLAIN:gsub("é", "\xE9")
    for encoding, text in pairs({ ["windows-1252"] = latin, ["utf-16"] = "\xFF\xFE" .. latin:gsub(".", "%0\0") }) do
      refuses(text, { label = "Kind" }, "not utf-8 text", encoding)
      assert.same({ "fir", "rosé" }, read(text, { label = "Kind", encoding = encoding }).classes)
    end
  end)

  it("takes the other columns as features, and gives a label and then a target", function()
    local rows = read("id,a,class,b,y\n7,1,10,TRUE,0.5\n8,2,9.0,false,1.5\n9,3,10,true,2\n",
      { label = "class", target = "y", ignore = { 1 } })
    assert.same({ { "a", "b" }, { 9, 10 }, 3 }, { rows.columns, rows.classes, #rows })
    local x, label, y = tide.data.DataLoader(rows, 2):batches()()
    assert.same({ { { 1, 1 }, { 2, 0 } }, { 2, 1 }, { 0.5, 1.5 } }, { x:tolist(), label:tolist(), y:tolist() })
    assert.same({ "float32", "int64" }, { x.dtype, label.dtype })
  end)

  it("numbers the classes as it is told, so that two files agree", function()
    assert.same({ 1, 3 }, read(PLAIN, { label = 3, classes = { "rosé", "oak", "fir" } }).tensors[2]:tolist())
    refuses(PLAIN, { label = 3, classes = { "rosé" } }, "line 3", '"fir" is not among')
    assert.same({ 2, 1 }, read("x,y\n5,0\n6,1\n", { label = "y", classes = { "1", "0" } }).tensors[2]:tolist())
    checks.fails(function() read(PLAIN, { label = 3, classes = { "fir", "rosé", "fir" } }) end, '"fir" twice')
  end)

  it("asks rather than guess", function()
    refuses("a;b\n1;1.234\n", nil, "line 2", "could be 1.234 or 1234")
    assert.same({ 1, 1234 }, read("a;b\n1;1.234\n", { decimal = "," })[1][1]:tolist())
    refuses("1,2\n3,4\n", nil, "header looks like data")
    assert.same({ 2, 1 }, { #read("1,2\n3,4\n", { header = false }), #read("1,2\n3,4\n", { header = true }) })
    refuses(",a,b\n0,5,6\n", nil, "column 1 has no name")
    refuses("a,b\n1,\n2,NA\n", nil, "line 2", 'column "b"', "missing")
    assert.same({ { 1, -1 }, { 2, -1 } }, read("a,b\n1,\n2,NA\n", { missing = -1 }).tensors[1]:tolist())
    refuses(PLAIN .. "-0.5,1200.75,Total\n", { label = 3 }, "line 4", "skip_footer")
    assert.equal(2, #read(PLAIN .. "-0.5,1200.75,Total\n", { label = 3, skip_footer = 1 }))
    refuses(PLAIN .. "1,1,Fir.\n", { label = 3 }, "line 4", '"Fir." and "fir"')
  end)

  it("names the line, the column and the cell that it cannot read", function()
    refuses(PLAIN, nil, "line 2", 'column "Kind": "rosé" is not a number')
    refuses("a,b\r\n1,2\r\n3,0x10\r\n", nil, "line 3", '"0x10"')
    refuses("a;b\n1,5;2.5\n", nil, '"2.5" does not have the decimal mark ","')
    refuses("a,b\n1,2\n1,5,2\n", nil, "line 3", "3 cells")
    refuses('a,b\n1,"2\n3,4\n', nil, "line 2", "quote")
    refuses(PLAIN, { label = "Type" }, 'no column "Type"', '"Leaf Size", "Mass", "Kind"')
    refuses("a,A,b\n1,2,3\n", { target = "a" }, "columns 1 and 2")
    refuses("a,b\n", nil, "no rows")
    refuses("\n", nil, "empty")
  end)
end)
