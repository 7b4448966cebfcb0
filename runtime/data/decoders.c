/* From one feature of a batch of records to tensors. */
#include <stdio.h>
#include <string.h>

#include "backends/cpu/convert.h"
#include "core/tensor.h"
#include "data/record.h"

/* For "%.*s". */
#define SHOW_NAME(feature) (int)tide_min((int64_t)(feature)->name.count, 200), (feature)->name.data

static tide_text feature_names(const tide_record *record)
{
    tide_text list = {"none"};
    size_t used = 0;
    for (size_t i = 0; i < record->feature_count && used < sizeof list.text; i++)
        used += (size_t)snprintf(list.text + used, sizeof list.text - used, "%s\"%.*s\"", i ? ", " : "",
                                 SHOW_NAME(&record->features[i]));
    return list;
}

tide_status tide_record_feature(const tide_feature **out, const tide_record *record, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = record->feature_count; i-- > 0;) {
        const tide_feature *feature = &record->features[i];
        if (feature->name.count == length && memcmp(feature->name.data, name, length) == 0) {
            *out = feature;
            return TIDE_OK;
        }
    }
    return TIDE_FAIL(TIDE_INVALID, "there is no feature \"%.200s\"\n  the record has %s", name,
                     feature_names(record).text);
}

static tide_status only_string(tide_bytes *out, const tide_feature *feature)
{
    TIDE_REQUIRE(!feature->has_numbers && feature->count == 1,
                 "feature \"%.*s\" holds %zu %s%s, not one string", SHOW_NAME(feature), feature->count,
                 feature->has_numbers ? "number" : "string", feature->count == 1 ? "" : "s");
    *out = feature->strings[0];
    return TIDE_OK;
}

tide_status tide_record_string(tide_bytes *out, const tide_record *record, const char *name)
{
    const tide_feature *feature;
    TIDE_TRY(tide_record_feature(&feature, record, name));
    return only_string(out, feature);
}

static tide_status decode_string(tide_tensor **out, const tide_record *record, const char *name)
{
    tide_bytes string;
    TIDE_TRY(tide_record_string(&string, record, name));
    TIDE_TRY(tide_tensor_empty(out, TIDE_SHAPE((int64_t)string.count), TIDE_UINT8, TIDE_CPU));
    memcpy(tide_tensor_data(*out), string.data, string.count);
    return TIDE_OK;
}

tide_status tide_decode_bytes(tide_results *out, tide_records records, const char *name)
{
    tide_results results = {.list = {tide_calloc(records.count, sizeof(tide_tensor *)), records.count}};
    if (!results.list.items)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < records.count; i++) {
        tide_status status = decode_string(&results.list.items[i], records.items[i], name);
        if (status != TIDE_OK) {
            tide_results_release(&results);
            return tide_record_blame(status, records.items[i]);
        }
    }
    *out = results;
    return TIDE_OK;
}

tide_status tide_record_row(char *row, int64_t width, const tide_record *record,
                            const tide_raw_decoder *decoder)
{
    const tide_feature *feature;
    TIDE_TRY(tide_record_feature(&feature, record, decoder->name));
    tide_bytes values = {feature->numbers, feature->count};
    tide_dtype stored = feature->dtype;
    if (!feature->has_numbers) {
        TIDE_TRY(only_string(&values, feature));
        stored = decoder->dtype == TIDE_UINT8 ? TIDE_UINT8 : TIDE_INT8; /* the same bits, by a plain copy */
    }

    int64_t count = (int64_t)values.count;
    bool may_cut = decoder->truncates || !feature->has_numbers;
    TIDE_REQUIRE(count == width || (count < width ? decoder->pads : may_cut),
                 "feature \"%.*s\" has " TIDE_I64 " %s, but the shape %s takes " TIDE_I64
                 "\n  hint: truncate = true cuts long lists and pads short ones with zeros",
                 SHOW_NAME(feature), count, feature->has_numbers ? "values" : "bytes",
                 TIDE_SHOW_SHAPE(&decoder->shape), width);
    count = tide_min(count, width);
    int64_t size = (int64_t)tide_dtype_size(decoder->dtype);
    tide_convert(row, decoder->dtype, size, values.data, stored, (int64_t)tide_dtype_size(stored), count);
    memset(row + count * size, 0, (size_t)((width - count) * size));
    return TIDE_OK;
}

tide_status tide_decode_raw(tide_tensor **out, tide_records records, const tide_raw_decoder *decoder)
{
    int64_t width;
    tide_shape shape = decoder->shape;
    tide_tensor *rows;
    TIDE_TRY(tide_shape_count(&width, &shape));
    TIDE_TRY(tide_shape_insert(&shape, 0, (int64_t)records.count));
    TIDE_TRY(tide_tensor_empty(&rows, &shape, decoder->dtype, TIDE_CPU));

    char *row = tide_tensor_data(rows);
    for (size_t i = 0; i < records.count; i++, row += (size_t)width * tide_dtype_size(decoder->dtype)) {
        tide_status status = tide_record_row(row, width, records.items[i], decoder);
        if (status != TIDE_OK) {
            tide_tensor_release(rows);
            return tide_record_blame(status, records.items[i]);
        }
    }
    *out = rows;
    return TIDE_OK;
}
