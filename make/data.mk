# What records and tensor files add to libtide: protobuf-c's code for OFRecord, and two libraries.

RUNTIME_LIBS += -lprotobuf-c -ljansson

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: runtime/data/%.proto
	@mkdir -p $(@D)
	protoc-c --proto_path=$(<D) --c_out=$(@D) $<

$(BUILD)/generated/ofrecord.pb-c.o: $(BUILD)/generated/ofrecord.pb-c.c
	$(COMPILE)

$(BUILD)/runtime/data/record.o: $(BUILD)/generated/ofrecord.pb-c.h
$(BUILD)/libtide.so: $(BUILD)/generated/ofrecord.pb-c.o
