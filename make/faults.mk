# Checks of what a host relies on when things go wrong, or go on for long.

.PHONY: test-allocations sanitize-threads test-threads soak

# The linker puts spec/faults/allocations.c between tide and these, so the product needs no hook.
WRAPPED = malloc calloc realloc strdup strndup free fsync tide_recycler_take tide_recycler_give tide_cpu_allocate

$(BUILD)/allocations: spec/faults/allocations.c $(RUNTIME_OBJECTS) $(MESSAGE_OBJECTS) $(BINDING_OBJECTS)
	$(CC) $(LANGUAGE) $(WARNINGS) -Iruntime $(LUA_CFLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) $^ $(WRAPPED:%=-Wl,--wrap=%) \
	  $(RUNTIME_LIBS) $(LUA_LIBS) $(shell pkg-config --cflags --libs cmocka 2>/dev/null) -o $@

test-allocations: $(BUILD)/allocations
	$<

sanitize-threads: export TSAN_OPTIONS = halt_on_error=1:allocator_may_return_null=1
sanitize-threads:
	$(MAKE) BUILD=$(BUILD)/threads CFLAGS='-O0 -g1 -fsanitize=thread' VECTORISED= test-threads

test-threads: $(BUILD)/tide $(BUILD)/embedding_spec
	$(BUILD)/embedding_spec
	$(BUILD)/tide spec/run.lua spec/core/team_spec.lua spec/data/threads_spec.lua spec/data/reader_spec.lua

soak: all
	$(BUILD)/tide spec/faults/soak.lua eager
	$(BUILD)/tide spec/faults/soak.lua compiled
