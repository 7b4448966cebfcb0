-- Which toolkits `make` builds the back end with. Any other must leave the rest of tide to be built.
local checks = require("spec.support.checks")
local files = require("spec.support.files")

local function would_build(version, other_headers)
  local home <close> = checks.temporary_folder()
  files.shell("mkdir '%s/include' && cd '%s/include' && touch %s", home.path, home.path, other_headers)
  files.write(home.path .. "/include/cuda.h", ("#define CUDA_VERSION %d\n"):format(version))
  local plan = files.shell("MAKEFLAGS= make --dry-run all CUDA_HOME='%s' BUILD='%s' 2>&1", home.path, home.path)
  assert.truthy(plan:find("libtide.so", 1, true))
  return plan:find("libtide-cuda.so", 1, true) ~= nil
end

describe("the CUDA back end", function()
  it("is built only with a whole toolkit of version 13 or later", function()
    assert.is_true(would_build(13000, "nvrtc.h cublasLt.h cusolverDn.h"))
    assert.is_false(would_build(11080, "nvrtc.h cublasLt.h cusolverDn.h"))
    assert.is_false(would_build(13000, "nvrtc.h"))
  end)
end)
