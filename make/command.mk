# What the tide command has beyond the Lua module: the C half of the REPL.

COMMAND_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(sort $(wildcard bindings/command/*.c))) \
  $(BUILD)/generated/lua_stubs.o

# It is loaded on first use, by the name that linking would have recorded.
LIBEDIT_LIBRARY ?= $(shell objdump -p $$(pkg-config --variable=libdir libedit)/libedit.so | sed -n 's/ *SONAME *//p')

$(BUILD)/bindings/command/editor.o $(BUILD)/lint/bindings/command/editor.ok: private LUA_CFLAGS += \
  -DTIDE_LIBEDIT='"$(LIBEDIT_LIBRARY)"'

$(BUILD)/generated/lua_stubs.c: tools/embed-lua $(sort $(wildcard lua/types/*.lua))
	@mkdir -p $(@D)
	$^ > $@

$(BUILD)/generated/lua_stubs.o: $(BUILD)/generated/lua_stubs.c
	$(COMPILE) -Ibindings -Dtide_lua_sources=tide_lua_stubs

$(BUILD)/tide $(BUILD)/tide-installed $(BUILD)/tide-rock: $(COMMAND_OBJECTS)

-include $(COMMAND_OBJECTS:.o=.d)
