# What records and tensor files add to libtide: protobuf-c's code for OFRecord and TensorBoard, and two libraries.

RUNTIME_LIBS += -lprotobuf-c -ljansson

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: runtime/data/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

MESSAGE_OBJECTS = $(BUILD)/generated/ofrecord.pb-c.o $(BUILD)/generated/event.pb-c.o

$(MESSAGE_OBJECTS): %.o: %.c
	$(COMPILE)

$(BUILD)/runtime/data/record.o: $(BUILD)/generated/ofrecord.pb-c.h
$(BUILD)/runtime/data/event.o: $(BUILD)/generated/event.pb-c.h
$(BUILD)/libtide.so: $(MESSAGE_OBJECTS)

# libzip brings a cryptography library with it, so it is loaded on first use, by the name that linking would record.
LIBZIP ?= $(shell LC_ALL=C readelf -d $$($(CC) -print-file-name=libzip.so) | sed -n 's/.*soname: \[\(.*\)\]/\1/p')
$(BUILD)/runtime/io/archive.o $(BUILD)/lint/runtime/io/archive.ok: private RUNTIME_FLAGS += -DTIDE_LIBZIP='"$(LIBZIP)"'
