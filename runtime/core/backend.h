/* What a kind of device gives the runtime: memory, and a way to run calls. */
#pragma once

#include "tide/device.h"

TIDE_BEGIN_API

typedef struct tide_call tide_call;

enum { TIDE_MAX_CHAIN = 8 };

/* Calls that may run as one: a `head` of any kind, then a chain of pointwise calls, then a reduction of the
 * chain's last result. There is never both a head and a tail. The chain's results are gapless and equally
 * long, and every call reads them, and the head's first result, in the layout of its own. */
typedef struct tide_fusion {
    tide_call *head, *chain[TIDE_MAX_CHAIN], *tail;
    int chain_length;
    const bool *stores; /* for each call of the chain; if not, its result may have no memory */
} tide_fusion;

/* `index` is the device's number among those of its type. */
typedef struct tide_backend {
    /* Blocks are aligned to 64 bytes, and are released with the size that was asked for. */
    tide_status (*allocate)(void **out, size_t bytes, int index);
    void (*release)(void *block, size_t bytes, int index);
    tide_memory_stats (*memory_stats)(int index);
    void (*reset_peak)(int index);
    void (*empty_cache)(int index);
    void (*set_limit)(size_t bytes, int index);

    /* A call that it cannot run becomes its op's composite, or an error. */
    bool (*can_run)(const tide_call *call);
    /* Fills the call's results, which are allocated already if the op has a shape rule. */
    tide_status (*run)(tide_call *call);
    tide_status (*run_fused)(const tide_fusion *fusion);
} tide_backend;

void tide_backend_register(tide_device_type type, const tide_backend *backend);
tide_status tide_backend_of(const tide_backend **out, tide_device device);

static inline bool tide_device_equal(tide_device a, tide_device b)
{
    return a.type == b.type && a.index == b.index;
}

TIDE_END_API
