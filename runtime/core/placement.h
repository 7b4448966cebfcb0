/* Meshes of ranks, and the piece of a shape that each position in one holds. */
#pragma once

#include "core/shape.h"
#include "tide/global.h"

typedef struct tide_placement {
    tide_device device;       /* that it is */
    tide_device local_device; /* where this rank keeps its pieces */
    tide_text name;
    tide_shape mesh;
    int count;
    int own;        /* this rank's position, or -1 */
    int *positions; /* by rank; -1 for those outside */
    int ranks[];    /* by position, which is row-major in the mesh */
} tide_placement;

static inline bool tide_is_global(tide_device device)
{
    return device.type == TIDE_DEVICE_GLOBAL;
}

/* NULL if there is none. */
const tide_placement *tide_placement_of(tide_device device);
const tide_placement *tide_placement_named(const char *name);

/* Every rank, in order. */
tide_status tide_placement_of_world(const tide_placement **out, tide_device_type type);
/* The same mesh of ranks, with this one's pieces on `device`. */
tide_status tide_placement_on(const tide_placement **out, const tide_placement *placement,
                              tide_device device);
/* Whether they differ at most in their type of device. */
bool tide_has_same_mesh(const tide_placement *a, const tide_placement *b);

int tide_coordinate(const tide_placement *placement, int position, int axis);

tide_sbp tide_sbp_broadcast(const tide_placement *placement);
bool tide_sbp_equal(const tide_sbp *a, const tide_sbp *b);
/* The axes with more than one rank along which `sbp` is `kind`, as bits. */
unsigned tide_axes_where(const tide_placement *placement, const tide_sbp *sbp, int64_t kind);
/* "split(1), broadcast" */
tide_text tide_sbp_describe(const tide_sbp *sbp);

/* Where part `index` of `length` starts. The first length % parts are one longer than the rest. */
static inline int64_t tide_part_start(int64_t length, int64_t parts, int64_t index)
{
    return index * (length / parts) + tide_min(index, length % parts);
}

typedef struct tide_box {
    int64_t first[TIDE_MAX_DIMS];
    tide_shape shape;
} tide_box;

tide_box tide_box_at(const tide_placement *placement, int position, const tide_sbp *sbp,
                     const tide_shape *shape);
