# `make examples` runs each example in a short form, and compares pretrained models' results with PyTorch's.
# It downloads their weights the first time. Each check is a target, listed in EXAMPLES.

EXAMPLES_OUT = $(BUILD)/examples
EXAMPLES = example-resnet example-volumes pretrained-resnet
EXAMPLES += pretrained-gpt2 example-gpt-generate example-gpt-train
EXAMPLES += example-graphs
EXAMPLES += example-fashion-configs example-image-folder-config
EXAMPLES += example-embed

.PHONY: examples $(EXAMPLES)

# One at a time, since each uses every core.
examples: all
	@mkdir -p $(EXAMPLES_OUT)
	$(MAKE) --jobs=1 --keep-going all $(EXAMPLES)

SHAPES = $(EXAMPLES_OUT)/shapes
A_DISC = $(SHAPES)/val/disc/1.jpg

# grep fails a run whose last words are not those of success.
example-resnet: all
	@mkdir -p $(EXAMPLES_OUT)
	$(BUILD)/tide examples/resnet/draw_shapes.lua $(SHAPES)
	$(BUILD)/tide examples/resnet/classify.lua $(A_DISC)
	$(BUILD)/tide examples/resnet/grad_cam.lua $(A_DISC) --out $(EXAMPLES_OUT)/grad_cam.png
	$(BUILD)/tide examples/resnet/fine_tune.lua $(SHAPES) | grep -E 'accuracy (0\.9|1)'
	$(BUILD)/tide examples/resnet/classify.lua $(A_DISC) --weights $(SHAPES) --class-names $(SHAPES) \
	  | head -1 | grep disc

example-volumes: all
	$(BUILD)/tide examples/segment_volumes.lua --steps 100 | grep -E 'balls 0\.[89].*boxes 0\.[89]'

pretrained-resnet: all
	$(BUILD)/tide spec/run.lua spec/pretrained/resnet.lua

pretrained-gpt2: all
	$(BUILD)/tide spec/run.lua spec/pretrained/gpt2.lua

example-gpt-generate: all
	$(BUILD)/tide examples/gpt/generate.lua --tokens 20 --top-p 0.9

example-gpt-train: all
	$(BUILD)/tide examples/gpt/train.lua --steps 40 --sample 100 | grep -E 'held-out loss [0-3]\.[0-9]*;'

$(EXAMPLES_OUT)/run_graph: examples/graphs/run_graph.c $(BUILD)/libtide.so
	@mkdir -p $(@D)
	$(CC) -std=c11 -Iruntime/include $(WARNINGS) $(CFLAGS) $< -L$(BUILD) -ltide -Wl,-rpath,'$$ORIGIN/..' -o $@

# The C program must print what Lua computed.
example-graphs: all $(EXAMPLES_OUT)/run_graph
	$(BUILD)/tide examples/graphs/fuse_silu.lua
	$(BUILD)/tide examples/graphs/export.lua $(EXAMPLES_OUT)/net.graph $(EXAMPLES_OUT)/input > $(EXAMPLES_OUT)/expected
	$(EXAMPLES_OUT)/run_graph $(EXAMPLES_OUT)/net.graph $(EXAMPLES_OUT)/input | diff $(EXAMPLES_OUT)/expected -

RUNS = $(EXAMPLES_OUT)/runs

example-fashion-configs: all
	rm -rf $(RUNS)/cnn $(RUNS)/resnet
	$(BUILD)/tide train examples/configs/fashion_mnist.lua epochs=1 max_steps=100 --out $(RUNS)/cnn
	$(BUILD)/tide eval $(RUNS)/cnn | grep -E 'accuracy 0\.[89]'
	$(BUILD)/tide train examples/configs/fashion_mnist_resnet.lua epochs=1 max_steps=100 --out $(RUNS)/resnet \
	  | grep -E 'best val_accuracy 0\.[6-9]'

example-image-folder-config: all
	@mkdir -p $(EXAMPLES_OUT)
	rm -rf $(RUNS)/shapes
	$(BUILD)/tide examples/resnet/draw_shapes.lua $(SHAPES)
	$(BUILD)/tide train examples/configs/image_folder.lua data.train=$(SHAPES)/train data.validation=$(SHAPES)/val \
	  data.image.size=128 --out $(RUNS)/shapes
	$(BUILD)/tide predict $(RUNS)/shapes $(A_DISC) | cut -f2 | grep disc

example-embed: $(BUILD)/catch
	$< examples/embed/agent.lua | tail -1 | grep -E 'caught ([89].|100)%'
