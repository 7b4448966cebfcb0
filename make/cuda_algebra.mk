# Stand-ins for NVIDIA's linear algebra libraries, beside the simulated driver.

ifneq ($(HAS_CUDA),)
cuda_major = $(shell awk '$$2 == "$(1)_VER_MAJOR" { print $$3 }' $(CUDA_HOME)/include/$(2))
CUBLASLT_STAND_IN := $(BUILD)/simulator/libcublasLt.so.$(call cuda_major,CUBLAS,cublas_api.h)
ALGEBRA_STAND_INS := $(CUBLASLT_STAND_IN)

simulator: $(ALGEBRA_STAND_INS)

$(CUBLASLT_STAND_IN): spec/cuda/simulator/libraries/cublaslt.c

$(ALGEBRA_STAND_INS): spec/cuda/simulator/simulator.h $(BUILD)/simulator/libcuda.so.1
	$(CC) $(LANGUAGE) $(WARNINGS) -Iruntime -isystem $(CUDA_HOME)/include $(SIMULATOR_CFLAGS) -fPIC -shared \
	  -Wl,-soname,$(@F),-z,defs $(filter %.c,$^) $(SIMULATOR) -lm -o $@

$(BUILD)/lint/spec/cuda/simulator/libraries/%.ok: private CPPFLAGS += -Iruntime
endif
