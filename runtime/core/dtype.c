#include "core/dtype.h"

#include <string.h>

static const struct {
    const char *name, *short_name;
} dtypes[TIDE_DTYPE_COUNT] = {
    [TIDE_BOOL] = {"bool", "bool"},      [TIDE_UINT8] = {"uint8", "u8"},
    [TIDE_INT8] = {"int8", "i8"},        [TIDE_INT16] = {"int16", "i16"},
    [TIDE_INT32] = {"int32", "i32"},     [TIDE_INT64] = {"int64", "i64"},
    [TIDE_FLOAT16] = {"float16", "f16"}, [TIDE_BFLOAT16] = {"bfloat16", "bf16"},
    [TIDE_FLOAT32] = {"float32", "f32"}, [TIDE_FLOAT64] = {"float64", "f64"},
};

const char *tide_dtype_name(tide_dtype dtype)
{
    return dtypes[dtype].name;
}

const char *tide_dtype_short_name(tide_dtype dtype)
{
    return dtypes[dtype].short_name;
}

/* Ends the current message with the names in a set. */
static tide_status fail_listing(unsigned set)
{
    const char *separator = " ";
    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++) {
        if (set & TIDE_ONLY(dtype)) {
            tide_set_error("%s%s%s", tide_error_message(), separator, dtypes[dtype].name);
            separator = ", ";
        }
    }
    return TIDE_INVALID;
}

tide_status tide_dtype_parse(tide_dtype *out, const char *name)
{
    for (int dtype = 0; dtype < TIDE_DTYPE_COUNT; dtype++) {
        if (strcmp(name, dtypes[dtype].name) == 0) {
            *out = (tide_dtype)dtype;
            return TIDE_OK;
        }
    }
    tide_set_error("unknown dtype \"%s\"\n  the dtypes are", name);
    fail_listing(TIDE_ANY_DTYPE);
    return TIDE_INVALID;
}

tide_status tide_dtype_require(tide_dtype dtype, unsigned allowed)
{
    if (allowed & TIDE_ONLY(dtype))
        return TIDE_OK;
    tide_set_error("not defined for %s\n  the dtype must be one of", dtypes[dtype].name);
    return fail_listing(allowed);
}

tide_dtype tide_dtype_promote(tide_dtype a, tide_dtype b)
{
    tide_dtype narrow = a < b ? a : b;
    tide_dtype wide = a < b ? b : a;
    if (narrow == TIDE_UINT8 && wide == TIDE_INT8)
        return TIDE_INT16;
    if (narrow == TIDE_FLOAT16 && wide == TIDE_BFLOAT16)
        return TIDE_FLOAT32;
    return wide;
}
