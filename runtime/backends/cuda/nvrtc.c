#include "backends/cuda/nvrtc.h"

#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/allocator.h"
#include "backends/cuda/disk_cache.h"
#include "io/file.h"

/* Each file's path and then its text, with a zero after both, and one more at the end: see make/cuda.mk. */
__asm__(".pushsection .rodata; embedded_files: .incbin \"" TIDE_CUDA_SOURCES "\"; .popsection");
extern const char embedded_files[] __attribute__((visibility("hidden")));

enum { MAX_FILES = 32, NEWEST_USED = 90 };

typedef struct job {
    const char *source, *name;
    int file_count;
    const char *paths[MAX_FILES], *texts[MAX_FILES];
    bool wants_ptx;
    char architecture[32];
    const char *options[5];
} job;

/* Files ---------------------------------------------------------------------------------------- */

static const char *after(const char *text)
{
    return text + strlen(text) + 1;
}

/* Lists the embedded files that `text` includes, directly or not. */
static void add_includes(job *j, const char *text)
{
    static const char directive[] = "#include \"";
    while ((text = strstr(text, directive))) {
        text += strlen(directive);
        size_t length = strcspn(text, "\"");
        const char *path = embedded_files;
        while (*path && (strlen(path) != length || memcmp(path, text, length) != 0))
            path = after(after(path));
        bool is_new = *path && j->file_count < MAX_FILES;
        for (int i = 0; i < j->file_count; i++)
            is_new &= j->paths[i] != path;
        if (is_new) {
            j->paths[j->file_count] = path;
            j->texts[j->file_count++] = after(path);
            add_includes(j, after(path));
        }
    }
}

/* A file that C reads too includes these, and the prelude has what a kernel needs of them. */
static void add_empty_headers(job *j)
{
    static const char *const headers[] = {"math.h", "stdbool.h", "stdint.h", "string.h"};
    for (size_t i = 0; i < TIDE_COUNT_OF(headers); i++) {
        j->paths[j->file_count] = headers[i];
        j->texts[j->file_count++] = "";
    }
}

/* Compiling ------------------------------------------------------------------------------------ */

#define NVRTC(function, ...) status_of(function(__VA_ARGS__), #function)

static tide_status status_of(nvrtcResult result, const char *function)
{
    if (result == NVRTC_SUCCESS)
        return TIDE_OK;
    return TIDE_FAIL(result == NVRTC_ERROR_OUT_OF_MEMORY ? TIDE_OUT_OF_MEMORY : TIDE_UNSUPPORTED,
                     "%s failed: %s", function, nvrtcGetErrorString(result));
}

/* A card that is newer than NVRTC gets PTX, which its driver translates. */
static tide_status choose_architecture(job *j)
{
    int known[64], count, capability = tide_cuda_here->capability;
    TIDE_TRY(NVRTC(nvrtcGetNumSupportedArchs, &count));
    TIDE_REQUIRE(count <= (int)TIDE_COUNT_OF(known), "NVRTC knows %d architectures", count);
    TIDE_TRY(NVRTC(nvrtcGetSupportedArchs, known));
    if (capability < known[0])
        return TIDE_FAIL(TIDE_UNSUPPORTED,
                         "cuda:%d is too old\n  it has compute capability %.1f, and needs %.1f",
                         tide_cuda_here->index, capability / 10.0, known[0] / 10.0);
    j->wants_ptx = capability > NEWEST_USED;
    for (int i = 0; i < count; i++)
        j->wants_ptx &= known[i] != capability;
    snprintf(j->architecture, sizeof j->architecture, "-arch=sm_%d", j->wants_ptx ? NEWEST_USED : capability);
    return TIDE_OK;
}

static tide_status fail_with_log(nvrtcProgram program, const char *name)
{
    size_t size;
    TIDE_TRY(NVRTC(nvrtcGetProgramLogSize, program, &size));
    char *log = tide_calloc(size + 1, 1);
    if (!log)
        return TIDE_OUT_OF_MEMORY;
    nvrtcGetProgramLog(program, log);
    tide_set_error("NVRTC cannot compile %s\n%s", name, log);
    free(log);
    return TIDE_UNSUPPORTED;
}

