#include "core/placement.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/cuda.h"

enum { MAX_PLACEMENTS = 4096 };

/* It only grows, so reading needs no lock. */
static tide_placement *known[MAX_PLACEMENTS];
static atomic_int known_count;

const tide_placement *tide_placement_of(tide_device device)
{
    return tide_is_global(device) && device.index >= 0 && device.index < known_count ? known[device.index]
                                                                                     : NULL;
}

const tide_placement *tide_placement_named(const char *name)
{
    for (int i = 0; i < known_count; i++)
        if (strcmp(known[i]->name.text, name) == 0)
            return known[i];
    return NULL;
}

const tide_shape *tide_placement_mesh(tide_device placement)
{
    return &tide_placement_of(placement)->mesh;
}

const int *tide_placement_ranks(tide_device placement)
{
    return tide_placement_of(placement)->ranks;
}

bool tide_has_same_mesh(const tide_placement *a, const tide_placement *b)
{
    return a == b || (tide_shape_equal(&a->mesh, &b->mesh) &&
                      memcmp(a->ranks, b->ranks, (size_t)a->count * sizeof(int)) == 0);
}

/* Making one -------------------------------------------------------------------------------- */

__attribute__((format(printf, 2, 3))) static void append(tide_text *text, const char *format, ...)
{
    size_t length = strlen(text->text);
    va_list values;
    va_start(values, format);
    vsnprintf(text->text + length, sizeof text->text - length, format, values);
    va_end(values);
}

/* "cpu[[0, 1], [2, 3]]". A long name is cut short, and its number keeps it apart from the others. */
static tide_text name_of(const tide_placement *p)
{
    enum { LONGEST = 80 };
    tide_text name = {""};
    append(&name, "%s", p->local_device.type == TIDE_DEVICE_CUDA ? "cuda" : "cpu");
    for (int position = 0; position < p->count; position++) {
        if (strlen(name.text) > LONGEST) {
            append(&name, ", ... #%d]", p->device.index);
            return name;
        }
        int opened = 0;
        while (opened < p->mesh.rank && tide_coordinate(p, position, p->mesh.rank - 1 - opened) == 0)
            opened++;
        if (position > 0)
            append(&name, "%.*s, ", opened, "]]]]");
        append(&name, "%.*s%d", opened, "[[[[", p->ranks[position]);
    }
    append(&name, "%.*s", p->mesh.rank, "]]]]");
    return name;
}

static tide_status fill_ranks(tide_placement *p, const int64_t *ranks)
{
    tide_world world = tide_get_world();
    p->positions = &p->ranks[p->count];
    for (int rank = 0; rank < world.size; rank++)
        p->positions[rank] = -1;
    for (int position = 0; position < p->count; position++) {
        int64_t rank = ranks[position];
        TIDE_REQUIRE(rank >= 0 && rank < world.size,
                     "there is no rank " TIDE_I64 " in a world of %d\n  ranks count from 0, as MPI's do%s",
                     rank, world.size, world.size == 1 ? "\n  hint: mpirun -n N starts N of them" : "");
        TIDE_REQUIRE(p->positions[rank] < 0, "rank " TIDE_I64 " appears twice", rank);
        p->positions[rank] = position;
        p->ranks[position] = (int)rank;
    }
    p->own = p->positions[world.rank];
    return TIDE_OK;
}

/* The known placement that equals `fresh`, which may be `fresh` itself now; NULL if there is no room. */
static const tide_placement *intern(tide_placement *fresh)
{
    for (int i = 0; i < known_count; i++)
        if (known[i]->local_device.type == fresh->local_device.type && tide_has_same_mesh(known[i], fresh))
            return known[i];
    if (known_count == MAX_PLACEMENTS)
        return NULL;
    fresh->device = (tide_device){TIDE_DEVICE_GLOBAL, known_count};
    fresh->name = name_of(fresh);
    known[known_count] = fresh;
    known_count++;
    return fresh;
}

