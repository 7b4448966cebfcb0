# `make examples` runs each example in a short form, and compares pretrained models' results with PyTorch's.
# It downloads their weights the first time. Each check is a target, listed in EXAMPLES.

EXAMPLES_OUT = $(BUILD)/examples
EXAMPLES = pretrained-resnet

.PHONY: examples $(EXAMPLES)

# One at a time, since each uses every core.
examples: all
	@mkdir -p $(EXAMPLES_OUT)
	$(MAKE) --jobs=1 --keep-going all $(EXAMPLES)

pretrained-resnet: all
	$(BUILD)/tide spec/run.lua spec/pretrained/resnet.lua
