/* The gradients of slices, which a recorded pass sets aside and joins all at once. It cannot add them in
 * place, so one at a time each would cost as much as the whole, and taking a tensor apart would be
 * quadratic. */
#pragma once

#include "autograd/schedule.h"
#include "dispatch/builder.h"

/* Links the step of a slice to that of its input, and leaves its gradient where it is. Returns false if it is
 * not cut from the same tensor, along the same dim, as those that are linked already. */
bool tide_pieces_set_aside(tide_schedule *schedule, tide_step *slice);

/* The gradient that the pieces linked to `whole` give to their input. Releases theirs. */
tide_tensor *tide_pieces_join(tide_builder *b, tide_schedule *schedule, const tide_step *whole);
