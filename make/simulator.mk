# A simulated NVIDIA driver, on which the CUDA specs run without a GPU: LD_LIBRARY_PATH=$(BUILD)/simulator.

.PHONY: simulator test-simulator

CUDA_HOME ?= /usr/local/cuda

ifeq ($(wildcard $(CUDA_HOME)/include/cuda.h),)
simulator test-simulator:
	@echo "Skipping the simulated GPU: there is no CUDA toolkit in $(CUDA_HOME)."

$(BUILD)/lint/spec/cuda/simulator/%.ok:
	@echo "without CUDA's headers, spec/cuda/simulator/$*.c is not analysed"
else
SIMULATOR = $(BUILD)/simulator/libcuda.so.1
SIMULATOR_OBJECTS := $(patsubst spec/cuda/simulator/%.c,$(BUILD)/simulator/%.o,$(wildcard spec/cuda/simulator/*.c))

simulator: $(SIMULATOR)

# Optimised and uninstrumented whatever CFLAGS says, since every kernel of every spec runs through it.
SIMULATOR_CFLAGS ?= -O2 -g $(filter -Werror,$(CFLAGS))

$(SIMULATOR_OBJECTS): $(BUILD)/simulator/%.o: spec/cuda/simulator/%.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -isystem $(CUDA_HOME)/include -ffp-contract=off -frounding-math -fPIC \
	  -fvisibility=hidden -MMD -MP $(SIMULATOR_CFLAGS) -c $< -o $@

$(SIMULATOR): $(SIMULATOR_OBJECTS)
	$(CC) $(SIMULATOR_CFLAGS) -shared -Wl,-soname,$(@F),-z,nodelete,-Bsymbolic $^ -lm -pthread -o $@

SIMULATOR_SPECS := $(patsubst spec/cuda/simulator/spec/%.c,$(BUILD)/simulator/%,$(wildcard spec/cuda/simulator/spec/*.c))

$(SIMULATOR_SPECS): $(BUILD)/simulator/%: spec/cuda/simulator/spec/%.c spec/cuda/simulator/spec/support.h $(SIMULATOR)
	$(CC) $(LANGUAGE) $(WARNINGS) -isystem $(CUDA_HOME)/include $(CFLAGS) $(LDFLAGS) $< $(SIMULATOR) -lm \
	  -L$(CUDA_HOME)/lib64 -lnvrtc -Wl,-rpath,$(CUDA_HOME)/lib64 $(shell pkg-config --cflags --libs cmocka) -o $@

test-simulator: $(SIMULATOR_SPECS)
	set -e; export LD_LIBRARY_PATH=$(<D):$(CUDA_HOME)/lib64; $(foreach spec,$^,$(spec);)

$(BUILD)/lint/spec/cuda/simulator%.ok: private CPPFLAGS += -isystem $(CUDA_HOME)/include

-include $(SIMULATOR_OBJECTS:.o=.d)
endif
