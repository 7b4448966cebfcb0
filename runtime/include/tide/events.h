/* The records of TensorBoard's event files. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "tide/api.h"

TIDE_BEGIN_API

/* A point on the curve named `tag`, or with a NULL tag the event that must start a file. */
typedef struct tide_event {
    double wall_time; /* seconds since 1970 */
    int64_t step;
    const char *tag;
    float value;
} tide_event;

/* Gives the size of the event's record, and writes it unless `out` is NULL. */
size_t tide_event_pack(uint8_t *out, const tide_event *event);

TIDE_END_API
