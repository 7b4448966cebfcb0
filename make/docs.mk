# `make test-docs` runs the code in the README and the manual, and `make test-docs/data.md` that of one page.

PAGE_TESTS := $(addprefix test-,$(wildcard README.md docs/*.md))

.PHONY: test-docs $(PAGE_TESTS)

test-docs: $(PAGE_TESTS)

$(PAGE_TESTS): test-%: all
	$(BUILD)/tide spec/docs/run.lua $* --cc '$(CC) -std=c11 -Wall -Werror -Iruntime/include $(LUA_CFLAGS)' \
	  --libs='-L$(BUILD) -l:tide.so -ltide $(LUA_LIBS) -lm -Wl,-rpath,"$(abspath $(BUILD))"'
