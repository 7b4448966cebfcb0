/* libtide-mpi.so: the network, over MPI. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/mpi/notes.h"
#include "tide/world.h"

/* MPI counts in int, so anything longer goes in several messages. */
static const size_t longest = 1 << 30;

typedef struct known_group {
    struct known_group *next;
    MPI_Comm communicator;
    int count;
    int ranks[];
} known_group;

struct tide_transfer {
    MPI_Request request;
};

static struct {
    MPI_Comm all;
    known_group *groups;
    int pending;
    pid_t opener; /* 0 once the network must not be closed */
} state;

tide_status tide_mpi_check(int code)
{
    if (code == MPI_SUCCESS)
        return TIDE_OK;
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(code, text, &length);
    state.opener = 0;
    return TIDE_FAIL(TIDE_IO_ERROR, "MPI failed: %.*s", length, text);
}

/* The length of the message that starts at `done`, which is 0 past the end. */
static int next_length(size_t total, size_t done)
{
    return (int)(done >= total ? 0 : total - done < longest ? total - done : longest);
}

/* Opening and closing ----------------------------------------------------------------------- */

/* MPI_Finalize waits for every rank. So first tell them all, and one that still expects this rank fails. */
static bool close_network(void)
{
    int is_closed = 0;
    MPI_Finalized(&is_closed);
    if (is_closed || state.opener != getpid())
        return false;
    tide_notes_close();
    MPI_Finalize();
    return true;
}

static void close_on_success(int exit_status, void *unused)
{
    (void)unused;
    if (exit_status == 0)
        close_network();
}

static tide_status open_network(void)
{
    int is_hosts, threading, rank, size;
    TIDE_TRY(tide_mpi_check(MPI_Initialized(&is_hosts)));
    if (!is_hosts) {
        TIDE_TRY(tide_mpi_check(MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &threading)));
        state.opener = getpid();
        on_exit(close_on_success, NULL);
    }
    TIDE_TRY(tide_mpi_check(MPI_Comm_dup(MPI_COMM_WORLD, &state.all)));
    TIDE_TRY(tide_mpi_check(MPI_Comm_set_errhandler(state.all, MPI_ERRORS_RETURN)));
    TIDE_TRY(tide_mpi_check(MPI_Comm_rank(state.all, &rank)));
    TIDE_TRY(tide_mpi_check(MPI_Comm_size(state.all, &size)));
    tide_world world = tide_get_world();
    if (rank == world.rank && size == world.size)
        return tide_notes_open(state.all);
    state.opener = 0;
    return TIDE_FAIL(TIDE_IO_ERROR, "the launcher's variables say rank %d of %d, but MPI says %d of %d",
                     world.rank, world.size, rank, size);
}

static void abandon(void)
{
    state.opener = 0;
}

/* Moving bytes ------------------------------------------------------------------------------ */

static tide_status new_communicator(MPI_Comm *out, const tide_group *group)
{
    MPI_Group all, members;
    TIDE_TRY(tide_mpi_check(MPI_Comm_group(state.all, &all)));
    int code = MPI_Group_incl(all, group->count, group->ranks, &members);
    MPI_Group_free(&all);
    TIDE_TRY(tide_mpi_check(code));
    code = MPI_Comm_create_group(state.all, members, GROUP_TAG, out);
    MPI_Group_free(&members);
    return tide_mpi_check(code);
}

static tide_status communicator_of(MPI_Comm *out, const tide_group *group)
{
    size_t bytes = (size_t)group->count * sizeof(int);
    known_group *known = state.groups;
    while (known && (known->count != group->count || memcmp(known->ranks, group->ranks, bytes) != 0))
        known = known->next;
    if (!known) {
        MPI_Comm communicator;
        TIDE_TRY(new_communicator(&communicator, group));
        known = malloc(sizeof *known + bytes);
        if (!known)
            return tide_mpi_check(MPI_ERR_NO_MEM);
        *known = (known_group){state.groups, communicator, group->count};
        memcpy(known->ranks, group->ranks, bytes);
        state.groups = known;
    }
    *out = known->communicator;
    return TIDE_OK;
}