tide_status tide_placement_new(tide_device *out, tide_device_type type, const tide_shape *mesh,
                               const int64_t *ranks)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    TIDE_REQUIRE(type == TIDE_DEVICE_CPU || type == TIDE_DEVICE_CUDA, "the type must be \"cpu\" or \"cuda\"");
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, tide_own_device(type)));
    TIDE_REQUIRE(mesh->rank >= 1 && mesh->rank <= TIDE_MAX_AXES, "a mesh has 1 to %d axes, not %d",
                 TIDE_MAX_AXES, mesh->rank);
    int64_t count;
    TIDE_TRY(tide_shape_count(&count, mesh));
    TIDE_REQUIRE(count >= 1 && count <= INT32_MAX, "a mesh cannot have " TIDE_I64 " ranks", count);
    tide_placement *fresh =
        tide_malloc(1, sizeof *fresh + (size_t)(count + tide_get_world().size) * sizeof(int));
    if (!fresh)
        return TIDE_OUT_OF_MEMORY;

    *fresh = (tide_placement){.local_device = tide_own_device(type), .mesh = *mesh, .count = (int)count};
    tide_status status = fill_ranks(fresh, ranks);
    pthread_mutex_lock(&lock);
    const tide_placement *placement = status == TIDE_OK ? intern(fresh) : NULL;
    pthread_mutex_unlock(&lock);
    if (placement)
        *out = placement->device;
    if (placement != fresh)
        free(fresh);
    TIDE_TRY(status);
    TIDE_REQUIRE(placement, "a process can have at most %d different placements", MAX_PLACEMENTS);
    return TIDE_OK;
}

/* Without a `model`, every rank in order. */
static tide_status place_like(const tide_placement **out, const tide_placement *model, tide_device_type type)
{
    int count = model ? model->count : tide_get_world().size;
    int64_t *ranks = tide_malloc((size_t)count, sizeof *ranks);
    if (!ranks)
        return TIDE_OUT_OF_MEMORY;
    for (int position = 0; position < count; position++)
        ranks[position] = model ? model->ranks[position] : position;
    tide_device device;
    tide_status status = tide_placement_new(&device, type, model ? &model->mesh : TIDE_SHAPE(count), ranks);
    free(ranks);
    TIDE_TRY(status);
    *out = tide_placement_of(device);
    return TIDE_OK;
}

tide_status tide_placement_of_world(const tide_placement **out, tide_device_type type)
{
    return place_like(out, NULL, type);
}

tide_status tide_placement_on(const tide_placement **out, const tide_placement *placement, tide_device device)
{
    TIDE_REQUIRE(tide_device_equal(device, tide_own_device(device.type)),
                 "cannot move a global tensor to %s, since this rank keeps its pieces on %s\n"
                 "  hint: \"cuda\" without a number is each rank's own GPU",
                 tide_device_name(device).text, tide_device_name(tide_own_device(device.type)).text);
    return place_like(out, placement, device.type);
}

/* Layouts ----------------------------------------------------------------------------------- */

int tide_coordinate(const tide_placement *placement, int position, int axis)
{
    const tide_shape *mesh = &placement->mesh;
    return (int)(position / tide_shape_product(mesh, axis + 1, mesh->rank) % mesh->dims[axis]);
}

tide_sbp tide_sbp_broadcast(const tide_placement *placement)
{
    tide_sbp sbp = {.count = placement->mesh.rank};
    for (int axis = 0; axis < sbp.count; axis++)
        sbp.axes[axis] = TIDE_BROADCAST;
    return sbp;
}

bool tide_sbp_equal(const tide_sbp *a, const tide_sbp *b)
{
    return a->count == b->count && memcmp(a->axes, b->axes, (size_t)a->count * sizeof *a->axes) == 0;
}

unsigned tide_axes_where(const tide_placement *placement, const tide_sbp *sbp, int64_t kind)
{
    unsigned axes = 0;
    for (int axis = 0; axis < sbp->count; axis++)
        axes |= (unsigned)(sbp->axes[axis] == kind && placement->mesh.dims[axis] > 1) << axis;
    return axes;
}

tide_text tide_sbp_describe(const tide_sbp *sbp)
{
    tide_text text = {""};
    for (int axis = 0; axis < sbp->count; axis++) {
        int64_t kind = sbp->axes[axis];
        append(&text, "%s", axis > 0 ? ", " : "");
        if (kind >= 0)
            append(&text, "split(" TIDE_I64 ")", kind + 1);
        else
            append(&text, "%s", kind == TIDE_BROADCAST ? "broadcast" : "partial_sum");
    }
    return text;
}

tide_box tide_box_at(const tide_placement *placement, int position, const tide_sbp *sbp,
                     const tide_shape *shape)
{
    tide_box box = {.shape = *shape};
    for (int axis = 0; axis < sbp->count; axis++) {
        int64_t dim = sbp->axes[axis], parts = placement->mesh.dims[axis];
        if (dim < 0)
            continue;
        int64_t length = box.shape.dims[dim], index = tide_coordinate(placement, position, axis);
        int64_t start = tide_part_start(length, parts, index);
        box.first[dim] += start;
        box.shape.dims[dim] = tide_part_start(length, parts, index + 1) - start;
    }
    return box;
}
