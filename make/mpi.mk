# libtide-mpi.so, which libtide loads from its own folder when ranks first communicate. It is built only where
# Open MPI is installed, and nothing else needs it.

MPI_SOURCES := $(sort $(wildcard runtime/backends/mpi/*.c))
MPI_OBJECTS := $(MPI_SOURCES:%.c=$(BUILD)/%.o)

ifeq ($(shell pkg-config --exists ompi-c && echo found),found)
$(MPI_OBJECTS) $(MPI_SOURCES:%.c=$(BUILD)/lint/%.ok): private RUNTIME_FLAGS += \
  $(patsubst -I%,-isystem %,$(shell pkg-config --cflags ompi-c))

$(BUILD)/libtide-mpi.so: $(MPI_OBJECTS) $(BUILD)/libtide.so
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,defs $(MPI_OBJECTS) -L$(BUILD) -ltide \
	  $(shell pkg-config --libs ompi-c) -o $@

$(BUILD)/tide $(BUILD)/tide.so: | $(BUILD)/libtide-mpi.so

-include $(MPI_OBJECTS:.o=.d)
else
$(MPI_SOURCES:%.c=$(BUILD)/lint/%.ok):
	@echo "without Open MPI's headers, $(@:$(BUILD)/lint/%.ok=%.c) is not analysed"
endif