/* The product is the code, and then the kernel's symbol between two zeros. */
static tide_status build_with(tide_cuda_blob *out, nvrtcProgram program, const job *j)
{
    const char *symbol;
    size_t size;
    TIDE_TRY(NVRTC(nvrtcAddNameExpression, program, j->name));
    if (nvrtcCompileProgram(program, TIDE_COUNT_OF(j->options), j->options) != NVRTC_SUCCESS)
        return fail_with_log(program, j->name);
    TIDE_TRY(NVRTC(nvrtcGetLoweredName, program, j->name, &symbol));
    TIDE_TRY(j->wants_ptx ? NVRTC(nvrtcGetPTXSize, program, &size)
                          : NVRTC(nvrtcGetCUBINSize, program, &size));

    out->size = size + strlen(symbol) + 2;
    out->data = tide_calloc(out->size, 1);
    if (!out->data)
        return TIDE_OUT_OF_MEMORY;
    memcpy(out->data + size + 1, symbol, strlen(symbol) + 1);
    return j->wants_ptx ? NVRTC(nvrtcGetPTX, program, out->data) : NVRTC(nvrtcGetCUBIN, program, out->data);
}

static tide_status build(tide_cuda_blob *out, const job *j)
{
    nvrtcProgram program;
    TIDE_TRY(NVRTC(nvrtcCreateProgram, &program, j->source, "kernel.cu", j->file_count, j->texts, j->paths));
    tide_status status = build_with(out, program, j);
    nvrtcDestroyProgram(&program);
    return status;
}

static uint64_t digest_text(uint64_t digest, const char *text)
{
    return tide_cuda_digest(digest, text, strlen(text) + 1);
}

/* Of everything that decides the product. */
static uint64_t digest_of(const job *j)
{
    int facts[3] = {j->wants_ptx};
    nvrtcVersion(&facts[1], &facts[2]);
    uint64_t digest = digest_text(digest_text(tide_cuda_digest(0, facts, sizeof facts), j->source), j->name);
    for (int i = 0; i < j->file_count; i++)
        digest = digest_text(digest, j->texts[i]);
    for (size_t i = 0; i < TIDE_COUNT_OF(j->options); i++)
        digest = digest_text(digest, j->options[i]);
    return digest;
}

static tide_status load(CUfunction *out, tide_cuda_blob product)
{
    const char *symbol = (const char *)memrchr(product.data, 0, product.size - 1) + 1;
    CUmodule module;
    TIDE_CUDA_TRY_WITH_ROOM(TIDE_DRIVER(cuModuleLoadData, &module, product.data));
    TIDE_CUDA_TRY_WITH_ROOM(TIDE_DRIVER(cuModuleGetFunction, out, module, symbol));
    return TIDE_OK;
}

static tide_status run_job(CUfunction *out, job *j)
{
    add_empty_headers(j);
    add_includes(j, j->source);
    TIDE_TRY(choose_architecture(j));
    uint64_t digest = digest_of(j);
    tide_cuda_blob product = tide_cuda_cache_read(digest);
    tide_status status = TIDE_OK;
    if (!product.data && (status = build(&product, j)) == TIDE_OK)
        tide_cuda_cache_write(digest, product);
    if (status == TIDE_OK)
        status = load(out, product);
    free(product.data);
    return status;
}

tide_status tide_cuda_compile(CUfunction *out, const char *source, const char *name, bool fuses)
{
    char *whole = tide_format("#include \"backends/cuda/kernels/prelude.cuh\"\n%s", source);
    if (!whole)
        return TIDE_OUT_OF_MEMORY;
    job j = {whole, name,
             .options = {j.architecture, "-std=c++17", "-default-device", "-minimal",
                         fuses ? "-fmad=true" : "-fmad=false"}};
    tide_status status = run_job(out, &j);
    free(whole);
    return status;
}
