/* Writing a CUDA kernel.
 *
 * Its host side is a C function, which fills the results that the op's `infer` described by queueing work,
 * and never waits for it. It is not run if they are all empty, but its arguments may be empty, and have any
 * strides and any dtypes that the op allows. Its device side is a template in kernels/NAME.cuh, which NVRTC
 * compiles for each set of template arguments that is used. That file starts with the struct that the
 * template takes, which is all that C sees of it. A kernel that is no template is compiled along with every
 * other in its file, which `template <int = 0>` prevents. */
#pragma once

#include "backends/cuda/device.h"
#include "backends/cuda/kernels/walk.cuh"
#include "core/macros.h"
#include "core/pool.h"
#include "core/walk.h"
#include "dispatch/op.h"

/* Registering --------------------------------------------------------------------------------- */

/* It runs on a visit to the call's device. What is added to `pool` is released when it returns, and reused
 * only by work that is queued later. */
typedef tide_status tide_cuda_kernel(tide_call *call, tide_pool *pool);

typedef struct tide_cuda_entry {
    const char *id;
    tide_cuda_kernel *kernel;
    bool (*accepts)(const tide_call *call);
} tide_cuda_entry;

#define TIDE_CUDA_KERNEL(id, function) TIDE_CUDA_KERNEL_IF(id, function, NULL)

/* For an op with a composite, which runs the calls that the kernel does not accept. */
#define TIDE_CUDA_KERNEL_IF(id, function, accepts) \
    static const tide_cuda_entry cuda_entry_##id = {#id, function, accepts}; \
    static const tide_cuda_entry *const cuda_entry_address_##id \
        __attribute__((used, section("tide_cuda_kernels"))) = &cuda_entry_##id

/* Launching ----------------------------------------------------------------------------------- */

/* A size that is left out is 1, except `blocks`: with none, nothing is launched. */
typedef struct tide_cuda_grid {
    int64_t blocks, blocks_y, blocks_z; /* the last two at most 65535 */
    int threads, threads_y;
    int shared_bytes; /* for `extern __shared__`, up to the device's `most_shared_bytes` */
} tide_cuda_grid;

enum { WARP = 32 };

/* The least power of two that covers `count`, up to `most`, which is one too. */
static inline int tide_cuda_power_covering(int64_t count, int most)
{
    return count >= most ? most : count <= 1 ? 1 : 2 << (31 - __builtin_clz((unsigned)count - 1));
}

/* For a kernel that loops over `count` items with EACH_INDEX. */
tide_cuda_grid tide_cuda_spread(int64_t count);

/* For a kernel whose blocks loop over `count` items: enough of them to keep the device busy. */
int64_t tide_cuda_blocks(int64_t count);

/* Queues an instance of a template in kernels/FILE.cuh, passing it `*arguments`:
 *
 *     TIDE_CUDA_LAUNCH(grid, &arguments, "softmax", "softmax_rows<%t, %d>", x->dtype, width)
 *
 * %t is a dtype's C++ type, %d an integer and %s a string that is never freed. */
#define TIDE_CUDA_LAUNCH(grid, arguments, ...) \
    tide_cuda_launch(grid, arguments, (const intptr_t[]){TIDE_MAP(TIDE_CUDA_AS_WORD, __VA_ARGS__)}, \
                     TIDE_ARITY(__VA_ARGS__))
#define TIDE_CUDA_AS_WORD(x) (intptr_t)(x)

tide_status tide_cuda_launch(tide_cuda_grid grid, const void *arguments, const intptr_t *instance, int count);

/* Arguments ----------------------------------------------------------------------------------- */

tide_cuda_divisor tide_cuda_divisor_of(int64_t value);

/* A kernel's walks count in elements: this adds a tensor to one, broadcast to its shape. */
void tide_cuda_walk_add(tide_walk *walk, const tide_tensor *tensor);

/* `walk` must have been merged or optimised. */
void tide_cuda_walk_from(tide_cuda_walk *out, const tide_walk *walk);

/* Over one tensor, in row-major order. */
void tide_cuda_walk_over(tide_cuda_walk *out, const tide_tensor *x);

/* Passes NULL on. */
static inline void *tide_cuda_data(const tide_tensor *tensor)
{
    return tensor ? tide_tensor_data(tensor) : NULL;
}

/* Temporaries --------------------------------------------------------------------------------- */

/* An uninitialised tensor in `pool`. `strides` are gapless, or NULL for row-major. */
tide_status tide_cuda_temporary(tide_tensor **out, tide_pool *pool, const tide_shape *shape,
                                const int64_t *strides, tide_dtype dtype);

/* `count` items of uninitialised device memory, aligned to 256 bytes. NULL means TIDE_OUT_OF_MEMORY. */
void *tide_cuda_scratch(tide_pool *pool, int64_t count, size_t size);

/* Replaces `*tensor`, unless it is NULL or fits already, by a copy in `pool` that is gapless in `format` and
 * has `dtype`. Only its elements need be aligned: a view may start anywhere. */
tide_status tide_cuda_require(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype,
                              tide_memory_format format);

/* The same for a tensor to be written: nothing is copied in. Afterwards, call
 * tide_cuda_copy(original, *tensor), which costs nothing if there was no replacement. */
tide_status tide_cuda_stage(tide_tensor **tensor, tide_pool *pool, tide_dtype dtype,
                            tide_memory_format format);

/* Work that other kernels build on. program.h has arithmetic and reductions. ------------------- */

/* Broadcasts and converts. The two must not overlap, unless they are the same elements. */
tide_status tide_cuda_copy(tide_tensor *target, const tide_tensor *source);
tide_status tide_cuda_fill(tide_tensor *target, tide_value scalar);

/* Waits for the device, which only an op whose shapes depend on values may do. */
tide_status tide_cuda_read(void *out, const void *data, size_t bytes);

/* NVIDIA's libraries -------------------------------------------------------------------------- */

/* Looks in the toolkit that tide was built with too, as the loader does for NVRTC. */
void tide_cuda_open_library(tide_library *library);

/* Defines `name`, a struct with a pointer for each function that FUNCTIONS(F) lists, and name_library, which
 * tide_library_require fills it from. A function that a header renames with a macro is found by its true
 * name. */
#define TIDE_CUDA_LIBRARY(name, title, soname, FUNCTIONS) \
    static struct name##_functions { \
        FUNCTIONS(TIDE_CUDA_POINTER) \
    } name; \
    static tide_symbol name##_symbols[sizeof name / sizeof(void *) + 1]; \
    __attribute__((constructor)) static void list_##name(void) \
    { \
        struct name##_functions *functions = &name; \
        tide_symbol *next = name##_symbols; \
        FUNCTIONS(TIDE_CUDA_SYMBOL) \
    } \
    TIDE_LIBRARY(name##_library, title, .file = soname, .symbols = name##_symbols, \
                 .open = tide_cuda_open_library)
#define TIDE_CUDA_POINTER(function) __typeof__(function) *function;
#define TIDE_CUDA_SYMBOL(function) *next++ = (tide_symbol){TIDE_CUDA_TEXT(function), &functions->function};
#define TIDE_CUDA_TEXT(x) #x
