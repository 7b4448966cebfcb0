# `make demo` packs Fashion-MNIST into records, once, and trains a network on them.

DEMO_DATA = $(BUILD)/fashion-mnist

.PHONY: demo
demo: all $(DEMO_DATA)/test/part-0
	$(BUILD)/tide examples/fashion_mnist/train.lua $(DEMO_DATA)

# The test set is packed last, and its part appears only when it is complete.
$(DEMO_DATA)/test/part-0: examples/fashion_mnist/pack.lua | all
	$(BUILD)/tide $< $(DEMO_DATA)
