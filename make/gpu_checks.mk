# The CUDA back end's checks: `make gpu-check` on a GPU, and `make test-simulated` without one.

.PHONY: test-simulated gpu-check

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
	  ON_GPU='LD_LIBRARY_PATH=$(abspath $(BUILD))/simulator $$(if $$(filter cuda-ops-%,$$@),TIDE_CUDA_UNCACHED=1)'
endif

# torch.compile would take longer to start than all the rest takes to run.
gpu-check: all
	$(BUILD)/tide -e 'local t = require("tide"); t.nn.Conv2d(8, 8, 3):cuda()(t.ones(1, 8, 32, 32):cuda()):sum():item()'
	$(MAKE) --output-sync=target --keep-going $(CUDA_CONFORMANCE_RUNS) $(CUDA_SPEC_RUNS)
	$(MAKE) --output-sync=target --keep-going $(CUDA_PARTS:%=cuda-ops-%) \
	  ON_GPU='TIDE_CUDA_UNCACHED=1 compute-sanitizer --error-exitcode 1 --report-api-errors no'
	$(MAKE) bench DEVICE=cuda TORCH_COMPILE=$(or $(TORCH_COMPILE),no)

# By the first letter of a case's name. The last part takes all that the others leave.
CONFORMANCE_PARTS = a-c d-l m-r rest
conformance_pattern = '^[^/]*/[$(if $(filter rest,$1),^a-r,$1)]'
CUDA_CONFORMANCE_RUNS = $(CONFORMANCE_PARTS:%=cuda-conformance-%)

cuda-conformance-%: all
ifeq ($(wildcard $(SHARED)/conformance/run.lua),)
	@echo "Skipping the conformance cases: there is no $(SHARED)/conformance."
else
	$(ON_GPU) $(BUILD)/tide $(SHARED)/conformance/run.lua --device cuda $(call conformance_pattern,$*)
	$(ON_GPU) $(BUILD)/tide $(SHARED)/conformance/run.lua --device cuda --compile $(call conformance_pattern,$*)
endif
