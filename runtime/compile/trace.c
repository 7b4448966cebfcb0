#include "compile/trace.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/philox.h"
#include "dispatch/apply.h"

/* Memory --------------------------------------------------------------------------------------- */

enum { CHUNK_BYTES = 32768, TENSOR_WORDS = 1 + 2 * TIDE_MAX_DIMS };

typedef struct tide_chunk {
    struct tide_chunk *older;
    size_t size, used;
    _Alignas(8) char bytes[];
} tide_chunk;

static void free_chunks(tide_chunk *chunk)
{
    for (tide_chunk *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
}

/* Each chunk is twice the last, so a reset trace soon needs only one. */
static tide_status reserve_bytes(tide_trace *trace, size_t bytes)
{
    tide_chunk *last = trace->chunks;
    if (last && last->size - last->used >= bytes)
        return TIDE_OK;
    size_t size = bytes + (last ? 2 * last->size : CHUNK_BYTES);
    tide_chunk *chunk = tide_malloc(1, sizeof *chunk + size);
    if (!chunk)
        return TIDE_OUT_OF_MEMORY;
    *chunk = (tide_chunk){last, size, 0};
    trace->chunks = chunk;
    return TIDE_OK;
}

/* From what has been reserved. `bytes` is a multiple of 8. */
static void *take(tide_trace *trace, size_t bytes)
{
    trace->chunks->used += bytes;
    return trace->chunks->bytes + trace->chunks->used - bytes;
}

static bool grow(void *array, int *room, size_t needed, size_t item_size)
{
    if (needed <= (size_t)*room)
        return true;
    void *items;
    memcpy(&items, array, sizeof items);
    items = tide_realloc(items, needed < INT32_MAX / 2 ? 2 * needed : SIZE_MAX, item_size);
    if (items) {
        memcpy(array, &items, sizeof items);
        *room = 2 * (int)needed;
    }
    return items != NULL;
}

static tide_status reserve(tide_trace *t, const tide_call *call)
{
    size_t tensors = TIDE_MAX_RESULTS, items = 0, count = (size_t)call->op->schema.param_count;
    for (size_t i = 0; i < count; i++) {
        const tide_value *arg = &call->args[i];
        tensors += tide_value_tensors(arg).count;
        items += arg->kind == TIDE_VALUE_INTS     ? arg->ints.count
                 : arg->kind == TIDE_VALUE_FLOATS ? arg->floats.count
                                                  : 2;
    }
    size_t words = 2 + 2 * count + items + tensors * TENSOR_WORDS;
    bool has_room =
        grow(&t->jobs, &t->job_room, (size_t)t->job_count + 1, sizeof *t->jobs) &&
        grow(&t->accesses, &t->access_room, (size_t)t->access_count + tensors, sizeof *t->accesses) &&
        grow(&t->slots, &t->slot_room, (size_t)t->slot_count + tensors, sizeof *t->slots) &&
        grow(&t->key, &t->key_room, (size_t)t->key_length + words, sizeof *t->key);
    size_t bytes = sizeof(tide_call) + tensors * (sizeof(tide_tensor) + sizeof(void *)) + items * 8;
    return has_room ? reserve_bytes(t, bytes) : TIDE_OUT_OF_MEMORY;
}

void tide_trace_release_slots(tide_trace *trace)
{
    for (int i = 0; i < trace->slot_count; i++) {
        tide_storage_release(trace->slots[i].storage);
        trace->slots[i].storage = NULL;
    }
}

void tide_trace_reset(tide_trace *trace)
{
    trace->job_count = trace->access_count = trace->slot_count = trace->key_length = 0;
    if (trace->chunks) {
        free_chunks(trace->chunks->older);
        trace->chunks->older = NULL;
        trace->chunks->used = 0;
    }
}

void tide_trace_free(tide_trace *trace)
{
    free(trace->jobs);
    free(trace->accesses);
    free(trace->slots);
    free(trace->key);
    free_chunks(trace->chunks);
    *trace = (tide_trace){0};
}

/* Appending ------------------------------------------------------------------------------------ */

static void note(tide_trace *trace, int64_t word)
{
    trace->key[trace->key_length++] = word;
}

static tide_tensor *copy_tensor(tide_trace *trace, const tide_tensor *tensor, bool writes,
                                tide_compiler *owner)
{
    tide_storage *storage = tensor->storage;
    if (!storage->compiler) {
        storage->compiler = owner;
        storage->slot = trace->slot_count++;
        trace->slots[storage->slot] =
            (tide_slot){tide_storage_retain(storage), storage->bytes, storage->version, !storage->data};
    }
    tide_tensor *copy = take(trace, sizeof *copy);
    tide_tensor_describe_at(copy, tensor);
    copy->storage = storage;
    trace->accesses[trace->access_count++] = (tide_access){copy, storage->slot, writes};

    int flags = !storage->data << 1 | (tensor->offset == 0);
    note(trace, (int64_t)storage->slot << 24 | flags << 16 | (int)tensor->dtype << 8 | tensor->shape.rank);
    for (int dim = 0; dim < tensor->shape.rank; dim++) {
        note(trace, tensor->shape.dims[dim]);
        note(trace, tensor->strides[dim]);
    }
    return copy;
}

static bool is_number(const tide_param *param)
{
    return param->type == TIDE_PARAM_FLOAT || param->type == TIDE_PARAM_SCALAR ||
           param->type == TIDE_PARAM_OPERAND;
}

static void *copy_items(tide_trace *trace, const void *items, size_t count)
{
    note(trace, (int64_t)count);
    if (count == 0)
        return NULL;
    memcpy(&trace->key[trace->key_length], items, count * 8);
    trace->key_length += (int)count;
    return memcpy(take(trace, count * 8), items, count * 8);
}

static tide_value copy_arg(tide_trace *trace, const tide_param *param, tide_value arg, tide_compiler *owner)
{
    if (param->type == TIDE_PARAM_GENERATOR) {
        tide_generator *stream = take(trace, sizeof *stream);
        *stream = tide_generator_take_stream(arg.generator);
        return (tide_value){TIDE_VALUE_GENERATOR, .generator = stream};
    }
    note(trace, arg.kind);
    if (arg.kind == TIDE_VALUE_TENSOR) {
        arg.tensor = copy_tensor(trace, arg.tensor, param->written, owner);
    } else if (arg.kind == TIDE_VALUE_TENSORS) {
        tide_tensor **items = take(trace, arg.tensors.count * sizeof(tide_tensor *));
        note(trace, (int64_t)arg.tensors.count);
        for (size_t k = 0; k < arg.tensors.count; k++)
            items[k] = copy_tensor(trace, arg.tensors.items[k], param->written, owner);
        arg.tensors.items = items;
    } else if (arg.kind == TIDE_VALUE_INTS) {
        arg.ints.items = copy_items(trace, arg.ints.items, arg.ints.count);
    } else if (arg.kind == TIDE_VALUE_FLOATS) {
        arg.floats.items = copy_items(trace, arg.floats.items, arg.floats.count);
    } else if (arg.kind != TIDE_VALUE_NONE && !is_number(param)) {
        note(trace, arg.integer);
    }
    return arg;
}

tide_status tide_trace_append(tide_trace *trace, tide_call *call, tide_compiler *owner)
{
    const tide_schema *schema = &call->op->schema;
    TIDE_TRY(reserve(trace, call));
    for (int i = 0; i < schema->result_count; i++) {
        tide_tensor *result = call->results.tensors[i];
        if (result && !result->storage)
            TIDE_TRY(tide_storage_promise(
                &result->storage, (size_t)result->numel * tide_dtype_size(result->dtype), result->device));
    }

    tide_job *job = &trace->jobs[trace->job_count++];
    tide_call *copy = job->call = take(trace, sizeof *copy);
    memcpy(copy, call, offsetof(tide_call, args));
    job->first_access = trace->access_count;
    job->user_op = tide_latest_op;
    job->account = tide_may_be_profiled() ? tide_current_account() : (tide_profile_account){0};
    note(trace, (int64_t)call->op->index << 32 | call->device.index << 8 | call->device.type);
    for (int i = 0; i < schema->param_count; i++)
        copy->args[i] = copy_arg(trace, &schema->params[i], call->args[i], owner);
    job->first_result = trace->access_count;
    for (int i = 0; i < schema->result_count; i++)
        if (call->results.tensors[i])
            copy->results.tensors[i] = copy_tensor(trace, call->results.tensors[i], true, owner);
    job->end_access = trace->access_count;
    note(trace, job->end_access);
    return TIDE_OK;
}

/* Comparing ------------------------------------------------------------------------------------ */

static bool have_same_items(const void *a, size_t a_count, const void *b, size_t b_count)
{
    return a_count == b_count && (a_count == 0 || memcmp(a, b, a_count * 8) == 0);
}

static bool tensors_are_alike(tide_tensors a, tide_tensors b, bool with_offsets)
{
    bool are_alike = a.count == b.count;
    for (size_t k = 0; are_alike && k < a.count; k++) {
        const tide_tensor *x = a.items[k], *y = b.items[k];
        are_alike = x->dtype == y->dtype && tide_tensor_same_layout(x, y) &&
                    (!with_offsets || x->offset == y->offset);
    }
    return are_alike;
}

static bool args_are_alike(const tide_param *param, const tide_value *a, const tide_value *b,
                           bool with_numbers)
{
    switch (a->kind == b->kind ? (int)a->kind : -1) {
    case -1:
        return false;
    case TIDE_VALUE_NONE:
        return true;
    case TIDE_VALUE_GENERATOR:
        return !with_numbers;
    case TIDE_VALUE_TENSOR:
    case TIDE_VALUE_TENSORS:
        return tensors_are_alike(tide_value_tensors(a), tide_value_tensors(b), with_numbers);
    case TIDE_VALUE_INTS:
        return have_same_items(a->ints.items, a->ints.count, b->ints.items, b->ints.count);
    case TIDE_VALUE_FLOATS:
        return have_same_items(a->floats.items, a->floats.count, b->floats.items, b->floats.count);
    default:
        return a->integer == b->integer || (!with_numbers && is_number(param)); /* a float by its bits */
    }
}

bool tide_calls_are_alike(const tide_call *a, const tide_call *b, bool with_numbers)
{
    bool are_alike = a->op == b->op;
    for (int i = 0; are_alike && i < a->op->schema.param_count; i++)
        are_alike = args_are_alike(&a->op->schema.params[i], &a->args[i], &b->args[i], with_numbers);
    for (int i = 0; are_alike && i < a->op->schema.result_count && a->results.tensors[i]; i++)
        are_alike =
            b->results.tensors[i] &&
            tensors_are_alike((tide_tensors){(tide_tensor **)&a->results.tensors[i], 1},
                              (tide_tensors){(tide_tensor **)&b->results.tensors[i], 1}, with_numbers);
    return are_alike;
}

tide_text tide_call_describe(const tide_call *call)
{
    enum { SHOWN = 3 };
    const char *name = call->op->schema.name;
    tide_text out;
    int length = snprintf(out.text, sizeof out.text, "%.40s(", name + (name[0] == '_')), shown = 0;
    for (int i = 0; i < call->op->schema.param_count; i++) {
        tide_tensors tensors = tide_value_tensors(&call->args[i]);
        for (size_t k = 0; k < tensors.count && shown <= SHOWN; k++, shown++)
            length += snprintf(out.text + length, sizeof out.text - (size_t)length, "%s%.60s",
                               shown ? ", " : "", shown < SHOWN ? TIDE_SHOW(tensors.items[k]) : "...");
    }
    snprintf(out.text + length, sizeof out.text - (size_t)length, ")");
    return out;
}
