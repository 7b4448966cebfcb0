/* A file holds a blob and then its digest, since the driver trusts the code that it is given. */
#include "backends/cuda/disk_cache.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "io/file.h"

enum { LARGEST_FILE = 64 << 20 };

static uint64_t digest_word(uint64_t digest, const char *bytes, size_t count)
{
    uint64_t word = 0;
    memcpy(&word, bytes, count);
    unsigned __int128 product =
        (unsigned __int128)(digest ^ word ^ 0x243F6A8885A308D3u) * 0x9E3779B97F4A7C15u;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t tide_cuda_digest(uint64_t digest, const void *data, size_t size)
{
    const char *next = data;
    for (; size >= sizeof digest; size -= sizeof digest, next += sizeof digest)
        digest = digest_word(digest, next, sizeof digest);
    return size > 0 ? digest_word(digest, next, size) : digest;
}

static char *path_for(uint64_t key)
{
    const char *caches = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (caches && *caches)
        return tide_format("%s/tide/kernels/%016" PRIx64, caches, key);
    return home && *home ? tide_format("%s/.cache/tide/kernels/%016" PRIx64, home, key) : NULL;
}

static tide_cuda_blob read_checked(const tide_input *input, uint64_t key)
{
    if (input->size <= (int64_t)sizeof key || input->size > LARGEST_FILE)
        return (tide_cuda_blob){0};
    tide_cuda_blob blob = {malloc((size_t)input->size), (size_t)input->size - sizeof key};
    if (blob.data && tide_input_read(blob.data, input, 0, input->size) == TIDE_OK) {
        uint64_t digest = tide_cuda_digest(key, blob.data, blob.size);
        if (memcmp(blob.data + blob.size, &digest, sizeof digest) == 0)
            return blob;
    }
    free(blob.data);
    return (tide_cuda_blob){0};
}

tide_cuda_blob tide_cuda_cache_read(uint64_t key)
{
    tide_cuda_blob blob = {0};
    tide_input input;
    char *path = path_for(key);
    if (path && tide_input_open(&input, path) == TIDE_OK) {
        blob = read_checked(&input, key);
        tide_input_close(&input);
    }
    free(path);
    return blob;
}

static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static tide_status write_checked(tide_output *output, const char *path, uint64_t key, tide_cuda_blob blob)
{
    uint64_t digest = tide_cuda_digest(key, blob.data, blob.size);
    TIDE_TRY(tide_output_open(output, path));
    TIDE_TRY(tide_output_write(output, blob.data, blob.size));
    TIDE_TRY(tide_output_write(output, &digest, sizeof digest));
    TIDE_TRY(tide_output_flush(output));
    return tide_output_commit(output);
}

void tide_cuda_cache_write(uint64_t key, tide_cuda_blob blob)
{
    tide_output output = {0};
    char *path = path_for(key);
    if (!path)
        return;
    make_folders(path);
    write_checked(&output, path, key, blob);
    tide_output_close(&output);
    free(path);
}
