#include "backends/cpu/openblas.h"

#include <dlfcn.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>

#include "core/tensor.h"

struct tide_openblas tide_openblas;
static tide_text failure;

int tide_openblas_enter(void)
{
    int host_threads = omp_get_max_threads();
    omp_set_num_threads(1);
    return host_threads;
}

void tide_openblas_leave(int host_threads)
{
    omp_set_num_threads(host_threads);
}

#define FIND(type, name) \
    is_whole = is_whole && (tide_openblas.name = (__typeof__(type) *)dlsym(library, #name));

static void load_once(void)
{
    int host_threads = tide_openblas_enter();
    void *library = dlopen(TIDE_OPENBLAS, RTLD_LAZY | RTLD_LOCAL);
    bool is_whole = library;
    TIDE_OPENBLAS_FUNCTIONS(FIND)
    if (is_whole)
        tide_openblas.openblas_set_num_threads(1);
    else
        snprintf(failure.text, sizeof failure.text, "%s", dlerror());
    tide_openblas_leave(host_threads);
}

tide_status tide_openblas_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    return failure.text[0] ? TIDE_FAIL(TIDE_UNSUPPORTED, "cannot load OpenBLAS\n  %s", failure.text)
                           : TIDE_OK;
}
