#include "global/peers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "core/library.h"
#include "global/lockstep.h"

static const tide_network *network;
static bool is_open, is_out_of_step;
_Thread_local unsigned tide_agreements;

static const tide_symbol symbols[] = {{"tide_mpi_network", &network}, {0}};
TIDE_LIBRARY(mpi, .name = "MPI", .file = "libtide-mpi.so", .is_ours = true, .symbols = symbols)

static tide_status open_network(void)
{
    if (is_out_of_step)
        return TIDE_FAIL(TIDE_IO_ERROR, "the ranks cannot communicate any more, after an earlier failure");
    if (is_open)
        return TIDE_OK;
    if (tide_library_require(&mpi) != TIDE_OK)
        return TIDE_FAIL(TIDE_UNSUPPORTED,
                         "%s\n  hint: install Open MPI with its headers, and build tide again",
                         tide_error_message());
    tide_status status = network->open();
    is_open = status == TIDE_OK;
    is_out_of_step = !is_open;
    return status;
}

tide_status tide_connect(void)
{
    return is_open || tide_get_world().size == 1 ? TIDE_OK : open_network();
}

const tide_network *tide_get_network(void)
{
    return network;
}

tide_status tide_must_succeed(tide_status status)
{
    if (status != TIDE_OK) {
        is_out_of_step = true;
        network->abandon();
    }
    return status;
}

tide_status tide_forbid_retry(void)
{
    return tide_must_succeed(
        TIDE_FAIL(TIDE_IO_ERROR, "%s\n  other ranks have gone on with this call, so it cannot be tried again",
                  tide_error_message()));
}

void tide_advance_sums(void)
{
    if (is_open && !is_out_of_step)
        network->host.advance();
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

tide_status tide_group_of_world(tide_group *out, tide_pool *pool)
{
    TIDE_TRY(start_group(out, pool));
    for (int rank = 0, size = tide_get_world().size; rank < size; rank++)
        enrol(out, rank);
    return TIDE_OK;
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
    tide_agreements++;
    tide_status status = TIDE_OK;
    for (int distance = 1; status == TIDE_OK && distance < group->count; distance *= 2)
        status = compare_notes(group, &said, distance);
    return tide_must_succeed(status);
}

/* Records ----------------------------------------------------------------------------------- */

/* As a sum, in which each rank has zeros for the others. */
tide_status tide_gather_within(const void **out, tide_pool *pool, const tide_group *group, const void *own,
                               size_t size)
{
    char *records = tide_pool_scratch(pool, group->count, size);
    if (!records)
        return TIDE_OUT_OF_MEMORY;
    memset(records, 0, (size_t)group->count * size);
    memcpy(records + (size_t)group->own * size, own, size);
    if (group->count > 1)
        TIDE_TRY(network->host.sum(NULL, group, records, group->count * (int64_t)size, TIDE_UINT8));
    *out = records;
    return TIDE_OK;
}

tide_status tide_gather_records(const void **out, tide_pool *pool, const void *own, size_t size,
                                const char *doing)
{
    tide_group group;
    TIDE_TRY(tide_group_of_world(&group, pool));
    TIDE_TRY(tide_agree(&group, "%s", doing));
    return tide_gather_within(out, pool, &group, own, size);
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
    TIDE_TRY(tide_placement_of_world(&world, TIDE_DEVICE_CPU));
    TIDE_TRY(tide_share_record(&outcome, sizeof outcome, world, doing));
    return outcome.status == TIDE_OK ? TIDE_OK : TIDE_FAIL(outcome.status, "%s", outcome.message);
}
