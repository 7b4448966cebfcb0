/* Tensors in a graph's text. */
#include <stdlib.h>

#include "dispatch/op.h"
#include "graph/scanner.h"

typedef struct elements {
    TIDE_IR_ARRAY(double) reals;
    TIDE_IR_ARRAY(int64_t) integers; /* as many, unless there are fractions */
} elements;

static tide_status scan_elements(elements *e, tide_ir_scanner *s)
{
    TIDE_TRY(tide_ir_expect(s, "{"));
    for (;;) {
        bool more;
        tide_value number;
        TIDE_TRY(TIDE_IR_RESERVE(e->reals, 1));
        TIDE_TRY(TIDE_IR_RESERVE(e->integers, 1));
        TIDE_TRY(tide_ir_scan_separator(&more, s, e->reals.count, "}"));
        if (!more)
            return TIDE_OK;
        TIDE_TRY(tide_ir_scan_number(&number, s));
        e->reals.items[e->reals.count++] = tide_scalar_real(number);
        if (number.kind == TIDE_VALUE_INT)
            e->integers.items[e->integers.count++] = number.integer;
    }
}

tide_status tide_ir_scan_detail(tide_ir_tensor_detail *out, tide_ir_scanner *s)
{
    const tide_ir_type *type;
    TIDE_TRY(tide_ir_scan_type(&type, s));
    bool is_complete = type->kind == TIDE_IR_COMPLETE_TENSOR;
    if (is_complete)
        *out = *type->tensor;
    tide_ir_type_release(type);
    TIDE_REQUIRE(is_complete, "a tensor's elements need a type with sizes, such as Float(2, 3)");
    return TIDE_OK;
}

static tide_status check_elements(const elements *e, const tide_ir_tensor_detail *detail)
{
    int64_t count = 1;
    bool overflows = false;
    for (int i = 0; i < detail->shape.rank; i++)
        overflows |= __builtin_mul_overflow(count, detail->shape.dims[i], &count);
    TIDE_REQUIRE(!overflows && (size_t)count == e->reals.count, "%zu elements do not fill the shape %s",
                 e->reals.count, TIDE_SHOW_SHAPE(&detail->shape));
    if (tide_dtype_is_floating(detail->dtype))
        return TIDE_OK;
    TIDE_REQUIRE(e->integers.count == e->reals.count, "the elements of a %s tensor must be integers",
                 tide_dtype_name(detail->dtype));
    for (size_t i = 0; i < e->integers.count; i++)
        TIDE_TRY(tide_check_scalar_fits((tide_value){TIDE_VALUE_INT, .integer = e->integers.items[i]},
                                        detail->dtype));
    return TIDE_OK;
}

static tide_status make_tensor(tide_tensor **out, const elements *e, const tide_ir_tensor_detail *detail)
{
    bool is_floating = tide_dtype_is_floating(detail->dtype);
    tide_tensor *wide;
    TIDE_TRY(tide_tensor_from_host(&wide, is_floating ? (void *)e->reals.items : e->integers.items,
                                   &detail->shape, is_floating ? TIDE_FLOAT64 : TIDE_INT64, TIDE_CPU));
    void *narrow = tide_malloc(e->reals.count, tide_dtype_size(detail->dtype));
    tide_status status = narrow ? tide_tensor_to_host(narrow, wide, detail->dtype) : TIDE_OUT_OF_MEMORY;
    if (status == TIDE_OK)
        status = tide_tensor_from_host(out, narrow, &detail->shape, detail->dtype, detail->device);
    free(narrow);
    tide_tensor_release(wide);
    return status;
}

static tide_status scan_tensor(tide_tensor **out, elements *e, tide_ir_scanner *s, const tide_ir_node *node)
{
    tide_ir_peek(s);
    const char *start = s->at;
    TIDE_TRY(scan_elements(e, s));
    size_t count = e->reals.count;
    tide_ir_tensor_detail detail = {.dtype = e->integers.count == count ? TIDE_INT64 : TIDE_FLOAT32,
                                    .device = TIDE_CPU,
                                    .shape = {count != 1, {(int64_t)count}}};
    if (tide_ir_accept(s, ":"))
        TIDE_TRY(tide_ir_scan_detail(&detail, s));
    else if (tide_ir_implied_detail(node))
        detail = *tide_ir_implied_detail(node);
    s->token = start;
    TIDE_TRY(check_elements(e, &detail));
    return make_tensor(out, e, &detail);
}

tide_status tide_ir_scan_tensor(tide_tensor **out, tide_ir_scanner *s, const tide_ir_node *node)
{
    elements e = {0};
    tide_status status = scan_tensor(out, &e, s, node);
    free(e.reals.items);
    free(e.integers.items);
    return status;
}
