# `make` builds the library, the Lua module and the command into $(BUILD).

BUILD ?= build
CFLAGS ?= -O2 -g

.PHONY: all clean
all: $(BUILD)/tide $(BUILD)/tide.so

clean:
	rm -rf $(BUILD)

include make/build.mk
