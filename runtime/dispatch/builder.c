#include "dispatch/builder.h"

#include <stdlib.h>
#include <string.h>

#include "compile/compiler.h"
#include "dispatch/apply.h"
#include "tide/interrupt.h"

/* It has no storage, so no op accepts it, and its first reference is never dropped. */
static tide_tensor placeholder = {.references = 1, .dtype = TIDE_FLOAT32, .numel = 1};

void tide_builder_fail(tide_builder *b, tide_status status)
{
    if (b->status == TIDE_OK) {
        b->status = status;
        b->message = strdup(tide_error_message());
    }
}

tide_status tide_builder_finish(tide_builder *b, tide_status status)
{
    tide_pool_release(&b->owned);
    if (b->message)
        tide_set_error("%s", b->message);
    free(b->message);
    status = b->status != TIDE_OK ? b->status : status;
    if (status != TIDE_OK)
        TIDE_TRY(tide_await_refusals(tide_get_modes().compiler)); /* which came first */
    return status;
}

/* The memory limit counts elements, but not the tensors themselves, and views have nothing else. */
static tide_status check_room_for_tensors(size_t count)
{
    enum { SURELY_FEW = 1024 };
    if (count <= SURELY_FEW)
        return TIDE_OK;
    tide_memory_stats stats;
    TIDE_TRY(tide_get_memory_stats(&stats, TIDE_CPU));
    if (count <= stats.capacity / sizeof(tide_tensor))
        return TIDE_OK;
    return TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory: there is no room for a list of %zu tensors", count);
}

tide_tensors tide_builder_list(tide_builder *b, size_t count)
{
    tide_tensor **items = NULL;
    if (b->status == TIDE_OK && tide_builder_check(b, check_room_for_tensors(count)))
        items = tide_pool_scratch(&b->owned, (int64_t)count, sizeof(tide_tensor *));
    tide_builder_check(b, items ? TIDE_OK : TIDE_OUT_OF_MEMORY);
    return (tide_tensors){items, items ? count : 0};
}

/* Moves `results` into the builder, and leaves borrowed pointers in their place. */
static void take_over(tide_builder *b, tide_results *results)
{
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        if (results->tensors[i])
            tide_builder_check(b, tide_pool_add(&b->owned, results->tensors[i]));
    if (!results->list.items)
        return;

    tide_tensors list = results->list;
    results->list = tide_builder_list(b, list.count);
    for (size_t i = 0; i < list.count; i++) {
        if (i < results->list.count)
            results->list.items[i] = list.items[i];
        tide_builder_check(b, tide_pool_add(&b->owned, list.items[i]));
    }
    free(list.items);
}

tide_results tide_build(tide_builder *b, const tide_op *op, const tide_value *args, int count)
{
    tide_results results;
    if (b->status == TIDE_OK && tide_builder_check(b, tide_interrupt_check()) &&
        tide_builder_check(b, tide_dispatch(&results, op, args, count))) {
        take_over(b, &results);
        if (b->status == TIDE_OK)
            return results;
    }
    results = (tide_results){0};
    for (int i = 0; i < TIDE_MAX_RESULTS; i++)
        results.tensors[i] = &placeholder;
    return results;
}

tide_tensor *tide_build_in_place(tide_builder *b, const tide_op *op, const tide_value *args, int count)
{
    if (b->status == TIDE_OK && tide_builder_check(b, tide_dispatch_in_place(op, args, count)))
        return args[0].tensor;
    return &placeholder;
}

void tide_return_at(tide_call *call, int index, tide_tensor *result)
{
    call->results.tensors[index] = tide_tensor_retain(result);
}

tide_status tide_return(tide_call *call, tide_tensor *result)
{
    tide_return_at(call, 0, result);
    return TIDE_OK;
}

tide_status tide_return_list(tide_call *call, tide_tensors results)
{
    tide_tensor **items = tide_malloc(results.count, sizeof(tide_tensor *));
    if (!items)
        return TIDE_OUT_OF_MEMORY;
    for (size_t i = 0; i < results.count; i++)
        items[i] = tide_tensor_retain(results.items[i]);
    call->results.list = (tide_tensors){items, results.count};
    return TIDE_OK;
}

tide_status tide_return_all(tide_call *call, tide_results results)
{
    if (call->op->schema.returns_list)
        return tide_return_list(call, results.list);
    for (int i = 0; i < call->op->schema.result_count; i++)
        tide_return_at(call, i, results.tensors[i]);
    return TIDE_OK;
}
