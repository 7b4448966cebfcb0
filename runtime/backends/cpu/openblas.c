#include "backends/cpu/openblas.h"

#include <omp.h>

#include "core/library.h"

struct tide_openblas tide_openblas;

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

static void open_without_threads(tide_library *library)
{
    int host_threads = tide_openblas_enter();
    if (tide_library_open(library))
        tide_openblas.openblas_set_num_threads(1);
    tide_openblas_leave(host_threads);
}

#define SYMBOL(type, name) {#name, &tide_openblas.name},

static const tide_symbol symbols[] = {TIDE_OPENBLAS_FUNCTIONS(SYMBOL){0}};
TIDE_LIBRARY(openblas, .name = "OpenBLAS", .file = TIDE_OPENBLAS, .symbols = symbols,
             .open = open_without_threads)

tide_status tide_openblas_load(void)
{
    return tide_library_require(&openblas);
}
