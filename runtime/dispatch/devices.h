/* Calls whose tensors are not all on one device. */
#pragma once

#include "dispatch/op.h"

/* Fails, naming two of the devices, unless the op allows the mixture. Then sets the call's device. */
tide_status tide_choose_device(tide_call *call);

/* The call, or its in-place twin, with the other tensors brought to that device. */
tide_composite tide_apply_on_one_device;
tide_status tide_update_on_one_device(tide_builder *b, tide_call *call, bool recording);

/* tide_copy_elements between two local devices. Unless `is_blocking`, a pinned target may receive its
 * elements later. */
tide_status tide_transfer_elements(tide_tensor *target, tide_tensor *source, bool is_blocking);
