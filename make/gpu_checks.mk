# The CUDA back end's checks: `make gpu-check` on a GPU, and `make test-simulated` without one.

.PHONY: test-simulated gpu-check gpu-conformance

# Compiling kernels is most of the work, so the specs run in parts, side by side.
CUDA_PARTS := $(shell seq $(shell nproc))
CUDA_SPECS := $(filter-out spec/cuda/ops_spec.lua,$(wildcard spec/cuda/*_spec.lua))
CUDA_SPEC_RUNS = $(CUDA_PARTS:%=cuda-ops-%) $(CUDA_SPECS:spec/cuda/%_spec.lua=cuda-spec-%)

# What comes before each command: the way to the simulator, or a checker.
ON_GPU =

cuda-ops-%: all
	TIDE_PART=$*/$(words $(CUDA_PARTS)) $(ON_GPU) $(BUILD)/tide spec/run.lua spec/cuda/ops_spec.lua

cuda-spec-%: all
	$(ON_GPU) $(BUILD)/tide spec/run.lua spec/cuda/$*_spec.lua

# Without the allocator's cache, the simulator sees where each tensor ends.
test-simulated: all simulator
ifneq ($(HAS_CUDA),)
	$(MAKE) --output-sync=target test-simulator $(CUDA_SPEC_RUNS) \
	  ON_GPU='LD_LIBRARY_PATH=$(BUILD)/simulator $$(if $$(filter cuda-ops-%,$$@),TIDE_CUDA_UNCACHED=1)'
endif

gpu-check: all
	$(BUILD)/tide -e 'require("tide").ones(1):cuda()'
	$(MAKE) --output-sync=target --keep-going $(CUDA_SPEC_RUNS) gpu-conformance
	$(MAKE) --output-sync=target --keep-going $(CUDA_PARTS:%=cuda-ops-%) \
	  ON_GPU='TIDE_CUDA_UNCACHED=1 compute-sanitizer --error-exitcode 1 --report-api-errors no'
	$(MAKE) bench DEVICE=cuda

gpu-conformance: all
ifneq ($(wildcard $(SHARED)/conformance/run.lua),)
	$(ON_GPU) $(BUILD)/tide $(SHARED)/conformance/run.lua --device cuda
	$(ON_GPU) $(BUILD)/tide $(SHARED)/conformance/run.lua --device cuda --compile
endif
