/* Tensors that show the very same elements. safetensors stores each in full, so that any reader finds
 * every name, and the metadata says which of them are to be one again. See docs/formats.md. */
#pragma once

#include "io/safetensors.h"

/* A JSON object from the name of each such tensor to that of the first like it; NULL if memory runs out. */
json_t *tide_ties_find(const tide_safetensors *content);

/* Makes each tensor that the JSON `text` names share the memory of the one that it is tied to. */
tide_status tide_ties_restore(tide_safetensors *content, const char *text);
