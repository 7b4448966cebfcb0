/* How a tide_datum lies in a safetensors file. A flat table of tensors is stored as it is; anything
 * else, and any tie between tensors, adds a versioned description to the metadata. See docs/formats.md. */
#pragma once

#include "io/safetensors.h"

/* Adds to the empty `content`, which is to be released whatever this returns. */
tide_status tide_structure_encode(tide_safetensors *content, const tide_datum *datum);

/* Moves the tensors out of `content` into the NONE at `datum`. Release both whatever this returns. */
tide_status tide_structure_decode(tide_datum *datum, tide_safetensors *content);
