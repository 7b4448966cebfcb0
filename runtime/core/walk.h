/* Visiting the elements of several strided arrays together, a row at a time. */
#pragma once

#include "core/tensor.h"

TIDE_BEGIN_API

enum { TIDE_WALK_ARRAYS = 6 };

/* Dims are listed from the innermost, and steps are in bytes. Begin a walk, add its arrays, and then
 * merge or optimise it, which leaves it with at least one dim. */
typedef struct tide_walk {
    int rank, array_count;
    int64_t numel;
    char *data[TIDE_WALK_ARRAYS];
    int64_t sizes[TIDE_MAX_DIMS];
    int64_t steps[TIDE_MAX_DIMS][TIDE_WALK_ARRAYS];
} tide_walk;

void tide_walk_begin(tide_walk *walk, const tide_shape *shape);
/* `strides` are in items, for the dims of the walk's shape. */
void tide_walk_add(tide_walk *walk, const void *data, const int64_t *strides, size_t item_size);
/* Broadcasts the tensor to the walk's shape. */
void tide_walk_add_tensor(tide_walk *walk, const tide_tensor *tensor);

/* Makes rows as long as possible without changing the order of the elements. */
void tide_walk_merge(tide_walk *walk);
/* The same, after changing the order to that of the first array's memory. */
void tide_walk_optimise(tide_walk *walk);

/* Takes a dim out of the walk, which then visits only its first position. */
void tide_walk_remove(tide_walk *walk, int dim);

/* Where each array has element number `index`. */
void tide_walk_locate(char **data, const tide_walk *walk, int64_t index);

/* Array k has the row's elements at data[k], data[k] + steps[k], ... */
typedef void tide_row_task(void *context, char *const *data, const int64_t *steps, int64_t count);

/* Visits elements [begin, end) in order, on the calling thread. */
void tide_walk_range(const tide_walk *walk, int64_t begin, int64_t end, tide_row_task *task, void *context);
/* Visits all elements, on several threads if there are many. */
void tide_walk_parallel(const tide_walk *walk, tide_row_task *task, void *context);

TIDE_END_API
