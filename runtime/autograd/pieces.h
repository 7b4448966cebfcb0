/* The gradients of slices, which a pass sets aside and joins all at once. Those of a split then need no zeros
 * and no sums. A recorded pass cannot add any in place, so one at a time each would cost as much as the
 * whole, and taking a tensor apart would be quadratic. */
#pragma once

#include "autograd/schedule.h"
#include "dispatch/builder.h"

/* Links the step of a slice to that of its input, and leaves its gradient where it is. Returns false if it is
 * not cut from the same tensor, along the same dim, as those that are linked already, or if the pass is not
 * recorded and together they would take more memory than the whole. */
bool tide_pieces_set_aside(tide_schedule *schedule, tide_step *slice, bool is_recorded);

/* Whether the pieces linked to `whole` hold each of its elements once. Puts them in order if they do. */
bool tide_pieces_tile(tide_step *whole);

/* The gradient that those pieces give to their input. Releases theirs. */
tide_tensor *tide_pieces_join(tide_builder *b, tide_schedule *schedule, const tide_step *whole, bool tiles);
