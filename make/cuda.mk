# libtide-cuda.so, which libtide loads from its own folder when a GPU is first named. It is built only where the CUDA
# toolkit is installed, in version 13 or later, and needs its headers but not its compiler: the kernels go in as text.

CUDA_HOME ?= /usr/local/cuda
CUDA_HEADERS := $(addprefix $(CUDA_HOME)/include/,cuda.h nvrtc.h cublasLt.h cusolverDn.h)
ifeq ($(wildcard $(CUDA_HEADERS)),$(CUDA_HEADERS))
HAS_CUDA := $(shell awk '$$2 == "CUDA_VERSION" && $$3 >= 13000 { print "yes"; exit }' $(CUDA_HOME)/include/cuda.h)
endif

CUDA_SOURCES := $(sort $(wildcard runtime/backends/cuda/*.c))
CUDA_OBJECTS := $(CUDA_SOURCES:%.c=$(BUILD)/%.o)
CUDA_TEXTS := $(sort $(wildcard runtime/backends/cuda/kernels/*.cuh)) \
  $(addprefix runtime/ops/,optimizers.h update_rules.h) \
  $(addprefix runtime/core/,scalar_math.h special_math.h philox.h poisson.h) runtime/ops/spans.h \
  $(addprefix runtime/include/tide/,api.h random.h)

ifneq ($(HAS_CUDA),)
$(CUDA_OBJECTS) $(CUDA_SOURCES:%.c=$(BUILD)/lint/%.ok): private RUNTIME_FLAGS += -isystem $(CUDA_HOME)/include \
  -DTIDE_CUDA_SOURCES='"$(BUILD)/generated/cuda_texts"'

$(BUILD)/generated/cuda_texts: $(CUDA_TEXTS)
	@mkdir -p $(@D)
	{ for file in $^; do path=$${file#runtime/}; printf '%s\0' $${path#include/}; cat $$file; printf '\0'; done; \
	  printf '\0'; } > $@

$(BUILD)/runtime/backends/cuda/nvrtc.o: $(BUILD)/generated/cuda_texts

# The toolkit's stub stands in for the driver's library, which a build machine need not have.
$(BUILD)/libtide-cuda.so: $(CUDA_OBJECTS) $(BUILD)/libtide.so
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,defs,-z,nodelete $(CUDA_OBJECTS) -L$(BUILD) -ltide -lm \
	  -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib64/stubs -lnvrtc -lcuda -Wl,-rpath,$(CUDA_HOME)/lib64 -o $@

$(BUILD)/tide $(BUILD)/tide.so: | $(BUILD)/libtide-cuda.so

-include $(CUDA_OBJECTS:.o=.d)
else
$(CUDA_SOURCES:%.c=$(BUILD)/lint/%.ok):
	@echo "without CUDA's headers, $(@:$(BUILD)/lint/%.ok=%.c) is not analysed"
endif
