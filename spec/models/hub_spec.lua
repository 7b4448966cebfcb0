local checks = require("spec.support.checks")
local files = require("spec.support.files")
local hub = require("tide").models.hub

describe("hub.resolve", function()
  local root, cached
  checks.with_folder_for_each(function(folder)
    root, cached = folder, folder .. "/cache/tide/hub/owner--net"
    files.shell("mkdir -p '%s/site/owner/net/resolve/main' '%s/bin'", root, root)
    files.write(root .. "/site/owner/net/resolve/main/weights", "abc")
  end)

  -- What a process prints that has the folder `site` as its hub.
  local function resolve(source, filename, settings)
    local code = ('print(select(2, pcall(require("tide").models.hub.resolve, %q, %q)))'):format(source, filename)
    local usual = ("XDG_CACHE_HOME=%s/cache HF_ENDPOINT=file://%s/site/ "):format(root, root)
    return (checks.run(code, usual .. (settings or "")))
  end

  it("takes a file as it is, and looks inside a folder", function()
    local path = files.write(root .. "/mine", "")
    assert.equal(path, hub.resolve(path, "weights"))
    assert.equal(path, hub.resolve(root, "mine"))
    checks.fails(function() hub.resolve(root, "weights") end, root, "has no weights")
  end)

  it("downloads a named model's file once", function()
    assert.equal(cached .. "/weights\n", resolve("owner/net", "weights"))
    files.shell("rm -r '%s/site'", root)
    assert.equal(cached .. "/weights\n", resolve("owner/net", "weights"))
    assert.equal("abc", files.read(cached .. "/weights"))
    assert.equal("weights", files.list(cached))
  end)

  it("shows the progress of a large file", function()
    local bytes = ("0123456789"):rep(250000)
    files.write(root .. "/site/owner/net/resolve/main/large", bytes)
    assert.matches("^owner/net/large  3/3 .* MB/s", resolve("owner/net", "large"))
    assert.is_true(bytes == files.read(cached .. "/large"))
  end)

  it("names the address that failed, and keeps nothing", function()
    assert.matches("site/owner/net/resolve/main/absent cannot be downloaded\n  curl: ", resolve("owner/net", "absent"))
    assert.equal("", files.list(cached))
  end)

  it("keeps nothing of a download that is cut off", function()
    files.write(root .. "/bin/curl", "#!/bin/sh\nprintf ab; echo 'transfer closed' >&2; exit 18\n")
    files.shell("chmod +x '%s/bin/curl'", root)
    assert.matches("transfer closed", resolve("owner/net", "weights", ("PATH=%s/bin"):format(root)))
    assert.equal("", files.list(cached))
  end)

  it("says when curl is missing", function()
    assert.matches("curl program is not installed", resolve("owner/net", "weights", ("PATH=%s/bin"):format(root)))
  end)

  it("says when the cache cannot be made", function()
    files.write(root .. "/cache", "")
    assert.matches("cannot make the folder " .. root .. "/cache", resolve("owner/net", "weights"), 1, true)
  end)

  it("keeps its cache in a folder of any name", function()
    local path = resolve("owner/net", "weights", ([[XDG_CACHE_HOME="%s/it's \$(mine)"]]):format(root))
    assert.equal(root .. "/it's $(mine)/tide/hub/owner--net/weights\n", path)
    assert.equal("abc", files.read(path:sub(1, -2)))
  end)

  it("refuses names that could mean something to a shell, an address or a path", function()
    for _, source in ipairs({ "", "a/../b", "../absent", "/absent", "a/b/c", "a b", "$(a)", "a?b", "-o", "a--b" }) do
      assert.matches("is not a file, a folder or a name", resolve(source, "weights"))
    end
    for _, filename in ipairs({ "", "..", "../a", "/a", "a/", "a//b", "a'b", "a\0" }) do
      checks.fails(function() hub.resolve(root, filename) end, "is not the name of a file")
    end
    assert.equal("bin site", files.list(root))
  end)
end)
