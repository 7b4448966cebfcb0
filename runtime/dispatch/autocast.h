/* What dispatch and composites see of tide/autocast.h. */
#pragma once

#include "dispatch/op.h"
#include "tide/autocast.h"

/* Whether this thread's calls on `device` are autocast. */
bool tide_is_autocast(tide_device device);

/* tide_dispatch, once the arguments have been converted. */
tide_status tide_dispatch_autocast(tide_results *out, const tide_op *op, const tide_value *args, int count);
