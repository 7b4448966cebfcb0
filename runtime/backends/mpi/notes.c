/* Deadlocks are found by chasing edges (Chandy, Misra and Haas, 1983). A rank that has waited a while sends a
 * probe to the one that it waits for. That passes it on only if it is waiting too, and has no note on the way
 * to the sender. So a probe that comes home proves a cycle, and one that meets a slow rank dies there. The
 * last rank to join a cycle finds all the others waiting, so one probe for each wait is enough. */
#include "backends/mpi/notes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tide/world.h"

/* In seconds. Neither bears on what is found, only on what a long wait costs. */
static const double spins_for = 0.01, probes_after = 0.25;

typedef struct tally {
    int64_t said, heard;
} tally;

static struct {
    MPI_Comm all;
    tally *with; /* by rank */
    int64_t waits;
} notes;

typedef struct probe {
    int origin, hops;
    int64_t wait;  /* which of the origin's it belongs to */
    int64_t heard; /* how many notes its sender has had from its receiver */
    char trail[900];
} probe;

tide_status tide_notes_open(MPI_Comm all)
{
    notes.all = all;
    notes.with = calloc((size_t)tide_get_world().size, sizeof *notes.with);
    return tide_mpi_check(notes.with ? MPI_SUCCESS : MPI_ERR_NO_MEM);
}

static tide_status pass_on(probe *p, int awaited, const tide_note *said)
{
    size_t used = strlen(p->trail);
    snprintf(p->trail + used, sizeof p->trail - used, "\n  rank %d waits for rank %d, and is %s",
             tide_get_world().rank, awaited, said->doing.text);
    p->hops++;
    p->heard = notes.with[awaited].heard;
    return tide_mpi_check(MPI_Send(p, sizeof *p, MPI_BYTE, awaited, PROBE_TAG, notes.all));
}

static tide_status answer_probe(int awaited, const tide_note *said)
{
    int found;
    MPI_Status envelope;
    TIDE_TRY(tide_mpi_check(MPI_Iprobe(MPI_ANY_SOURCE, PROBE_TAG, notes.all, &found, &envelope)));
    if (!found)
        return TIDE_OK;
    probe p;
    int sender = envelope.MPI_SOURCE;
    TIDE_TRY(tide_mpi_check(MPI_Recv(&p, sizeof p, MPI_BYTE, sender, PROBE_TAG, notes.all, &envelope)));
    tide_world world = tide_get_world();
    if (p.heard != notes.with[sender].said)
        return TIDE_OK;
    if (p.origin != world.rank) /* one from outside a cycle would go round it for ever */
        return p.hops < world.size ? pass_on(&p, awaited, said) : TIDE_OK;
    if (p.wait != notes.waits)
        return TIDE_OK;
    return TIDE_FAIL(TIDE_IO_ERROR, "%d ranks are deadlocked%s", p.hops, p.trail);
}

static tide_status await_note(tide_note *heard, int from, const tide_note *said)
{
    notes.waits++;
    bool has_probed = false;
    for (double start = MPI_Wtime(); true;) {
        int found;
        TIDE_TRY(tide_mpi_check(MPI_Iprobe(from, NOTE_TAG, notes.all, &found, MPI_STATUS_IGNORE)));
        if (found)
            break;
        TIDE_TRY(answer_probe(from, said));
        double waited = MPI_Wtime() - start;
        if (waited > probes_after && !has_probed) {
            has_probed = true;
            TIDE_TRY(pass_on(&(probe){.origin = tide_get_world().rank, .wait = notes.waits}, from, said));
        }
        if (waited > spins_for)
            nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
    }
    notes.with[from].heard++;
    return tide_mpi_check(
        MPI_Recv(heard, sizeof *heard, MPI_BYTE, from, NOTE_TAG, notes.all, MPI_STATUS_IGNORE));
}

/* It is short enough that MPI sends it without waiting for the receiver to ask. */
static tide_status say(const tide_note *note, int to)
{
    size_t bytes = offsetof(tide_note, doing) + strlen(note->doing.text) + 1;
    notes.with[to].said++;
    return tide_mpi_check(MPI_Send(note, (int)bytes, MPI_BYTE, to, NOTE_TAG, notes.all));
}

tide_status tide_notes_swap(tide_note *heard, int from, const tide_note *said, int to)
{
    TIDE_TRY(say(said, to));
    return await_note(heard, from, said);
}

/* Whether the next thing from a rank, a probe included, is not its last. */
static bool has_more_to_say(int rank)
{
    union {
        tide_note note;
        probe unanswered;
    } heard;
    MPI_Status envelope;
    return MPI_Recv(&heard, sizeof heard, MPI_BYTE, rank, MPI_ANY_TAG, notes.all, &envelope) == MPI_SUCCESS &&
           (envelope.MPI_TAG != NOTE_TAG || heard.note.doing.text[0]);
}

void tide_notes_close(void)
{
    tide_world world = tide_get_world();
    for (int rank = 0; rank < world.size; rank++)
        if (rank != world.rank)
            say(&(tide_note){0}, rank);
    for (int rank = 0; rank < world.size; rank++)
        while (rank != world.rank && has_more_to_say(rank))
            continue;
    free(notes.with);
}
