#include "graph/values.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/tensor.h"

static void *duplicate(const void *items, size_t count, size_t size)
{
    void *copy = tide_malloc(count + 1, size);
    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

tide_status tide_value_copy(tide_value *out, tide_value value)
{
    const void *memory = &value;
    if (value.kind == TIDE_VALUE_TENSOR)
        tide_tensor_retain(value.tensor);
    else if (value.kind == TIDE_VALUE_INTS)
        memory = value.ints.items = duplicate(value.ints.items, value.ints.count, sizeof(int64_t));
    else if (value.kind == TIDE_VALUE_FLOATS)
        memory = value.floats.items = duplicate(value.floats.items, value.floats.count, sizeof(double));
    else if (value.kind == TIDE_VALUE_STRING)
        memory = value.string = duplicate(value.string, strlen(value.string) + 1, 1);
    else if (value.kind == TIDE_VALUE_TENSORS)
        memory = value.tensors.items =
            duplicate(value.tensors.items, value.tensors.count, sizeof(tide_tensor *));
    if (!memory)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; value.kind == TIDE_VALUE_TENSORS && i < value.tensors.count; i++)
        tide_tensor_retain(value.tensors.items[i]);
    *out = value;
    return TIDE_OK;
}

void tide_value_release(tide_value *value)
{
    if (value->kind == TIDE_VALUE_TENSOR)
        tide_tensor_release(value->tensor);
    else if (value->kind == TIDE_VALUE_INTS)
        free((void *)value->ints.items);
    else if (value->kind == TIDE_VALUE_FLOATS)
        free((void *)value->floats.items);
    else if (value->kind == TIDE_VALUE_STRING)
        free((void *)value->string);
    else if (value->kind == TIDE_VALUE_TENSORS)
        tide_results_release(&(tide_results){.list = value->tensors});
    *value = (tide_value){0};
}

tide_status tide_values_new(tide_values *out, size_t count)
{
    tide_value *items = tide_calloc(count + 1, sizeof *items);
    if (!items)
        return TIDE_OUT_OF_MEMORY;
    *out = (tide_values){items, count};
    return TIDE_OK;
}

void tide_values_release(tide_values *values)
{
    for (size_t i = 0; i < values->count; i++)
        if (values->items[i].kind != TIDE_VALUE_NONE)
            tide_value_release(&values->items[i]);
    free(values->items);
    *values = (tide_values){0};
}

/* Lists ---------------------------------------------------------------------------------------- */

tide_status tide_value_pack(tide_value *out, const tide_ir_type *type, const tide_value *items, size_t count)
{
    tide_value_kind kind = type->kind == TIDE_IR_INT     ? TIDE_VALUE_INT
                           : type->kind == TIDE_IR_FLOAT ? TIDE_VALUE_FLOAT
                                                         : TIDE_VALUE_TENSOR;
    for (size_t i = 0; i < count; i++)
        TIDE_REQUIRE(items[i].kind == kind, "item %zu does not fit: a list holds ints, floats or tensors",
                     i + 1);
    void *memory = tide_malloc(count + 1, sizeof(int64_t));
    if (!memory)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < count; i++) {
        if (kind == TIDE_VALUE_INT)
            ((int64_t *)memory)[i] = items[i].integer;
        else if (kind == TIDE_VALUE_FLOAT)
            ((double *)memory)[i] = items[i].real;
        else
            ((tide_tensor **)memory)[i] = tide_tensor_retain(items[i].tensor);
    }
    *out = kind == TIDE_VALUE_INT     ? (tide_value){TIDE_VALUE_INTS, .ints = {memory, count}}
           : kind == TIDE_VALUE_FLOAT ? (tide_value){TIDE_VALUE_FLOATS, .floats = {memory, count}}
                                      : (tide_value){TIDE_VALUE_TENSORS, .tensors = {memory, count}};
    return TIDE_OK;
}

static bool is_list(tide_value value)
{
    return value.kind == TIDE_VALUE_INTS || value.kind == TIDE_VALUE_FLOATS ||
           value.kind == TIDE_VALUE_TENSORS;
}

size_t tide_value_length(tide_value list)
{
    return is_list(list) ? list.ints.count : 0; /* the three share their layout */
}

