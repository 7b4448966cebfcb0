#include "core/philox.h"

#include <pthread.h>
#include <sys/random.h>
#include <time.h>

static tide_generator process_generator;

tide_generator tide_generator_from_entropy(void)
{
    /* The clock stands in if a sandbox denies the system call. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t seed = (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
    (void)!getrandom(&seed, sizeof seed, GRND_NONBLOCK);
    return (tide_generator){.seed = seed};
}

static void seed_process_generator(void)
{
    process_generator = tide_generator_from_entropy();
}

tide_generator tide_generator_take_stream(tide_generator *generator)
{
    static pthread_once_t seeded = PTHREAD_ONCE_INIT;
    if (!generator) {
        pthread_once(&seeded, seed_process_generator);
        generator = &process_generator;
    }
    return (tide_generator){generator->seed, __atomic_fetch_add(&generator->stream, 1, __ATOMIC_RELAXED)};
}
