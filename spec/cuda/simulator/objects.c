/* The driver's own memory, the handles that are alive, and the names of errors. */
#include "driver.h"

#include <search.h>
#include <stdarg.h>

void report(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("simulated GPU: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

static void *present(void *memory)
{
    if (!memory) {
        report("the host is out of memory");
        abort();
    }
    return memory;
}

void *zeroed(size_t size)
{
    return present(calloc(1, MAX(size, 1)));
}

void *with_room(void *items, size_t count, size_t item_size)
{
    bool full = (count & (count - 1)) == 0;
    return full ? present(realloc(items, MAX(2 * count, 1) * item_size)) : items;
}

static void *handles[HANDLE_KINDS];

static int by_address(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void add_handle(handle_kind kind, void *handle)
{
    present(tsearch(handle, &handles[kind], by_address));
}

void remove_handle(handle_kind kind, void *handle)
{
    tdelete(handle, &handles[kind], by_address);
}

bool is_handle(handle_kind kind, const void *handle)
{
    return tfind(handle, &handles[kind], by_address) != NULL;
}

#define ERROR(name, text) \
    { \
        CUDA_ERROR_##name, "CUDA_ERROR_" #name, text \
    }

static const struct {
    CUresult code;
    const char *name, *text;
} errors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR(INVALID_VALUE, "invalid argument"),
    ERROR(OUT_OF_MEMORY, "out of memory"),
    ERROR(NOT_INITIALIZED, "initialization error"),
    ERROR(NO_DEVICE, "no CUDA-capable device is detected"),
    ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ERROR(INVALID_CONTEXT, "invalid device context"),
    ERROR(CONTEXT_IS_DESTROYED, "context is destroyed"),
    ERROR(NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"),
    ERROR(INVALID_PTX, "a PTX JIT compilation failed"),
    ERROR(INVALID_HANDLE, "invalid resource handle"),
    ERROR(ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ERROR(NOT_FOUND, "named symbol not found"),
    ERROR(NOT_READY, "device not ready"),
    ERROR(NOT_SUPPORTED, "operation not supported"),
    ERROR(ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR(ILLEGAL_INSTRUCTION, "an illegal instruction was encountered"),
    ERROR(LAUNCH_FAILED, "unspecified launch failure"),
    ERROR(LAUNCH_TIMEOUT, "the launch timed out and was terminated"),
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ERROR(STREAM_CAPTURE_INVALIDATED, "operation failed due to a previous error during capture"),
    ERROR(STREAM_CAPTURE_MERGE, "operation would merge separate capture sequences"),
    ERROR(STREAM_CAPTURE_UNMATCHED, "capture was not ended in the same stream as it began"),
    ERROR(STREAM_CAPTURE_UNJOINED, "capturing stream has unjoined work"),
    ERROR(STREAM_CAPTURE_ISOLATION, "dependency created on uncaptured work in another stream"),
    ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capturing blocking stream"),
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "capture was ended by a thread other than the one that began it"),
    ERROR(CAPTURED_EVENT, "operation not permitted on an event last recorded in a capturing stream"),
    ERROR(GRAPH_EXEC_UPDATE_FAILURE, "the graph differs too much to be updated"),
};

static CUresult describe(CUresult error, const char **out, bool by_name)
{
    *out = NULL;
    for (size_t i = 0; i < COUNT(errors); i++)
        if (errors[i].code == error)
            *out = by_name ? errors[i].name : errors[i].text;
    return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr)
{
    return describe(error, pStr, true);
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
    return describe(error, pStr, false);
}
