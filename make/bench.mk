# tide beside its peers:
#   make bench [WORKLOADS='mlp cnn'] [DEVICE=cuda] [TORCH_COMPILE=no] [PYTHON=an interpreter that has the peers]
#   make bench-ops [OPS='sum gather'] [PYTHON=...]

.PHONY: bench bench-ops

PEERS = $(BUILD)/peers

# A GPU's only peer is PyTorch, and one that is installed already is the one that suits the driver.
ifeq ($(DEVICE) $(origin PYTHON),cuda undefined)
PYTHON := $(shell python3 -c 'import importlib.util as u; print("python3" if u.find_spec("torch") else "")' 2>/dev/null)
endif
PYTHON := $(or $(PYTHON),$(PEERS)/bin/python)

# Those two variables would override what each library chooses for this processor.
TIMED_TIDE = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BUILD)/tide

bench bench-ops: all $(if $(filter $(PEERS)/%,$(PYTHON)),$(PEERS)/installed)

bench: $(BUILD)/limits
	$(TIMED_TIDE) bench/compare.lua --python '$(PYTHON)' \
	  --device $(or $(DEVICE),cpu) --limits $(BUILD)/limits $(if $(filter no,$(TORCH_COMPILE)),--no-torch-compile) $(WORKLOADS)

bench-ops:
	$(TIMED_TIDE) bench/ops.lua --python '$(PYTHON)' $(OPS)

# Unlike tide, it runs only where it was built.
$(BUILD)/limits: bench/limits.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -march=native -ffp-contract=fast -fopenmp $< -o $@

$(PEERS)/installed: bench/peers/requirements.txt
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --requirement $<
	@touch $@
