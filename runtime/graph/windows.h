/* A graph may write through one of its tensors and read through another, or view one in a way that only its
 * strides allow. So its text gives such tensors as windows on a block of elements, which keeps both. */
#pragma once

#include "graph/store.h"

/* One mention of a tensor in an attribute. */
typedef struct tide_ir_window {
    tide_tensor *tensor;
    tide_tensor *block; /* owned and row-major: the tensor's own elements, or a vector that spans them */
    bool is_whole;      /* the block stands for it as it is */
    bool is_shared;     /* another mention has the same block */
} tide_ir_window;

typedef struct tide_ir_windows {
    TIDE_IR_ARRAY(tide_ir_window) all;
} tide_ir_windows;

/* For all the graphs of a family. Start from all zeros, and release them whatever this returns. */
tide_status tide_ir_find_windows(tide_ir_windows *windows, const tide_ir_index *family);
void tide_ir_windows_release(tide_ir_windows *windows);

/* A tensor that is not among them is its own block. */
tide_ir_window tide_ir_window_of(const tide_ir_windows *windows, tide_tensor *tensor);

/* The reverse: a tensor of that detail, which starts `offset` elements into `block`. */
tide_status tide_ir_open_window(tide_tensor **out, const tide_tensor *block, int64_t offset,
                                const tide_ir_tensor_detail *detail);
