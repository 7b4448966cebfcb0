/* What the C specs share. */
#pragma once

#include <dirent.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tide/op.h"

#define assert_ok(call) assert_int_equal(call, TIDE_OK)

#define assert_refused(call, text) \
    do { \
        assert_int_not_equal(call, TIDE_OK); \
        assert_non_null(strstr(tide_error_message(), text)); \
    } while (0)

static inline tide_value of_tensor(tide_tensor *tensor)
{
    return (tide_value){TIDE_VALUE_TENSOR, .tensor = tensor};
}

static inline tide_value of_int(int64_t integer)
{
    return (tide_value){TIDE_VALUE_INT, .integer = integer};
}

static inline tide_tensor *apply(const char *id, const tide_value *args, int count)
{
    tide_results results = {0};
    assert_non_null(tide_op_find(id));
    assert_ok(tide_apply(&results, tide_op_find(id), args, count));
    return results.tensors[0];
}

static inline void assert_values(tide_tensor *tensor, const float *expected, int count)
{
    float actual[6];
    assert_int_equal(tide_tensor_numel(tensor), count);
    assert_ok(tide_tensor_to_host(actual, tensor, TIDE_FLOAT32));
    assert_memory_equal(actual, expected, (size_t)count * sizeof *actual);
}

static inline int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    assert_non_null(listing);
    int count = 0;
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}
