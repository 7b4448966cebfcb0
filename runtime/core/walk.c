#include "core/walk.h"

#include <string.h>

#include "core/parallel.h"

void tide_walk_begin(tide_walk *walk, const tide_shape *shape)
{
    walk->rank = shape->rank;
    walk->array_count = 0;
    walk->numel = 1;
    for (int dim = 0; dim < shape->rank; dim++) {
        walk->sizes[dim] = shape->dims[shape->rank - 1 - dim];
        walk->numel *= walk->sizes[dim];
    }
}

void tide_walk_add(tide_walk *walk, const void *data, const int64_t *strides, size_t item_size)
{
    int array = walk->array_count++;
    walk->data[array] = (char *)data;
    for (int dim = 0; dim < walk->rank; dim++)
        walk->steps[dim][array] = strides[walk->rank - 1 - dim] * (int64_t)item_size;
}

void tide_walk_add_tensor(tide_walk *walk, const tide_tensor *tensor)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(strides, tensor, walk->rank);
    tide_walk_add(walk, tide_tensor_data(tensor), strides, tide_dtype_size(tensor->dtype));
}

static void move_dim(tide_walk *walk, int to, int from)
{
    walk->sizes[to] = walk->sizes[from];
    memmove(walk->steps[to], walk->steps[from], sizeof walk->steps[to]);
}

static void keep_a_dim(tide_walk *walk)
{
    if (walk->rank == 0) {
        walk->rank = 1;
        walk->sizes[0] = 1;
        memset(walk->steps[0], 0, sizeof walk->steps[0]);
    }
}

static bool continues(const tide_walk *walk, int inner, int outer)
{
    for (int array = 0; array < walk->array_count; array++)
        if (walk->steps[outer][array] != walk->steps[inner][array] * walk->sizes[inner])
            return false;
    return true;
}

void tide_walk_merge(tide_walk *walk)
{
    int rank = 0;
    for (int dim = 0; dim < walk->rank; dim++) {
        if (walk->sizes[dim] == 1)
            continue;
        if (rank > 0 && continues(walk, rank - 1, dim))
            walk->sizes[rank - 1] *= walk->sizes[dim];
        else
            move_dim(walk, rank++, dim);
    }
    walk->rank = rank;
    keep_a_dim(walk);
}

/* A step of 0 goes outermost, where repeating an element costs least. */
static uint64_t sort_key(const tide_walk *walk, int dim)
{
    return (uint64_t)walk->steps[dim][0] - 1;
}

void tide_walk_optimise(tide_walk *walk)
{
    for (int dim = 1; dim < walk->rank; dim++) {
        for (int at = dim; at > 0 && sort_key(walk, at - 1) > sort_key(walk, at); at--) {
            int64_t size = walk->sizes[at], steps[TIDE_WALK_ARRAYS];
            memcpy(steps, walk->steps[at], sizeof steps);
            move_dim(walk, at, at - 1);
            walk->sizes[at - 1] = size;
            memcpy(walk->steps[at - 1], steps, sizeof steps);
        }
    }
    tide_walk_merge(walk);
}

void tide_walk_remove(tide_walk *walk, int dim)
{
    walk->rank--;
    for (; dim < walk->rank; dim++)
        move_dim(walk, dim, dim + 1);
    keep_a_dim(walk);
    walk->numel = 1;
    for (dim = 0; dim < walk->rank; dim++)
        walk->numel *= walk->sizes[dim];
}

static void advance(char **data, const tide_walk *walk, int dim, int64_t distance)
{
    for (int array = 0; array < walk->array_count; array++)
        data[array] += walk->steps[dim][array] * distance;
}

static void seek(char **data, int64_t *position, const tide_walk *walk, int64_t index)
{
    memcpy(data, walk->data, (size_t)walk->array_count * sizeof *data);
    for (int dim = 0; dim < walk->rank; dim++) {
        position[dim] = index ? index % walk->sizes[dim] : 0;
        index = index ? index / walk->sizes[dim] : 0;
        advance(data, walk, dim, position[dim]);
    }
}

void tide_walk_locate(char **data, const tide_walk *walk, int64_t index)
{
    int64_t position[TIDE_MAX_DIMS];
    seek(data, position, walk, index);
}

void tide_walk_range(const tide_walk *walk, int64_t begin, int64_t end, tide_row_task *task, void *context)
{
    if (begin >= end)
        return;
    char *data[TIDE_WALK_ARRAYS];
    int64_t position[TIDE_MAX_DIMS] = {0};
    seek(data, position, walk, begin);
    for (;;) {
        int64_t count = tide_min(walk->sizes[0] - position[0], end - begin);
        task(context, data, walk->steps[0], count);
        begin += count;
        if (begin == end)
            return;

        if (position[0] == 0 && position[1] + 1 < walk->sizes[1]) {
            advance(data, walk, 1, 1);
            position[1]++;
            continue;
        }
        int dim = 0;
        do {
            advance(data, walk, dim, -position[dim]);
            position[dim++] = 0;
        } while (position[dim] + 1 == walk->sizes[dim]);
        advance(data, walk, dim, 1);
        position[dim]++;
    }
}

typedef struct shared_walk {
    const tide_walk *walk;
    tide_row_task *task;
    void *context;
} shared_walk;

static void walk_share(void *context, int64_t begin, int64_t end, int worker)
{
    (void)worker;
    const shared_walk *shared = context;
    tide_walk_range(shared->walk, begin, end, shared->task, shared->context);
}

void tide_walk_parallel(const tide_walk *walk, tide_row_task *task, void *context)
{
    tide_parallel_for(walk->numel, TIDE_GRAIN, walk_share, &(shared_walk){walk, task, context});
}
