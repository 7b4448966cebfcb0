#include "backends/cuda/launch.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cuda/disk_cache.h"
#include "backends/cuda/nvrtc.h"

_Static_assert((int)TIDE_CUDA_WALK_DIMS == TIDE_MAX_DIMS && (int)TIDE_CUDA_WALK_ARRAYS == TIDE_WALK_ARRAYS,
               "a kernel's walk holds any tide_walk");

enum { BUCKETS = 1024, THREADS = 256, BLOCKS_PER_MULTIPROCESSOR = 32 };

typedef struct loaded_kernel {
    struct loaded_kernel *next;
    const tide_cuda_recipe *recipe;
    CUfunction function;
    int shared_bytes; /* the most that it has been allowed */
    size_t size;
    char key[];
} loaded_kernel;

static loaded_kernel *loaded[TIDE_CUDA_MAX_DEVICES][BUCKETS];

/* Finding a kernel ----------------------------------------------------------------------------- */

static tide_status compile(CUfunction *out, const tide_cuda_recipe *recipe, const void *key, size_t size)
{
    char *source = NULL, *name = NULL;
    size_t source_size, name_size;
    FILE *source_stream = open_memstream(&source, &source_size),
         *name_stream = open_memstream(&name, &name_size);
    if (source_stream && name_stream)
        recipe->write(source_stream, name_stream, key, size);
    bool has_source = source_stream && fclose(source_stream) == 0 && source;
    bool has_name = name_stream && fclose(name_stream) == 0 && name;
    tide_status status = has_source && has_name
                             ? tide_cuda_compile(out, source, name, recipe->fuses)
                             : TIDE_FAIL(TIDE_OUT_OF_MEMORY, "out of memory for a kernel's text");
    free(source);
    free(name);
    return status;
}

static tide_status find(loaded_kernel **out, const tide_cuda_recipe *recipe, const void *key, size_t size)
{
    loaded_kernel **bucket = &loaded[tide_cuda_here->index][tide_cuda_digest(0, key, size) % BUCKETS];
    for (*out = *bucket; *out; *out = (*out)->next)
        if ((*out)->recipe == recipe && (*out)->size == size && memcmp((*out)->key, key, size) == 0)
            return TIDE_OK;

    CUfunction function;
    TIDE_TRY(compile(&function, recipe, key, size));
    loaded_kernel *kernel = tide_malloc(1, sizeof *kernel + size);
    if (!kernel)
        return TIDE_OUT_OF_MEMORY;
    *kernel = (loaded_kernel){*bucket, recipe, function, .size = size};
    memcpy(kernel->key, key, size);
    *out = *bucket = kernel;
    return TIDE_OK;
}

/* Launching ------------------------------------------------------------------------------------ */

static unsigned at_least_one(int64_t size)
{
    return (unsigned)tide_max(size, 1);
}

tide_status tide_cuda_launch_by(const tide_cuda_recipe *recipe, const void *key, size_t size,
                                tide_cuda_grid grid, const void **parameters)
{
    if (grid.blocks == 0)
        return TIDE_OK;
    if (grid.blocks > INT32_MAX || grid.blocks_y > UINT16_MAX || grid.blocks_z > UINT16_MAX)
        return TIDE_FAIL(TIDE_UNSUPPORTED, "the tensors are too large for one kernel");
    loaded_kernel *kernel;
    TIDE_TRY(find(&kernel, recipe, key, size));
    if (grid.shared_bytes > kernel->shared_bytes) {
        TIDE_TRY(TIDE_DRIVER(cuFuncSetAttribute, kernel->function,
                             CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, grid.shared_bytes));
        kernel->shared_bytes = grid.shared_bytes;
    }
    return TIDE_DRIVER(cuLaunchKernel, kernel->function, (unsigned)grid.blocks, at_least_one(grid.blocks_y),
                       at_least_one(grid.blocks_z), at_least_one(grid.threads), at_least_one(grid.threads_y),
                       1, (unsigned)grid.shared_bytes, tide_cuda_stream(), (void **)parameters, NULL);
}

const char *tide_cuda_type_name(tide_dtype dtype)
{
    static const char *const names[TIDE_DTYPE_COUNT] = {
        [TIDE_BOOL] = "bool",       [TIDE_UINT8] = "uint8_t",     [TIDE_INT8] = "int8_t",
        [TIDE_INT16] = "int16_t",   [TIDE_INT32] = "int32_t",     [TIDE_INT64] = "int64_t",
        [TIDE_FLOAT16] = "float16", [TIDE_BFLOAT16] = "bfloat16", [TIDE_FLOAT32] = "float",
        [TIDE_FLOAT64] = "double",
    };
    return names[dtype];
}

static void write_instance(FILE *source, FILE *name, const void *key, size_t size)
{
    (void)size;
    const union {
        intptr_t integer;
        const char *text;
    } *next = key;
    fprintf(source, "#include \"backends/cuda/kernels/%s.cuh\"\n", next++->text);
    for (const char *c = next++->text; *c; c++) {
        if (*c != '%')
            fputc(*c, name);
        else if (*++c == 'd')
            fprintf(name, "%" PRIdPTR, next++->integer);
        else
            fputs(*c == 't' ? tide_cuda_type_name((tide_dtype)next->integer) : next->text, name), next++;
    }
}

tide_status tide_cuda_launch(tide_cuda_grid grid, const void *arguments, const intptr_t *instance, int count)
{
    static const tide_cuda_recipe recipe = {write_instance, .fuses = true};
    return tide_cuda_launch_by(&recipe, instance, (size_t)count * sizeof *instance, grid, &arguments);
}

/* Grids and arguments -------------------------------------------------------------------------- */

int64_t tide_cuda_blocks(int64_t count)
{
    return tide_min(count, tide_cuda_here->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
}

tide_cuda_grid tide_cuda_spread(int64_t count)
{
    return (tide_cuda_grid){tide_cuda_blocks(tide_ceil_div(count, THREADS)),
                            .threads = (int)tide_min(THREADS, WARP * tide_ceil_div(count, WARP))};
}

tide_cuda_divisor tide_cuda_divisor_of(int64_t value)
{
    if (value <= 1 || value > INT32_MAX)
        return (tide_cuda_divisor){value, 0, 0};
    uint32_t shift = 64 - (uint32_t)__builtin_clzll((uint64_t)value - 1);
    return (tide_cuda_divisor){value, (uint32_t)(((((int64_t)1 << shift) - value) << 32) / value + 1), shift};
}

void tide_cuda_walk_add(tide_walk *walk, const tide_tensor *tensor)
{
    int64_t strides[TIDE_MAX_DIMS];
    tide_tensor_broadcast_strides(strides, tensor, walk->rank);
    tide_walk_add(walk, NULL, strides, 1);
}

void tide_cuda_walk_from(tide_cuda_walk *out, const tide_walk *walk)
{
    out->numel = walk->numel;
    out->rank = walk->rank;
    for (int dim = 0; dim < walk->rank; dim++) {
        out->dims[dim] = (tide_cuda_dim){.size = tide_cuda_divisor_of(walk->sizes[dim])};
        memcpy(out->dims[dim].strides, walk->steps[dim], (size_t)walk->array_count * sizeof(int64_t));
    }
}

void tide_cuda_walk_over(tide_cuda_walk *out, const tide_tensor *x)
{
    tide_walk walk;
    tide_walk_begin(&walk, &x->shape);
    tide_cuda_walk_add(&walk, x);
    tide_walk_merge(&walk);
    tide_cuda_walk_from(out, &walk);
}
