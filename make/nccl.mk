# A stand-in for NCCL, beside the simulated driver.

ifneq ($(and $(HAS_CUDA),$(wildcard $(CUDA_HOME)/include/nccl.h /usr/include/nccl.h)),)
simulator: $(BUILD)/simulator/libnccl.so.2

$(BUILD)/simulator/libnccl.so.2: spec/cuda/simulator/libraries/nccl.c spec/cuda/simulator/simulator.h \
  $(BUILD)/simulator/libcuda.so.1
	$(CC) $(LANGUAGE) $(WARNINGS) -Iruntime -isystem $(CUDA_HOME)/include $(SIMULATOR_CFLAGS) -fPIC -shared \
	  -Wl,-soname,$(@F),-z,defs $< $(SIMULATOR) -pthread -o $@
else
$(BUILD)/lint/spec/cuda/simulator/libraries/nccl.ok:
	@echo "without NCCL's header, its stand-in is not analysed"
endif
