# How the sources become libtide.so, tide.so (the Lua module) and the tide command.

MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),--jobs=$(shell nproc))
.DELETE_ON_ERROR:

LUA_CFLAGS = -Ibindings/include $(shell pkg-config --cflags lua5.4)
LUA_LIBS = $(shell pkg-config --libs lua5.4)
RUNTIME_LIBS = -fopenmp -lm -ldl

# Integer tensors wrap (-fwrapv). Nothing reads errno or floating-point flags after arithmetic, and
# saying so lets selects and square roots vectorise; unlike -ffast-math it changes no value.
LANGUAGE = -std=c11 -D_GNU_SOURCE -Iruntime/include -fwrapv -fno-math-errno -fno-trapping-math \
  -ffp-contract=fast
WARNINGS = -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wdouble-promotion -Wvla
RUNTIME_FLAGS = -Iruntime -I$(BUILD)/generated -fopenmp
VECTORISED = -O3
# GCC otherwise turns nested selects in a scalar expression into branches, and the loop stays scalar.
# Without those passes it also loses track of what is initialised; clang-tidy checks that.
KEEP_SELECTS := $(if $(findstring clang,$(shell $(CC) --version)),, \
  -fno-thread-jumps -fno-tree-pre -Wno-maybe-uninitialized)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden -fno-semantic-interposition \
  -fno-plt -MMD -MP $(ARCH_FLAGS) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

# The builds of runtime/backends/cpu/kernels: see cpu.h there, and runtime/core/isa.h.
KERNEL_BUILDS = baseline float64
KERNEL_FLAGS_baseline = -DTIDE_BUILD=TIDE_ISA_BASELINE
KERNEL_FLAGS_float64 = -DTIDE_BUILD=TIDE_BUILD_FLOAT64 -DTIDE_REAL_IS_DOUBLE
KERNEL_FLAGS_avx2 = -DTIDE_BUILD=TIDE_ISA_AVX2 -mavx2 -mfma -mf16c
KERNEL_FLAGS_avx512 = -DTIDE_BUILD=TIDE_ISA_AVX512 -mavx2 -mfma -mf16c -mavx512f -mavx512dq \
  -mavx512bw -mavx512vl
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
KERNEL_BUILDS += avx2 avx512
# The quicker way for a shared library to reach its thread-local variables.
ARCH_FLAGS = -mtls-dialect=gnu2
endif

KERNEL_SOURCES := $(sort $(wildcard runtime/backends/cpu/kernels/*.c))
RUNTIME_SOURCES := $(filter-out $(KERNEL_SOURCES) runtime/codecs/% runtime/backends/cuda/% runtime/backends/mpi/%, \
  $(sort $(shell find runtime -name '*.c')))
BINDING_SOURCES := $(filter-out bindings/main.c,$(sort $(wildcard bindings/*.c)))
LUA_SOURCES := $(sort $(shell find lua -name '*.lua' -not -path 'lua/types/*'))

RUNTIME_OBJECTS := $(RUNTIME_SOURCES:%.c=$(BUILD)/%.o) \
  $(foreach build,$(KERNEL_BUILDS),$(KERNEL_SOURCES:%.c=$(BUILD)/%.$(build).o))
BINDING_OBJECTS := $(BINDING_SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/generated/lua_sources.o

$(BUILD)/runtime/%.o: runtime/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(RUNTIME_FLAGS) $(if $(filter runtime/backends/% runtime/ops/%,$<),$(VECTORISED)) \
	  $(if $(filter runtime/ops/%,$<),$(KEEP_SELECTS))

define kernel_rule
$(BUILD)/runtime/%.$(1).o: runtime/%.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(RUNTIME_FLAGS) $$(VECTORISED) $$(KERNEL_FLAGS_$(1))
endef
$(foreach build,$(KERNEL_BUILDS),$(eval $(call kernel_rule,$(build))))

$(BUILD)/bindings/%.o: bindings/%.c
	@mkdir -p $(@D)
	$(COMPILE) $(LUA_CFLAGS)

$(BUILD)/generated/lua_sources.c: tools/embed-lua $(LUA_SOURCES) $(shell find lua -type d)
	@mkdir -p $(@D)
	tools/embed-lua $(LUA_SOURCES) > $@

$(BUILD)/generated/lua_sources.o: $(BUILD)/generated/lua_sources.c
	$(COMPILE) -Ibindings

# nodelete: the kernels' threads outlive lua_close, so the code that they run must stay loaded.
$(BUILD)/libtide.so: $(RUNTIME_OBJECTS)
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-soname,libtide.so,-z,nodelete,-z,defs,-Bsymbolic $^ \
	  $(RUNTIME_LIBS) -o $@

LINK_TO_LIBTIDE = -L$(BUILD) -ltide -Wl,-rpath,'$$ORIGIN$(ORIGIN_TO_LIBTIDE)' -lm

# The other names are for install.mk.
$(BUILD)/tide.so $(BUILD)/tide-installed.so: $(BINDING_OBJECTS) $(BUILD)/libtide.so
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,nodelete $(BINDING_OBJECTS) $(LINK_TO_LIBTIDE) -o $@

$(BUILD)/tide $(BUILD)/tide-installed $(BUILD)/tide-rock: $(BUILD)/bindings/main.o $(BINDING_OBJECTS) $(BUILD)/libtide.so
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(LINK_TO_LIBTIDE) $(LUA_LIBS) -o $@

-include $(RUNTIME_OBJECTS:.o=.d) $(BINDING_OBJECTS:.o=.d) $(BUILD)/bindings/main.d
