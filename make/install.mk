# Installing, the source tarball, and the check of both. docs/embedding.md lists what goes where.

.PHONY: install uninstall install-rock dist test-install

PREFIX ?= /usr/local
INSTALL_PROGRAM ?= install --strip
VERSION := $(shell sed -n 's/^.define TIDE_VERSION "\(.*\)"/\1/p' runtime/include/tide/api.h)

# Recipes read these paths from the environment, so any character may be in them. Some shells leave PREFIX=~ to us.
install uninstall: export root = $(DESTDIR)$(if $(filter ~ ~/%,$(PREFIX)),$(PREFIX:~%=$(HOME)%),$(PREFIX))

# The command and the module are linked again, to find libtide from where they will lie.
$(BUILD)/tide-installed: private ORIGIN_TO_LIBTIDE = /../lib
$(BUILD)/tide-installed.so: private ORIGIN_TO_LIBTIDE = /../..
$(BUILD)/tide-rock: private ORIGIN_TO_LIBTIDE = /../lib/lua/5.4

install: all $(BUILD)/tide-installed $(BUILD)/tide-installed.so
	install -d "$$root/lib/pkgconfig" "$$root/include/tide"
	$(INSTALL_PROGRAM) -D $(BUILD)/tide-installed "$$root/bin/tide"
	$(INSTALL_PROGRAM) -D $(BUILD)/tide-installed.so "$$root/lib/lua/5.4/tide.so"
	$(INSTALL_PROGRAM) $(BUILD)/libtide*.so "$$root/lib"
	install -m 644 runtime/include/tide/*.h bindings/include/tide/*.h "$$root/include/tide"
	for name in tide tide-lua; do \
	  sed 's/@VERSION@/$(VERSION)/' make/$$name.pc.in > "$$root/lib/pkgconfig/$$name.pc" || exit; \
	done
	rm -rf "$$root/share/tide"
	install -d "$$root/share/tide"
	cp -R lua docs examples LICENSE "$$root/share/tide"
	$(BUILD)/tide tools/op-reference.lua stubs > "$$root/share/tide/lua/types/ops.lua"
	chmod -R a+rX "$$root/share/tide" "$$root/lib/pkgconfig"/tide*.pc

uninstall:
	rm -f "$$root/bin/tide" "$$root/lib/lua/5.4/tide.so" "$$root/lib/libtide.so" "$$root/lib"/libtide-*.so \
	  "$$root/lib/pkgconfig/tide.pc" "$$root/lib/pkgconfig/tide-lua.pc"
	rm -rf "$$root/include/tide" "$$root/share/tide"

# For the rockspec, which sets both folders. LuaRocks keeps all of a rock's libraries beside its module.
install-rock: all $(BUILD)/tide-rock
	$(INSTALL_PROGRAM) -D $(BUILD)/tide-rock "$${ROCK_BINDIR:?}/tide"
	$(INSTALL_PROGRAM) -D -t "$${ROCK_LIBDIR:?}" $(BUILD)/tide.so $(BUILD)/libtide*.so

# It holds the last commit, not the working tree.
dist:
	@mkdir -p $(BUILD)
	git archive --prefix=tide-$(VERSION)/ --output=$(BUILD)/tide-$(VERSION).tar.gz HEAD

test-install: dist
	spec/install/run $(BUILD)/tide-$(VERSION).tar.gz
