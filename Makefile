# make              builds libtide.so, the Lua module tide.so and the tide command into $(BUILD)
# make test         installs what is missing, and runs the specs
# make demo         installs what is missing, and trains a network on Fashion-MNIST
# make install      installs into PREFIX; see docs/embedding.md, also for uninstall and dist
# make examples     runs the other examples in short forms, with downloaded weights
# make test-docs    runs the code in the manual
# make test-install installs the last commit outside the checkout, and trains there
# make lint         formatting, static analysis and types
# make format       formats all C and Lua
# make sanitize     the specs under AddressSanitizer and UndefinedBehaviorSanitizer
# make sanitize-threads
#                   loaders, kernels and several Lua states at once under ThreadSanitizer
# make soak         checks that 100,000 training steps hold resident memory flat
# make fuzz         feeds the file readers random damage, for FUZZ_SECONDS each
# make fuzz-api     makes FUZZ_CALLS random calls from Lua, under the sanitizers
# make conformance  compares results with PyTorch's, given ../shared/conformance
# make docs         rewrites docs/ops.md
# make bench        times tide and its peers
# make bench-ops    times single ops beside PyTorch's
# make setup-build, setup-test, setup-mpi, setup-demo, setup-lint and setup-fuzz only install.

BUILD ?= build
SHARED ?= ../shared
CFLAGS ?= -O2 -g

.PHONY: all clean
all: $(BUILD)/tide $(BUILD)/tide.so

clean:
	rm -rf $(BUILD)

# The order matters for the first two: packages come before anything asks for them.
FIRST_FRAGMENTS = make/setup.mk make/build.mk
include $(FIRST_FRAGMENTS) $(filter-out $(FIRST_FRAGMENTS),$(sort $(wildcard make/*.mk)))
