# The specs, alone and under sanitizers, and the conformance cases.

.PHONY: test test-c test-host test-specs sanitize fuzz-api conformance

# Files or busted's options: `make test SPECS=spec/nn`.
SPECS ?=

test: test-c test-allocations test-host test-specs

# After the others, so that its summary is the last line.
test-specs: all $(if $(filter test,$(MAKECMDGOALS)),test-c test-allocations test-host)
	$(BUILD)/tide spec/run.lua $(SPECS)

test-host: all
	LUA_CPATH='$(BUILD)/?.so' lua5.4 spec/host.lua

C_SPECS := $(patsubst spec/c/%.c,$(BUILD)/%,$(sort $(wildcard spec/c/*_spec.c)))

test-c: $(C_SPECS)
	set -e; $(foreach spec,$^,$(spec);)

# A host that embeds Lua links with the Lua module as well.
LUA_HOSTS = $(BUILD)/lua_host_spec $(BUILD)/embedding_spec $(BUILD)/catch
$(LUA_HOSTS): $(BUILD)/tide.so
$(LUA_HOSTS): private HOST_FLAGS = $(LUA_CFLAGS) -l:tide.so $(LUA_LIBS)

BUILD_HOST = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $< $(HOST_FLAGS) $(LINK_TO_LIBTIDE) -o $@

$(C_SPECS): $(BUILD)/%: spec/c/%.c spec/c/support.h $(BUILD)/libtide.so
	$(BUILD_HOST) $(shell pkg-config --cflags --libs cmocka 2>/dev/null)

$(BUILD)/catch: examples/embed/catch.c
	$(BUILD_HOST)

# Specs ask for more memory than exists, and expect an error. Up to gcc 13 the sanitizer guesses the extent of a loaded
# library's thread-local block, wrongly when it lies 16 bytes into a page, and the leak check then crashes. That check
# reaches those blocks through the loader's own allocations anyway.
sanitize fuzz-api: export ASAN_OPTIONS = detect_leaks=1:allocator_may_return_null=1:intercept_tls_get_addr=0
sanitize fuzz-api: export UBSAN_OPTIONS = print_stacktrace=1
WITH_SANITIZERS = BUILD=$(BUILD)/sanitize VECTORISED='$$(LESS_IF_UNROLLED)' \
  CFLAGS='-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer'

sanitize:
	$(MAKE) $(WITH_SANITIZERS) --output-sync=target $(SANITIZED)

FUZZ_SEED ?= 1
FUZZ_CALLS ?= 1000000

fuzz-api:
	$(MAKE) $(WITH_SANITIZERS) all
	$(BUILD)/sanitize/tide spec/robustness/fuzz.lua $(FUZZ_SEED) $(FUZZ_CALLS)

# Instrumented, the two most unrolled kernels take minutes to optimise.
LESS_IF_UNROLLED = $(if $(filter %/tile.c %/winograd_points.c,$<),-Og)

# The specs in parts, which run side by side.
SPEC_FOLDERS := $(sort $(patsubst %/,%,$(dir $(wildcard spec/*/*_spec.lua))))
SANITIZED = test-c test-allocations $(addprefix test-,spec/ops $(filter-out spec/ops,$(SPEC_FOLDERS)))

test-spec/%: all
	$(BUILD)/tide spec/run.lua spec/$*

conformance: all
ifeq ($(wildcard $(SHARED)/conformance/run.lua),)
	@echo "Skipping the conformance cases: there is no $(SHARED)/conformance."
else
	$(BUILD)/tide $(SHARED)/conformance/run.lua
	$(BUILD)/tide $(SHARED)/conformance/run.lua --compile
	$(BUILD)/tide $(SHARED)/conformance/data.lua
endif
