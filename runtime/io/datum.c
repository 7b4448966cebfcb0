#include <stdlib.h>
#include <string.h>

#include "core/base.h"
#include "tide/files.h"

tide_status tide_datum_string(tide_datum *out, const char *bytes, size_t count)
{
    char *string = tide_malloc(count + 1, 1);
    if (!string)
        return TIDE_OUT_OF_MEMORY;
    memcpy(string, bytes, count);
    string[count] = '\0';
    *out = (tide_datum){TIDE_DATUM_STRING, count, .string = string};
    return TIDE_OK;
}

tide_status tide_datum_table(tide_datum *out, size_t count)
{
    tide_entry *entries = tide_calloc(count, sizeof *entries);
    if (!entries)
        return TIDE_OUT_OF_MEMORY;
    *out = (tide_datum){TIDE_DATUM_TABLE, count, .entries = entries};
    return TIDE_OK;
}

void tide_datum_release(tide_datum *datum)
{
    if (datum->kind == TIDE_DATUM_STRING) {
        free(datum->string);
    } else if (datum->kind == TIDE_DATUM_TENSOR) {
        tide_tensor_release(datum->tensor);
    } else if (datum->kind == TIDE_DATUM_TABLE) {
        for (size_t i = 0; i < datum->count; i++) {
            tide_datum_release(&datum->entries[i].key);
            tide_datum_release(&datum->entries[i].value);
        }
        free(datum->entries);
    }
    *datum = (tide_datum){0};
}
