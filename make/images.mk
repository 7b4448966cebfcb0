# libtide-codecs.so, which libtide loads from its own folder when it first meets an image file.

CODEC_PACKAGES = libjpeg libpng libwebp libwebpdemux libexif
CODEC_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(sort $(wildcard runtime/codecs/*.c)))

$(CODEC_OBJECTS) $(CODEC_OBJECTS:$(BUILD)/%.o=$(BUILD)/lint/%.ok): private RUNTIME_FLAGS += \
  $(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(CODEC_PACKAGES)))
$(BUILD)/runtime/image/%.o $(BUILD)/runtime/codecs/canvas.o: private RUNTIME_FLAGS += $(VECTORISED)

$(BUILD)/libtide-codecs.so: $(CODEC_OBJECTS) $(BUILD)/libtide.so
	$(CC) -shared $(CFLAGS) $(LDFLAGS) -Wl,-z,defs $(CODEC_OBJECTS) -L$(BUILD) -ltide \
	  $(shell pkg-config --libs $(CODEC_PACKAGES)) -o $@

$(BUILD)/tide $(BUILD)/tide.so: | $(BUILD)/libtide-codecs.so

-include $(CODEC_OBJECTS:.o=.d)
