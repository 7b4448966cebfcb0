# `make demo` packs Fashion-MNIST into records, once, and trains a network on them; with DEVICE=cuda, on a GPU.

FASHION_MNIST ?= /usr/share/datasets/fashion-mnist
DEMO_DATA = $(BUILD)/fashion-mnist
IDX_STEM_train = train
IDX_STEM_test = t10k

.PHONY: demo
demo: all $(DEMO_DATA)/train/part-0 $(DEMO_DATA)/test/part-0
	$(BUILD)/tide examples/fashion_mnist/train.lua $(DEMO_DATA) $(DEVICE:%=--device %)

# part-0 appears only when its data set is complete.
$(DEMO_DATA)/%/part-0: | all
	$(BUILD)/tide records pack --force $(FASHION_MNIST)/$(IDX_STEM_$*)-images-idx3-ubyte.gz $(@D) \
	  --labels $(FASHION_MNIST)/$(IDX_STEM_$*)-labels-idx1-ubyte.gz
