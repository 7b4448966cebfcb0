# libFuzzer on the readers of files, under AddressSanitizer and UndefinedBehaviorSanitizer. `make fuzz-npy` runs one.
# What it learns stays in $(FUZZ)/corpus, and an input that fails is written to $(FUZZ).

FUZZ = $(BUILD)/fuzz
FUZZ_SECONDS ?= 120
FUZZ_FORMATS = records safetensors npy zip pickle graph-text graph-file
# The allocators look for gcc's macro to stop reusing memory, and clang 14 does not define it.
FUZZ_CC = clang $(LANGUAGE) -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all -D__SANITIZE_ADDRESS__

# Only the code that meets a file's bytes is instrumented. The rest is the ordinary build's.
FUZZED_SOURCES := runtime/backends/cpu/allocator.c \
  $(filter-out runtime/core/parallel.c,$(filter $(addprefix runtime/,core/% data/% graph/% io/%),$(RUNTIME_SOURCES)))
FUZZ_OBJECTS := $(FUZZED_SOURCES:%.c=$(FUZZ)/%.o) $(MESSAGE_OBJECTS) \
  $(filter-out $(FUZZED_SOURCES:%.c=$(BUILD)/%.o),$(RUNTIME_OBJECTS))

.PHONY: fuzz $(FUZZ_FORMATS:%=fuzz-%)

fuzz:
	set -e; for format in $(FUZZ_FORMATS); do $(MAKE) fuzz-$$format; done

fuzz-records: $(FUZZ)/records
fuzz-pickle: $(FUZZ)/pickle
fuzz-graph-text: $(FUZZ)/graph_text
fuzz-graph-file: $(FUZZ)/graph_file
fuzz-safetensors fuzz-npy fuzz-zip: $(FUZZ)/load

$(FUZZ_FORMATS:%=fuzz-%): fuzz-%: | $(FUZZ)/corpus
	$^ -max_total_time=$(FUZZ_SECONDS) -timeout=25 -verbosity=0 -print_final_stats=1 -artifact_prefix=$(FUZZ)/ \
	  $(FUZZ)/corpus/$*

$(FUZZ)/corpus: | $(BUILD)/tide
	$(BUILD)/tide spec/fuzz/seeds.lua $@

$(FUZZ)/runtime/%.o: runtime/%.c | $(MESSAGE_OBJECTS)
	@mkdir -p $(@D)
	$(FUZZ_CC) -fsanitize=fuzzer-no-link $(filter-out -fopenmp,$(RUNTIME_FLAGS)) -DTIDE_LIBZIP='"$(LIBZIP)"' -MMD -MP \
	  -c $< -o $@

$(addprefix $(FUZZ)/,load pickle records graph_text graph_file): $(FUZZ)/%: spec/fuzz/%.c $(wildcard spec/fuzz/*.h) \
  $(FUZZ_OBJECTS)
	$(FUZZ_CC) -fsanitize=fuzzer $(filter-out %.h,$^) $(RUNTIME_LIBS:-fopenmp=-lgomp) -lzip -o $@

-include $(FUZZED_SOURCES:%.c=$(FUZZ)/%.d)
