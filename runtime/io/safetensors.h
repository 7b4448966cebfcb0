/* The safetensors container: named tensors, and metadata whose values are strings. */
#pragma once

#include <jansson.h>

#include "io/file.h"
#include "tide/files.h"

#define TIDE_METADATA_KEY "__metadata__"

/* All zeros is empty. */
typedef struct tide_safetensors {
    json_t *places; /* each tensor's name, in order, and its index in `tensors` */
    tide_tensor **tensors;
    size_t count;
    json_t *metadata; /* an object, or NULL */
} tide_safetensors;

/* Whether the name is taken, by a tensor or by the format. */
bool tide_safetensors_has(const tide_safetensors *content, const char *name);
/* Retains the tensor. The name is UTF-8 and not taken. */
tide_status tide_safetensors_add(tide_safetensors *content, const char *name, tide_tensor *tensor);
void tide_safetensors_release(tide_safetensors *content);

/* Adds to the empty `content`, which is to be released whatever this returns. */
tide_status tide_safetensors_read(tide_safetensors *content, const tide_input *input, tide_device device);
/* With no `output`, it only reads the tensors, for a rank that helps another to write them. */
tide_status tide_safetensors_write(tide_output *output, const tide_safetensors *content);

/* For jansson's calls that fail only for lack of memory. */
static inline tide_status tide_json_check(bool succeeded)
{
    return succeeded ? TIDE_OK
                     : TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory: cannot hold the file's header");
}

/* Compact text, to free(). NULL if memory runs out, or if `json` is NULL. */
char *tide_json_text(const json_t *json);
