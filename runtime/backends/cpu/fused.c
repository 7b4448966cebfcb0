#include "backends/cpu/fused.h"

#include "core/balance.h"
#include "core/walk.h"
#include "ops/pointwise.h"

typedef struct operand {
    enum { FROM_LINK, FROM_MEMORY, FROM_NUMBER, FROM_WALK } source;
    tide_dtype dtype;
    int link;
    const void *data; /* the first element, a tile of the number, or a walk over the result and the operand */
} operand;

typedef struct chain_link {
    tide_loop *loop;
    tide_dtype dtype, result_dtype; /* the loop's, and as the result is stored */
    char *result;                   /* NULL if it stays in a tile */
    int arity;
    operand operands[TIDE_MAX_OPERANDS];
} chain_link;

struct tide_cpu_chain {
    int length;
    chain_link links[TIDE_MAX_CHAIN];
};

/* Running -------------------------------------------------------------------------------------- */

typedef struct gathering {
    char *target;
    tide_dtype target_dtype, source_dtype;
} gathering;

static void gather_row(void *context, char *const *data, const int64_t *steps, int64_t count)
{
    gathering *g = context;
    int64_t size = (int64_t)tide_dtype_size(g->target_dtype);
    tide_convert(g->target, g->target_dtype, size, data[1], g->source_dtype, steps[1], count);
    g->target += count * size;
}

static const void *load(tide_tile *tile, tide_dtype dtype, const operand *o, const void *const *results,
                        int64_t first, int64_t count)
{
    int64_t size = (int64_t)tide_dtype_size(o->dtype);
    switch (o->source) {
    case FROM_LINK:
        return tide_load_tile(tile, dtype, results[o->link], o->dtype, size, count);
    case FROM_MEMORY:
        return tide_load_tile(tile, dtype, (const char *)o->data + first * size, o->dtype, size, count);
    case FROM_NUMBER:
        return o->data;
    default:
        tide_walk_range(o->data, first, first + count, gather_row,
                        &(gathering){(char *)tile, dtype, o->dtype});
        return tile;
    }
}

const void *tide_cpu_chain_tile(const tide_cpu_chain *chain, tide_tile *scratch, int64_t first, int64_t count)
{
    tide_tile operands[TIDE_MAX_OPERANDS], wide;
    const void *results[TIDE_MAX_CHAIN], *in[TIDE_MAX_OPERANDS];
    void *out = NULL;
    for (int i = 0; i < chain->length; i++) {
        const chain_link *link = &chain->links[i];
        for (int k = 0; k < link->arity; k++)
            in[k] = load(&operands[k], link->dtype, &link->operands[k], results, first, count);
        int64_t size = (int64_t)tide_dtype_size(link->result_dtype);
        results[i] = out = link->result ? link->result + first * size : (void *)&scratch[i];
        link->loop(count, link->result_dtype == link->dtype ? out : &wide, in);
        if (link->result_dtype != link->dtype)
            tide_convert(out, link->result_dtype, size, &wide, link->dtype,
                         (int64_t)tide_dtype_size(link->dtype), count);
    }
    return out;
}

void tide_cpu_chain_range(const tide_cpu_chain *chain, int64_t first, int64_t count)
{
    tide_tile scratch[TIDE_MAX_CHAIN];
    for (int64_t done = 0; done < count; done += TIDE_TILE)
        tide_cpu_chain_tile(chain, scratch, first + done, tide_min(TIDE_TILE, count - done));
}

static bool reads_memory(const tide_cpu_chain *chain, const void *data)
{
    for (const chain_link *link = chain->links; link < chain->links + chain->length; link++)
        for (int k = 0; k < link->arity; k++)
            if (link->operands[k].source == FROM_MEMORY && link->operands[k].data == data)
                return true;
    return false;
}

