/* Sharing tensors with other frameworks through DLPack. Nothing is copied, and no gradient crosses. */
#pragma once

#include "tide/tensor.h"

TIDE_BEGIN_API

struct DLManagedTensor; /* of <dlpack/dlpack.h> */

/* The result keeps the elements alive until its deleter is called, which any thread may do, once. */
tide_status tide_tensor_to_dlpack(struct DLManagedTensor **out, tide_tensor *tensor);

/* Takes `managed` over whatever it returns: its deleter runs exactly once, as a tide_deleter does. */
tide_status tide_tensor_from_dlpack(tide_tensor **out, struct DLManagedTensor *managed);

TIDE_END_API
