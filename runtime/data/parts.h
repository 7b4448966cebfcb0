/* The names of a data set's files. */
#pragma once

#include <limits.h>

#include "tide/records.h"

/* A tide_parts that owns its texts. */
typedef struct tide_part_names {
    char folder[PATH_MAX - NAME_MAX - 1], prefix[NAME_MAX - 32];
    int64_t count, digits;
} tide_part_names;

typedef struct tide_part_path {
    char text[PATH_MAX];
} tide_part_path;

tide_status tide_part_names_from(tide_part_names *out, const tide_parts *parts);
tide_part_path tide_part_path_of(const tide_part_names *names, int64_t part);

/* Takes a count or digits of 0 from the folder's files, and fails unless every part is there. */
tide_status tide_find_parts(tide_part_names *names);