tide_value tide_value_item(tide_value list, size_t index)
{
    if (list.kind == TIDE_VALUE_INTS)
        return (tide_value){TIDE_VALUE_INT, .integer = list.ints.items[index]};
    if (list.kind == TIDE_VALUE_FLOATS)
        return (tide_value){TIDE_VALUE_FLOAT, .real = list.floats.items[index]};
    return (tide_value){TIDE_VALUE_TENSOR, .tensor = list.tensors.items[index]};
}

/* Types ---------------------------------------------------------------------------------------- */

static bool tensor_has_type(const tide_tensor *tensor, const tide_ir_type *type)
{
    const tide_ir_tensor_detail *detail = type->tensor;
    if (!tensor || !detail)
        return tensor && type->kind == TIDE_IR_TENSOR;
    return !tensor->sparsity.is_sparse && tensor->dtype == detail->dtype &&
           tide_device_equal(tensor->device, detail->device) &&
           (type->kind == TIDE_IR_COMPLETE_TENSOR ? tide_shape_equal(&tensor->shape, &detail->shape)
                                                  : tensor->shape.rank == detail->shape.rank);
}

static bool has_type(tide_value value, const tide_ir_type *type)
{
    if (type->kind == TIDE_IR_OPTIONAL)
        return value.kind == TIDE_VALUE_NONE || has_type(value, type->contained[0]);
    if (value.kind == TIDE_VALUE_TENSOR)
        return tensor_has_type(value.tensor, type);
    if (is_list(value)) {
        bool fits = type->kind == TIDE_IR_LIST;
        for (size_t i = 0; fits && i < tide_value_length(value); i++)
            fits = has_type(tide_value_item(value, i), type->contained[0]);
        return fits;
    }
    static const tide_ir_type_kind leaves[] = {
        [TIDE_VALUE_NONE] = TIDE_IR_NONE,
        [TIDE_VALUE_BOOL] = TIDE_IR_BOOL,
        [TIDE_VALUE_INT] = TIDE_IR_INT,
        [TIDE_VALUE_FLOAT] = TIDE_IR_FLOAT,
        [TIDE_VALUE_DEVICE] = TIDE_IR_DEVICE,
        [TIDE_VALUE_STRING] = TIDE_IR_STRING,
        [TIDE_VALUE_GENERATOR] = TIDE_IR_GENERATOR,
    };
    return value.kind < TIDE_COUNT_OF(leaves) &&
           tide_ir_type_is_subtype(tide_ir_type_leaf(leaves[value.kind]), type);
}

static tide_text describe_value(tide_value value)
{
    static const char *const names[] = {
        "nil",
        "a bool",
        "an int",
        "a float",
        "a list of ints",
        "a list of floats",
        "a tensor",
        "a list of tensors",
        "a device",
        "a string",
        "a generator",
    };
    tide_text text;
    if (value.kind == TIDE_VALUE_TENSOR && value.tensor)
        snprintf(text.text, sizeof text.text, "%.240s on %.20s", TIDE_SHOW(value.tensor),
                 tide_device_name(value.tensor->device).text);
    else
        snprintf(text.text, sizeof text.text, "%s",
                 value.kind < TIDE_COUNT_OF(names) ? names[value.kind] : "?");
    return text;
}

tide_status tide_value_check_type(tide_value value, const tide_ir_type *type, const char *what, size_t number)
{
    if (has_type(value, type))
        return TIDE_OK;
    TIDE_REQUIRE(type->kind == TIDE_IR_COMPLETE_TENSOR, "%s %zu is %s, which is not of its declared type",
                 what, number, describe_value(value).text);
    tide_tensor model = {
        .dtype = type->tensor->dtype, .device = type->tensor->device, .shape = type->tensor->shape};
    return TIDE_FAIL(TIDE_INVALID,
                     "%s %zu is %s, but the graph was made for %s\n"
                     "  hint: trace again for these shapes and dtypes, or use tide.compile, which takes any",
                     what, number, describe_value(value).text,
                     describe_value((tide_value){TIDE_VALUE_TENSOR, .tensor = &model}).text);
}
