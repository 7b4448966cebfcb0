#include "tide/world.h"

#include <limits.h>
#include <pthread.h>
#include <stdlib.h>

#include "core/base.h"

/* Open MPI's mpirun, and Slurm's srun --mpi=pmix. */
static const struct launcher {
    const char *rank, *size, *local_rank, *local_size;
} launchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMIX_RANK", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", NULL},
};

static tide_world world = {.size = 1, .local_size = 1};

static int read_variable(const char *name, int least)
{
    const char *text = name ? getenv(name) : NULL;
    return (int)tide_min(tide_max(text ? strtol(text, NULL, 10) : least, least), INT_MAX);
}

static void read_environment(void)
{
    for (size_t i = 0; i < TIDE_COUNT_OF(launchers) && world.size == 1; i++) {
        const struct launcher *names = &launchers[i];
        tide_world found = {read_variable(names->rank, -1), read_variable(names->size, 1),
                            read_variable(names->local_rank, 0), read_variable(names->local_size, 1)};
        if (found.rank >= 0 && found.rank < found.size)
            world = found;
    }
}

tide_world tide_get_world(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return world;
}
