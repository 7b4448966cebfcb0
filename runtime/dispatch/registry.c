#include "dispatch/registry.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/schema.h"

/* The linker gathers every TIDE_OP between these. */
extern tide_op *ops[] __asm__("__start_tide_ops");
extern tide_op *ops_end[] __asm__("__stop_tide_ops");

/* Static, so that loading cannot fail. Pages that no op reaches cost nothing. */
static tide_param params[TIDE_MAX_OPS * TIDE_MAX_ARGS];

static int by_name(const void *left, const void *right)
{
    const tide_op *a = *(tide_op *const *)left, *b = *(tide_op *const *)right;
    int order = strcmp(a->schema.name, b->schema.name);
    order = order ? order : (int)a->scope - (int)b->scope;
    return order ? order : strcmp(a->id, b->id);
}

size_t tide_op_count(void)
{
    return ((uintptr_t)ops_end - (uintptr_t)ops) / sizeof(tide_op *);
}

__attribute__((constructor(TIDE_LOAD_REGISTRY))) static void build_registry(void)
{
    size_t count = tide_op_count();
    assert(count <= TIDE_MAX_OPS);
    tide_param *unused = params;
    for (size_t i = 0; i < count; i++) {
        tide_schema_parse(ops[i], unused);
        unused += ops[i]->schema.param_count;
    }
    qsort(ops, count, sizeof(tide_op *), by_name);
    for (size_t i = 0; i < count; i++)
        ops[i]->index = i;
}

const tide_op *tide_op_at(size_t index)
{
    return index < tide_op_count() ? ops[index] : NULL;
}

const tide_op *tide_op_find(const char *id)
{
    for (size_t i = 0; i < tide_op_count(); i++)
        if (strcmp(ops[i]->id, id) == 0)
            return ops[i];
    return NULL;
}

const tide_schema *tide_op_schema(const tide_op *op)
{
    return &op->schema;
}

static const char *family_of(const tide_op *op)
{
    if (op->pointwise)
        return "pointwise";
    if (op->reduction)
        return "reduction";
    if (op->traits & TIDE_VIEW)
        return "view";
    if (op->traits & TIDE_SPARSE)
        return "sparse";
    return op->compose ? "composite" : "opaque";
}

tide_op_test tide_op_test_info(const tide_op *op)
{
    bool has_domain = op->domain[0] < op->domain[1];
    return (tide_op_test){
        .family = family_of(op),
        .samples = op->samples,
        .low = has_domain ? op->domain[0] : -2,
        .high = has_domain ? op->domain[1] : 2,
        .dtypes = op->dtypes ? op->dtypes : TIDE_ANY_DTYPE,
        .auxiliary = op->auxiliary / TIDE_RESULT(0),
        .is_constant = op->traits & TIDE_CONSTANT,
        .is_unspecified = op->traits & TIDE_UNSPECIFIED,
        .has_reference = op->compose && op->infer,
    };
}
