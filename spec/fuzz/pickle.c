/* The input is the pickle of a PyTorch file. The archive around it is sound, so every change reaches the
 * pickle's reader, and holds storages of the sizes that spec/io/samples/checkpoint.pt has. */
#include <zip.h>

#include "fuzz.h"

static void add(zip_t *zip, const char *name, const void *data, size_t size)
{
    zip_int64_t member = zip_file_add(zip, name, zip_source_buffer(zip, data, size, 0), 0);
    require(member >= 0 && zip_set_file_compression(zip, (zip_uint64_t)member, ZIP_CM_STORE, 0) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char zeros[48];
    zip_source_t *file = zip_source_buffer_create(NULL, 0, 0, NULL);
    zip_t *zip = zip_open_from_source(file, ZIP_TRUNCATE, NULL);
    zip_source_keep(file);
    add(zip, "f/data.pkl", data, size);
    add(zip, "f/data/0", zeros, 16);
    add(zip, "f/data/1", zeros, 8);
    add(zip, "f/data/2", zeros, 48);
    add(zip, "f/data/3", zeros, 4);
    require(zip_close(zip) == 0 && zip_source_open(file) == 0);

    size_t room = size + 4096;
    char *bytes = malloc(room);
    read_as_file(load, bytes, (size_t)zip_source_read(file, bytes, room));
    free(bytes);
    zip_source_close(file);
    zip_source_free(file);
    return 0;
}
