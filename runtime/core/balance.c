#include "core/balance.h"

#include <stdatomic.h>

#include "core/base.h"

enum { MOST_PIECES = 32, MOST_NEIGHBOURS = 4 };

/* One worker's pieces. Whoever lowers `unclaimed` from above 0 may take one: the owner from the front, and
 * others from the back. */
typedef struct backlog {
    _Alignas(64) atomic_int unclaimed;
    atomic_int back;
} backlog;

typedef struct balance {
    tide_task *task;
    void *context;
    int64_t count;
    int workers, pieces; /* for each worker */
    backlog backlogs[TIDE_MAX_THREADS];
} balance;

/* Where part `index` of `parts` nearly equal ones starts. */
static int64_t start_of(int64_t index, int64_t parts, int64_t count)
{
    return index * (count / parts) + tide_min(index, count % parts);
}

static void run_piece(const balance *b, int owner, int piece, int worker)
{
    const int64_t first = start_of(owner, b->workers, b->count);
    const int64_t count = start_of(owner + 1, b->workers, b->count) - first;
    b->task(b->context, first + start_of(piece, b->pieces, count),
            first + start_of(piece + 1, b->pieces, count), worker);
}

static void run_pieces(void *context, int64_t begin, int64_t end, int worker)
{
    (void)begin, (void)end;
    balance *b = context;
    for (int piece = 0; b->backlogs[worker].unclaimed-- > 0; piece++)
        run_piece(b, worker, piece, worker);
    for (int distance = 1; distance < b->workers && distance <= MOST_NEIGHBOURS; distance++) {
        const int owner = (worker + distance) % b->workers;
        while (b->backlogs[owner].unclaimed-- > 0)
            run_piece(b, owner, --b->backlogs[owner].back, worker);
    }
}

void tide_balance_workers(int workers, int64_t count, int64_t grain, tide_task *task, void *context)
{
    const int pieces = (int)tide_min(count / workers / tide_max(grain, 1), MOST_PIECES);
    if (workers == 1 || pieces <= 1) {
        tide_run_workers(workers, count, task, context);
        return;
    }
    balance b; /* most of the backlogs are not used, so it is not cleared */
    b.task = task;
    b.context = context;
    b.count = count;
    b.workers = workers;
    b.pieces = pieces;
    for (int worker = 0; worker < workers; worker++) {
        atomic_init(&b.backlogs[worker].unclaimed, pieces);
        atomic_init(&b.backlogs[worker].back, pieces);
    }
    tide_run_workers(workers, workers, run_pieces, &b);
}
