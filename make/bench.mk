# tide beside its peers: `make bench [WORKLOADS='mlp cnn'] [PYTHON=an interpreter that has the peers]`.

.PHONY: bench

PEERS = $(BUILD)/peers
PYTHON ?= $(PEERS)/bin/python

# Those two variables would override what each library chooses for this processor.
bench: all $(if $(filter $(PEERS)/%,$(PYTHON)),$(PEERS)/installed)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BUILD)/tide bench/compare.lua --python '$(PYTHON)' $(WORKLOADS)

$(PEERS)/installed: bench/peers/requirements.txt
	python3 -m venv $(PEERS)
	$(PEERS)/bin/pip install --requirement $<
	@touch $@
