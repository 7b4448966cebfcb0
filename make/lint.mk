# Formatting, static analysis and types, and the reference page that is generated from the registry.

.PHONY: lint lint-c lint-lua lint-types lint-docs format docs

lint: lint-c lint-lua lint-types

C_FILES := $(sort $(shell find runtime bindings bench examples spec -name '*.[ch]' -o -name '*.cuh'))

# C: a stamp per source, so that only what changed is analysed again ---------------------------------------------------

LINT_STAMPS := $(patsubst %.c,$(BUILD)/lint/%.ok,$(filter %.c,$(C_FILES)))
LINT_FLAGS = $(LANGUAGE) $(WARNINGS) $(RUNTIME_FLAGS) $(LUA_CFLAGS) $(CPPFLAGS) \
  $(if $(filter $(KERNEL_SOURCES),$<),$(KERNEL_FLAGS_$(or $(filter avx2,$(KERNEL_BUILDS)),baseline)))

# The default, nine times this many states for each function, takes seven minutes over the whole tree.
ANALYSIS = -Xclang -analyzer-config -Xclang max-nodes=25000

lint-c: $(LINT_STAMPS)
	clang-format --dry-run --Werror $(C_FILES)

# The build comes first for the headers that it generates. Only the optimiser finds some warnings, so .ci/run
# also builds with -Werror.
$(BUILD)/lint/%.ok: %.c .clang-tidy | $(BUILD)/libtide.so
	@mkdir -p $(@D)
	@$(CC) $(LINT_FLAGS) -Werror -fsyntax-only -MMD -MP -MT $@ -MF $(@:.ok=.d) $<
	@echo clang-tidy $<
	@clang-tidy --quiet $< -- $(LINT_FLAGS) $(ANALYSIS) -fno-caret-diagnostics
	@touch $@

-include $(LINT_STAMPS:.ok=.d)

# Lua -----------------------------------------------------------------------------------------------------------------

# Debian does not package it.
LUALS_VERSION = 3.17.1
LUALS ?= $(or $(shell command -v lua-language-server),$(BUILD)/luals/bin/lua-language-server)

$(BUILD)/luals/bin/lua-language-server:
	@command -v micromamba >/dev/null || { echo "make lint needs lua-language-server, or micromamba to fetch it"; false; }
	micromamba create --quiet --yes --prefix $(abspath $(BUILD)/luals) --channel conda-forge \
	  lua-language-server=$(LUALS_VERSION)

LUA_FILES := $(sort $(shell find bench $(wildcard examples) lua spec tools -name '*.lua'))

lint-lua: | $(LUALS)
	luacheck --quiet --no-color $(LUA_FILES)
	@$(LUALS) tools/format-lua.lua --check $(LUA_FILES)

format: | $(LUALS)
	clang-format -i $(C_FILES)
	$(LUALS) tools/format-lua.lua --write $(LUA_FILES)

lint-types: $(BUILD)/types/ops.lua | $(LUALS)
	$(LUALS) --check=$(CURDIR) --checklevel=Warning --logpath=$(abspath $(BUILD)/lint/luals)

$(BUILD)/types/ops.lua: tools/op-reference.lua $(BUILD)/tide
	@mkdir -p $(@D)
	$(BUILD)/tide $< stubs > $@

# The reference page ---------------------------------------------------------------------------------------------------

$(BUILD)/ops.md: tools/op-reference.lua $(BUILD)/tide
	$(BUILD)/tide $< page > $@

docs: $(BUILD)/ops.md
	@mkdir -p docs
	cp $< docs/ops.md

lint-docs: $(BUILD)/ops.md
	@diff -u docs/ops.md $< || { echo "docs/ops.md is out of date: run make docs"; false; }
