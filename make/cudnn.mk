# A stand-in for cuDNN, beside the simulated driver.

ifneq ($(HAS_CUDA),)
CUDNN_STAND_IN := $(BUILD)/simulator/libcudnn.so.9

simulator: $(CUDNN_STAND_IN)

$(CUDNN_STAND_IN): spec/cuda/simulator/libraries/cudnn.c spec/cuda/simulator/simulator.h $(BUILD)/simulator/libcuda.so.1
	$(CC) $(LANGUAGE) $(WARNINGS) -Iruntime -isystem $(CUDA_HOME)/include $(SIMULATOR_CFLAGS) -fPIC -shared \
	  -Wl,-soname,$(@F),-z,defs $< $(SIMULATOR) -lm -o $@
endif
