/* The small records that every op makes, tensors, storages and tape nodes, come from a per-thread list of
 * freed ones. A collector frees them in bursts of thousands, which overflow malloc's own quick lists. */
#pragma once

#include <stddef.h>

typedef enum tide_record_kind {
    TIDE_TENSOR_RECORD,
    TIDE_STORAGE_RECORD,
    TIDE_NODE_RECORD,
    TIDE_RECORD_KINDS
} tide_record_kind;

/* `size` is the same for every record of a kind. Fails as tide_malloc does. */
void *tide_record_new(tide_record_kind kind, size_t size);
void tide_record_free(tide_record_kind kind, void *record);
