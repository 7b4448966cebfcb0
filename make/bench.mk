# tide beside its peers:
#   make bench [WORKLOADS='mlp cnn'] [DEVICE=cuda] [TORCH_COMPILE=no] [PYTHON=an interpreter that has the peers]

.PHONY: bench

PEERS = $(BUILD)/peers
PYTHON ?= $(PEERS)/bin/python

# Those two variables would override what each library chooses for this processor.
bench: all $(BUILD)/limits $(if $(filter $(PEERS)/%,$(PYTHON)),$(PEERS)/installed)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BUILD)/tide bench/compare.lua --python '$(PYTHON)' \
	  --device $(or $(DEVICE),cpu) --limits $(BUILD)/limits $(if $(filter no,$(TORCH_COMPILE)),--no-torch-compile) $(WORKLOADS)

# Unlike tide, it runs only where it was built.
$(BUILD)/limits: bench/limits.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) -O2 -march=native -ffp-contract=fast -fopenmp $< -o $@

$(PEERS)/installed: bench/peers/requirements.txt
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --requirement $<
	@touch $@