static tide_status swap(tide_message sent, tide_message received)
{
    for (size_t done = 0; done < sent.bytes || done < received.bytes; done += longest) {
        int out = next_length(sent.bytes, done), in = next_length(received.bytes, done);
        TIDE_TRY(tide_mpi_check(MPI_Sendrecv(
            out ? (char *)sent.data + done : NULL, out, MPI_BYTE, out ? sent.peer : MPI_PROC_NULL, DATA_TAG,
            in ? (char *)received.data + done : NULL, in, MPI_BYTE, in ? received.peer : MPI_PROC_NULL,
            DATA_TAG, state.all, MPI_STATUS_IGNORE)));
    }
    return TIDE_OK;
}

static tide_status broadcast(const tide_group *group, tide_message message)
{
    MPI_Comm communicator;
    TIDE_TRY(communicator_of(&communicator, group));
    int root = 0;
    while (group->ranks[root] != message.peer)
        root++;
    for (size_t done = 0; done < message.bytes; done += longest)
        TIDE_TRY(tide_mpi_check(MPI_Bcast((char *)message.data + done, next_length(message.bytes, done),
                                          MPI_BYTE, root, communicator)));
    return TIDE_OK;
}

static MPI_Datatype type_for(tide_dtype dtype)
{
    MPI_Datatype types[TIDE_DTYPE_COUNT] = {
        [TIDE_UINT8] = MPI_UINT8_T,  [TIDE_INT8] = MPI_INT8_T,   [TIDE_INT16] = MPI_INT16_T,
        [TIDE_INT32] = MPI_INT32_T,  [TIDE_INT64] = MPI_INT64_T, [TIDE_FLOAT32] = MPI_FLOAT,
        [TIDE_FLOAT64] = MPI_DOUBLE,
    };
    return types[dtype];
}

static tide_status start_sum(tide_transfer **out, MPI_Comm communicator, void *data, int count,
                             MPI_Datatype type)
{
    tide_transfer *transfer = malloc(sizeof *transfer);
    int code =
        transfer ? MPI_Iallreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, communicator, &transfer->request)
                 : MPI_ERR_NO_MEM;
    if (code != MPI_SUCCESS) {
        free(transfer);
        return tide_mpi_check(code);
    }
    state.pending++;
    *out = transfer;
    return TIDE_OK;
}

static tide_status sum(tide_transfer **pending, const tide_group *group, void *data, int64_t count,
                       tide_dtype dtype)
{
    MPI_Comm communicator;
    TIDE_TRY(communicator_of(&communicator, group));
    if (pending && (size_t)count <= longest)
        return start_sum(pending, communicator, data, (int)count, type_for(dtype));
    for (size_t done = 0; done < (size_t)count; done += longest)
        TIDE_TRY(tide_mpi_check(MPI_Allreduce(MPI_IN_PLACE, (char *)data + done * tide_dtype_size(dtype),
                                              next_length((size_t)count, done), type_for(dtype), MPI_SUM,
                                              communicator)));
    return TIDE_OK;
}

static tide_status finish(tide_transfer *pending)
{
    int code = MPI_Wait(&pending->request, MPI_STATUS_IGNORE);
    free(pending);
    state.pending--;
    return tide_mpi_check(code);
}

/* MPI has no thread of its own, and works only inside its calls. */
static void advance(void)
{
    int found;
    if (state.pending > 0)
        MPI_Iprobe(MPI_ANY_SOURCE, GROUP_TAG, state.all, &found, MPI_STATUS_IGNORE);
}

const tide_network tide_mpi_network = {
    .open = open_network,
    .swap_notes = tide_notes_swap,
    .abandon = abandon,
    .close = close_network,
    .host = {.swap = swap, .broadcast = broadcast, .sum = sum, .finish = finish, .advance = advance},
};
