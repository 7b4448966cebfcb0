rockspec_format = "3.0"
package = "tide"
version = "0.1.0-1"

-- What `make dist` writes, in the current folder. In a checkout, `luarocks make` needs no tarball.
source = { url = "file://tide-0.1.0.tar.gz" }

description = {
  summary = "Deep learning for Lua, with PyTorch's semantics",
  license = "MIT",
}

supported_platforms = { "linux" }

dependencies = { "lua >= 5.4, < 5.5", "argparse", "dkjson", "lpeg", "lrexlib-pcre2", "lua-zlib", "luafilesystem" }

build = {
  type = "make",
  install_target = "install-rock",
  -- LuaRocks provides the Lua packages, so make asks only for the C ones.
  variables = { CFLAGS = "$(CFLAGS)", GROUPS_TO_CHECK = "build" },
  install_variables = { ROCK_BINDIR = "$(BINDIR)", ROCK_LIBDIR = "$(LIBDIR)" },
}
