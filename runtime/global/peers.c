#include "global/peers.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compile/compiler.h"
#include "core/library.h"
#include "dispatch/apply.h"
#include "dispatch/sparse.h"
#include "global/global.h"

static const tide_network *network;
static bool is_open, is_out_of_step;

static const tide_symbol symbols[] = {{"tide_mpi_network", &network}, {0}};
TIDE_LIBRARY(mpi, .name = "MPI", .file = "libtide-mpi.so", .is_ours = true, .symbols = symbols)

static tide_status open_network(void)
{
    if (is_out_of_step)
        return TIDE_FAIL(TIDE_IO_ERROR, "the ranks cannot communicate any more, after an earlier failure");
    if (is_open)
        return TIDE_OK;
    if (tide_library_load(&mpi) != TIDE_OK)
        return TIDE_FAIL(TIDE_UNSUPPORTED,
                         "%s\n  hint: install Open MPI with its headers, and build tide again",
                         tide_error_message());
    tide_status status = network->open();
    is_open = status == TIDE_OK;
    is_out_of_step = !is_open;
    return status;
}

/* Groups ------------------------------------------------------------------------------------ */

static tide_status start_group(tide_group *group, tide_pool *pool)
{
    *group = (tide_group){tide_pool_scratch(pool, tide_get_world().size, sizeof(int)), 0, -1};
    return group->ranks ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static void enrol(tide_group *group, int rank)
{
    if (rank == tide_get_world().rank)
        group->own = group->count;
    group->ranks[group->count++] = rank;
}

tide_status tide_group_of_both(tide_group *out, tide_pool *pool, const tide_placement *a,
                               const tide_placement *b)
{
    TIDE_TRY(start_group(out, pool));
    for (int rank = 0, size = tide_get_world().size; rank < size; rank++)
        if (a->positions[rank] >= 0 || b->positions[rank] >= 0)
            enrol(out, rank);
    return TIDE_OK;
}

tide_status tide_group_along(tide_group *out, tide_pool *pool, const tide_placement *placement, unsigned axes)
{
    TIDE_TRY(start_group(out, pool));
    for (int rank = 0, size = tide_get_world().size; rank < size; rank++) {
        int position = placement->positions[rank];
        bool is_in_line = position >= 0;
        for (int axis = 0; is_in_line && axis < placement->mesh.rank; axis++)
            is_in_line = axes >> axis & 1 || tide_coordinate(placement, position, axis) ==
                                                 tide_coordinate(placement, placement->own, axis);
        if (is_in_line)
            enrol(out, rank);
    }
    return TIDE_OK;
}

static tide_status compare_notes(const tide_group *group, const tide_note *said, int distance)
{
    tide_note heard;
    int from = group->ranks[(group->own + group->count - distance) % group->count];
    TIDE_TRY(network->swap_notes(&heard, from, said, group->ranks[(group->own + distance) % group->count]));
    bool is_same = strcmp(said->doing.text, heard.doing.text) == 0;
    if (is_same && said->group == heard.group)
        return TIDE_OK;
    return TIDE_FAIL(TIDE_IO_ERROR,
                     "the ranks are out of step\n  rank %d is %s\n  rank %d %s%s%s\n"
                     "  every rank must make the same calls on global tensors, reading and printing included",
                     group->ranks[group->own], said->doing.text, from,
                     heard.doing.text[0] ? "is " : "has exited", heard.doing.text,
                     is_same ? ", but with other ranks" : "");
}

/* Each round doubles the distance, so that in the end a rank has heard of all the others. The transfer that
 * follows therefore never waits for one that is somewhere else. */
tide_status tide_agree(const tide_group *group, const char *format, ...)
{
    if (group->count == 1)
        return TIDE_OK;
    tide_note said = {0};
    for (int i = 0; i < group->count; i++)
        said.group = said.group * 1000003 + (uint64_t)group->ranks[i] + 1;
    va_list values;
    va_start(values, format);
    vsnprintf(said.doing.text, sizeof said.doing.text, format, values);
    va_end(values);

    TIDE_TRY(open_network());
    tide_status status = TIDE_OK;
    for (int distance = 1; status == TIDE_OK && distance < group->count; distance *= 2)
        status = compare_notes(group, &said, distance);
    is_out_of_step = status != TIDE_OK;
    if (is_out_of_step)
        network->abandon();
    return status;
}

/* Tensors ----------------------------------------------------------------------------------- */

static tide_status message_of(tide_message *out, tide_tensor *tensor, int peer)
{
    *out = (tide_message){.peer = peer};
    if (!tensor || tensor->numel == 0)
        return TIDE_OK;
    TIDE_TRY(tide_storage_await(tensor->storage));
    out->data = tide_tensor_data(tensor);
    out->bytes = (size_t)tensor->numel * tide_dtype_size(tensor->dtype);
    return TIDE_OK;
}

tide_status tide_swap(tide_tensor *sent, int to, tide_tensor *received, int from)
{
    tide_message outgoing, incoming;
    TIDE_TRY(message_of(&outgoing, sent, to));
    TIDE_TRY(message_of(&incoming, received, from));
    return network->host.swap(outgoing, incoming);
}

tide_status tide_share(const tide_group *group, tide_tensor *tensor, int source)
{
    tide_message message;
    TIDE_TRY(message_of(&message, tensor, source));
    return group->count > 1 ? network->host.broadcast(group, message) : TIDE_OK;
}

/* Transports add neither bools nor 16-bit floats. */
static tide_status sum_widened(const tide_group *group, tide_tensor *tensor, tide_dtype dtype)
{
    tide_tensor *wide;
    TIDE_TRY(tide_tensor_empty(&wide, &tensor->shape, dtype, tensor->device));
    tide_status status = tide_copy_elements(wide, tensor);
    if (status == TIDE_OK)
        status = tide_sum_over(NULL, group, wide);
    if (status == TIDE_OK)
        status = tide_copy_elements(tensor, wide);
    tide_tensor_release(wide);
    return status;
}

tide_status tide_sum_over(tide_transfer **pending, const tide_group *group, tide_tensor *tensor)
{
    if (group->count == 1 || tensor->numel == 0)
        return TIDE_OK;
    if (tensor->dtype == TIDE_BOOL || tensor->dtype == TIDE_FLOAT16 || tensor->dtype == TIDE_BFLOAT16)
        return sum_widened(group, tensor, TIDE_FLOAT32);
    TIDE_TRY(tide_storage_await(tensor->storage));
    return network->host.sum(pending, group, tide_tensor_data(tensor), tensor->numel, tensor->dtype);
}

tide_status tide_finish_sum(tide_transfer *pending)
{
    return pending ? network->host.finish(pending) : TIDE_OK;
}

void tide_advance_sums(void)
{
    if (is_open && !is_out_of_step)
        network->host.advance();
}

/* Records ----------------------------------------------------------------------------------- */

/* As a sum, in which each rank has zeros for the others. */
tide_status tide_gather_records(const void **out, tide_pool *pool, const void *own, size_t size,
                                const char *doing)
{
    const tide_placement *world;
    tide_group group;
    TIDE_TRY(tide_placement_of_world(&world));
    TIDE_TRY(tide_group_of_both(&group, pool, world, world));
    char *records = tide_pool_scratch(pool, group.count, size);
    if (!records)
        return TIDE_OUT_OF_MEMORY;
    memset(records, 0, (size_t)group.count * size);
    memcpy(records + (size_t)group.own * size, own, size);
    TIDE_TRY(tide_agree(&group, "%s", doing));
    if (group.count > 1)
        TIDE_TRY(network->host.sum(NULL, &group, records, group.count * (int64_t)size, TIDE_UINT8));
    *out = records;
    return TIDE_OK;
}

tide_status tide_share_record(void *record, size_t size, const tide_placement *placement, const char *doing)
{
    if (placement->own < 0 || placement->count == 1)
        return TIDE_OK;
    tide_pool pool = {0};
    tide_group group;
    tide_status status = tide_group_of_both(&group, &pool, placement, placement);
    if (status == TIDE_OK)
        status = tide_agree(&group, "%s", doing);
    if (status == TIDE_OK)
        status = network->host.broadcast(&group, (tide_message){record, size, placement->ranks[0]});
    tide_pool_release(&pool);
    return status;
}

tide_status tide_share_outcome(tide_status status, const char *doing)
{
    struct {
        tide_status status;
        char message[1020];
    } outcome = {status, ""};
    snprintf(outcome.message, sizeof outcome.message, "%s", status == TIDE_OK ? "" : tide_error_message());
    const tide_placement *world;
    TIDE_TRY(tide_placement_of_world(&world));
    TIDE_TRY(tide_share_record(&outcome, sizeof outcome, world, doing));
    return outcome.status == TIDE_OK ? TIDE_OK : TIDE_FAIL(outcome.status, "%s", outcome.message);
}

/* For users --------------------------------------------------------------------------------- */

tide_status tide_barrier(void)
{
    tide_pool pool = {0};
    const void *records;
    tide_status status = tide_gather_records(&records, &pool, "", 1, "waiting at a barrier");
    tide_pool_release(&pool);
    return status;
}

struct tide_sum {
    tide_tensor *tensor;
    tide_transfer *transfer;
};

static tide_status start_sum(tide_sum *sum, tide_pool *pool)
{
    const tide_placement *world;
    tide_group group;
    TIDE_TRY(tide_placement_of_world(&world));
    TIDE_TRY(tide_group_of_both(&group, pool, world, world));
    TIDE_TRY(tide_agree(&group, "summing %s", TIDE_SHOW(sum->tensor)));
    sum->tensor->storage->version++;
    return tide_sum_over(&sum->transfer, &group, sum->tensor);
}

tide_status tide_sum_start(tide_sum **out, tide_tensor *tensor)
{
    TIDE_TRY(tide_require_dense(tensor));
    TIDE_TRY(tide_require_local(tensor));
    TIDE_REQUIRE(tide_tensor_is_row_major(tensor), "cannot sum %s in place, since it is not contiguous",
                 TIDE_SHOW(tensor));
    tide_sum *sum = tide_calloc(1, sizeof *sum);
    if (!sum)
        return TIDE_OUT_OF_MEMORY;
    sum->tensor = tide_tensor_retain(tensor);
    tide_pool pool = {0};
    tide_status status = start_sum(sum, &pool);
    tide_pool_release(&pool);
    if (status == TIDE_OK)
        *out = sum;
    else
        tide_sum_finish(sum);
    return status;
}

tide_status tide_sum_finish(tide_sum *sum)
{
    if (!sum)
        return TIDE_OK;
    tide_status status = tide_finish_sum(sum->transfer);
    tide_tensor_release(sum->tensor);
    free(sum);
    return status;
}

typedef struct envelope {
    tide_dtype dtype;
    tide_shape shape;
} envelope;

static tide_status pass_envelope(envelope *e, int peer, bool is_sender)
{
    tide_world world = tide_get_world();
    TIDE_REQUIRE(peer >= 0 && peer < world.size && peer != world.rank,
                 "rank %d has no peer %d in a world of %d\n  ranks count from 0, as MPI's do", world.rank,
                 peer, world.size);
    int ranks[] = {(int)tide_min(peer, world.rank), (int)tide_max(peer, world.rank)};
    TIDE_TRY(tide_agree(&(tide_group){ranks, 2, world.rank > peer},
                        "passing a tensor from rank %d to rank %d", is_sender ? world.rank : peer,
                        is_sender ? peer : world.rank));
    tide_message message = {e, sizeof *e, peer}, none = {0};
    return network->host.swap(is_sender ? message : none, is_sender ? none : message);
}

tide_status tide_send(tide_tensor *tensor, int destination)
{
    TIDE_TRY(tide_require_dense(tensor));
    TIDE_TRY(tide_require_local(tensor));
    tide_tensor *packed;
    TIDE_TRY(tide_tensor_empty(&packed, &tensor->shape, tensor->dtype, TIDE_CPU));
    envelope e = {tensor->dtype, {tensor->shape.rank, {0}}};
    memcpy(e.shape.dims, tensor->shape.dims, (size_t)e.shape.rank * sizeof *e.shape.dims);
    tide_status status = tide_copy_elements(packed, tensor);
    if (status == TIDE_OK)
        status = pass_envelope(&e, destination, true);
    if (status == TIDE_OK)
        status = tide_swap(packed, destination, NULL, 0);
    tide_tensor_release(packed);
    return status;
}

tide_status tide_receive(tide_tensor **out, int source)
{
    envelope e;
    tide_tensor *tensor;
    TIDE_TRY(pass_envelope(&e, source, false));
    TIDE_TRY(tide_tensor_empty(&tensor, &e.shape, e.dtype, TIDE_CPU));
    tide_status status = tide_swap(NULL, 0, tensor, source);
    if (status != TIDE_OK) {
        tide_tensor_release(tensor);
        return status;
    }
    *out = tensor;
    return TIDE_OK;
}
