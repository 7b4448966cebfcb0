# Stand-ins for NVIDIA's linear algebra libraries, beside the simulated driver.

ifneq ($(HAS_CUDA),)
cuda_major = $(shell awk '$$2 == "$(1)_VER_MAJOR" { print $$3 }' $(CUDA_HOME)/include/$(2))
CUBLAS_MAJOR := $(call cuda_major,CUBLAS,cublas_api.h)
CUBLASLT_STAND_IN := $(BUILD)/simulator/libcublasLt.so.$(CUBLAS_MAJOR)
CUBLAS_STAND_IN := $(BUILD)/simulator/libcublas.so.$(CUBLAS_MAJOR)
CUSOLVER_STAND_IN := $(BUILD)/simulator/libcusolver.so.$(call cuda_major,CUSOLVER,cusolver_common.h)
ALGEBRA_STAND_INS := $(CUBLASLT_STAND_IN) $(CUBLAS_STAND_IN) $(CUSOLVER_STAND_IN)
ALGEBRA_INCLUDES = -Iruntime $(patsubst -I%,-isystem %,$(shell $(OPENBLAS_PKG_CONFIG) --cflags))

simulator: $(ALGEBRA_STAND_INS)

$(CUBLASLT_STAND_IN): spec/cuda/simulator/libraries/cublaslt.c
$(CUBLAS_STAND_IN): spec/cuda/simulator/libraries/cublas.c
$(CUSOLVER_STAND_IN): spec/cuda/simulator/libraries/cusolver.c
$(CUBLAS_STAND_IN) $(CUSOLVER_STAND_IN): spec/cuda/simulator/libraries/routines.h
$(CUBLAS_STAND_IN) $(CUSOLVER_STAND_IN): private LAPACK = $(OPENBLAS_LIBRARY) -Wl,-rpath,$(dir $(OPENBLAS_LIBRARY))

$(ALGEBRA_STAND_INS): spec/cuda/simulator/simulator.h $(BUILD)/simulator/libcuda.so.1
	$(CC) $(LANGUAGE) $(WARNINGS) $(ALGEBRA_INCLUDES) -isystem $(CUDA_HOME)/include $(SIMULATOR_CFLAGS) -fPIC -shared \
	  -Wl,-soname,$(@F),-z,defs $(filter %.c,$^) $(SIMULATOR) $(LAPACK) -lm -o $@

$(patsubst %,$(BUILD)/lint/spec/cuda/simulator/libraries/%.ok,cublaslt cublas cusolver): private RUNTIME_FLAGS += \
  $(ALGEBRA_INCLUDES)
endif