/* What a chain both reads and writes, it reads in step: from the same address. */
bool tide_cpu_can_repeat_epilogue(const tide_call *call)
{
    const tide_cpu_chain *chain = call->epilogue;
    for (int i = 0; chain && i < chain->length; i++) {
        const void *result = chain->links[i].result;
        if (result != tide_tensor_data(call->results.tensors[0]) && reads_memory(chain, result))
            return false;
    }
    return chain != NULL;
}

static void run_share(void *chain, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    tide_cpu_chain_range(chain, begin, end - begin);
}

/* Setting up ----------------------------------------------------------------------------------- */

/* Scratch memory for what the operands point to. */
typedef union operand_data {
    tide_tile number;
    tide_walk walk;
} operand_data;

static operand operand_of(operand_data *data, const tide_fusion *fusion, int link, int index)
{
    const tide_call *call = fusion->chain[link];
    const tide_tensor *result = call->results.tensors[0], *tensor = call->args[index].tensor;
    if (call->args[index].kind != TIDE_VALUE_TENSOR) {
        tide_cpu_spread_number(&data->number, call, index, tide_min(TIDE_TILE, result->numel));
        return (operand){FROM_NUMBER, .data = data};
    }
    for (int earlier = link - 1; earlier >= 0; earlier--)
        if (fusion->chain[earlier]->results.tensors[0]->storage == tensor->storage)
            return (operand){FROM_LINK, tensor->dtype, .link = earlier};
    if (tide_tensor_same_layout(tensor, result))
        return (operand){FROM_MEMORY, tensor->dtype, .data = tide_tensor_data(tensor)};
    tide_walk_begin(&data->walk, &result->shape);
    tide_walk_add_tensor(&data->walk, result);
    tide_walk_add_tensor(&data->walk, tensor);
    tide_walk_optimise(&data->walk);
    return (operand){FROM_WALK, tensor->dtype, .data = data};
}

static tide_status set_up(tide_cpu_chain *chain, const tide_fusion *fusion, tide_pool *pool)
{
    operand_data *data =
        tide_pool_scratch(pool, (int64_t)fusion->chain_length * TIDE_MAX_OPERANDS, sizeof *data);
    if (!data)
        return TIDE_OUT_OF_MEMORY;
    chain->length = fusion->chain_length;
    for (int i = 0; i < chain->length; i++) {
        const tide_call *call = fusion->chain[i];
        const tide_tensor *result = call->results.tensors[0];
        chain_link *link = &chain->links[i];
        link->loop = call->op->pointwise->loops[tide_get_isa()][tide_loop_type(call->promoted)];
        link->dtype = tide_dtype_for_math(call->promoted);
        link->result_dtype = result->dtype;
        link->result = fusion->stores[i] ? tide_tensor_data(result) : NULL;
        link->arity = call->op->pointwise->arity;
        for (int k = 0; k < link->arity; k++) {
            link->operands[k] = operand_of(data, fusion, i, k);
            data += link->operands[k].data == data;
        }
    }
    return TIDE_OK;
}

static tide_status run_in_pool(const tide_fusion *fusion, tide_pool *pool)
{
    tide_cpu_chain chain;
    TIDE_TRY(set_up(&chain, fusion, pool));
    if (fusion->tail)
        return tide_cpu_reduce_chain(fusion->tail, pool, &chain);
    if (fusion->head && !(fusion->head->op->traits & TIDE_UNSPECIFIED)) {
        fusion->head->epilogue = &chain;
        tide_status status = tide_cpu_run(fusion->head);
        bool is_done = !tide_cpu_take_epilogue(fusion->head, fusion->head->results.tensors[0]);
        if (is_done || status != TIDE_OK)
            return status;
    }
    tide_balanced_for(fusion->chain[0]->results.tensors[0]->numel, TIDE_GRAIN, run_share, &chain);
    return TIDE_OK;
}

tide_status tide_cpu_run_fused(const tide_fusion *fusion)
{
    tide_pool pool = {0};
    tide_status status = run_in_pool(fusion, &pool);
    tide_pool_release(&pool);
    return status;
}
