# Where libtide finds OpenBLAS, which it loads on first use.

# Debian's `openblas` is whichever build its alternatives point at, so ask for the OpenMP one by its folder.
OPENBLAS_PKG_CONFIG = PKG_CONFIG_PATH="$$PKG_CONFIG_PATH:/usr/lib/$$($(CC) -print-multiarch)/openblas-openmp/pkgconfig" \
  pkg-config openblas
OPENBLAS_LIBRARY ?= $(abspath $(shell $(OPENBLAS_PKG_CONFIG) --variable=libdir))/libopenblas.so.0

OPENBLAS_USERS = $(addprefix runtime/backends/cpu/,openblas blas lapack matrix_batch)

$(OPENBLAS_USERS:%=$(BUILD)/%.o) $(OPENBLAS_USERS:%=$(BUILD)/lint/%.ok): private RUNTIME_FLAGS += \
  $(patsubst -I%,-isystem %,$(shell $(OPENBLAS_PKG_CONFIG) --cflags)) -DTIDE_OPENBLAS='"$(OPENBLAS_LIBRARY)"'
