# Using tide
#   make                   builds the runtime's libraries, the Lua module tide.so and the tide command into $(BUILD)
#   make demo              installs what is missing, and trains a network on Fashion-MNIST
#   make install           installs into PREFIX; see docs/embedding.md, also for uninstall and dist
#   make setup-GROUP       only installs the packages for build, test, mpi, demo, dist, lint or fuzz
#
# Changing it
#   make test              installs what is missing, and runs the specs
#   make format            formats all C and Lua
#   make lint              formatting, static analysis and types
#   make docs              rewrites docs/ops.md, which lint-docs checks
#   make bench             times tide and its peers
#   make bench-ops         times single ops beside PyTorch's
#
# Longer checks
#   make conformance       compares results with PyTorch's, given ../shared/conformance
#   make examples          runs the other examples in short forms, with downloaded weights
#   make test-docs         runs the code in the manual
#   make test-install      installs the last commit outside the checkout, and trains there
#   make sanitize          the specs under AddressSanitizer and UndefinedBehaviorSanitizer
#   make sanitize-threads  loaders, kernels and several Lua states at once under ThreadSanitizer
#   make soak              checks that 100,000 training steps hold resident memory flat
#   make fuzz              feeds the file readers random damage, for FUZZ_SECONDS each
#   make fuzz-api          makes FUZZ_CALLS random calls from Lua, under the sanitizers
#   make test-simulated    the CUDA specs on a simulated driver, given the CUDA toolkit
#   make gpu-check         the CUDA specs, conformance cases and benchmark on a GPU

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
