/* The input is a part of an OFRecord data set. Each feature also goes through both decoders. */
#include "tide/records.h"

#include "fuzz.h"

static void decode(tide_record *record, const tide_feature *feature)
{
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)feature->name.count,
             feature->name.count ? feature->name.data : "");
    tide_records batch = {&record, 1};
    tide_results strings = {0};
    if (tide_decode_bytes(&strings, batch, name) == TIDE_OK)
        tide_results_release(&strings);

    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++) {
        tide_raw_decoder decoder = {
            name, {2, {2, 2}}, (tide_dtype)dtype, .pads = dtype & 1, .truncates = dtype & 2};
        tide_tensor *values;
        if (tide_decode_raw(&values, batch, &decoder) == TIDE_OK)
            tide_tensor_release(values);
    }
}

static void read_records(const char *path)
{
    tide_record_file *file;
    tide_record *record;
    require(tide_record_file_open(&file, path) == TIDE_OK);
    while (tide_record_file_next(&record, file) == TIDE_OK && record) {
        for (size_t i = 0; i < record->feature_count; i++)
            decode(record, &record->features[i]);
        tide_record_release(record);
    }
    for (int64_t offset = 0; offset >= 0 && tide_record_file_pass(&offset, file) == TIDE_OK;)
        continue;
    tide_record_file_close(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_as_file(read_records, data, size);
    return 0;
}
