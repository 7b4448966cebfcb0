#include "io/archive.h"

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

#include "core/library.h"

/* clang-format off */
#define EACH_FUNCTION(M) \
    M(zip_fdopen) M(zip_discard) M(zip_get_num_entries) M(zip_get_name) M(zip_name_locate) \
    M(zip_stat_index) M(zip_fopen_index) M(zip_fread) M(zip_fclose) M(zip_strerror) M(zip_file_strerror) \
    M(zip_error_init_with_code) M(zip_error_strerror) M(zip_error_fini)
/* clang-format on */
#define DECLARE(name) __typeof__(name) *(name);
#define SYMBOL(name) {#name, &lib.name},

static struct {
    EACH_FUNCTION(DECLARE)
} lib;

static const tide_symbol symbols[] = {EACH_FUNCTION(SYMBOL){0}};
TIDE_LIBRARY(libzip, .name = "libzip", .file = TIDE_LIBZIP, .symbols = symbols)

static tide_status fail_to_open(int code)
{
    zip_error_t error;
    lib.zip_error_init_with_code(&error, code);
    tide_set_error("it starts as a zip archive, but is damaged or cut off (%s)",
                   lib.zip_error_strerror(&error));
    lib.zip_error_fini(&error);
    return TIDE_BAD_FILE;
}

/* Members may lie about their sizes, or overlap so that a small file holds the same bytes many times. */
static tide_status check_sizes(const tide_archive *archive, uint64_t room)
{
    enum { BEST_DEFLATE_RATIO = 1032 };
    for (int64_t member = 0; member < archive->count; member++) {
        zip_stat_t info;
        TIDE_EXPECT(lib.zip_stat_index(archive->zip, (zip_uint64_t)member, ZIP_FL_ENC_RAW, &info) == 0,
                    "the archive is damaged (%s)", lib.zip_strerror(archive->zip));
        bool is_stored = info.comp_method == ZIP_CM_STORE;
        TIDE_EXPECT(is_stored || info.comp_method == ZIP_CM_DEFLATE,
                    "\"%.200s\" is compressed with method %d, not with deflate", info.name, info.comp_method);
        TIDE_EXPECT(info.comp_size <= room &&
                        info.size <= info.comp_size * (is_stored ? 1 : BEST_DEFLATE_RATIO),
                    "\"%.200s\" claims %" PRIu64 " bytes, which is more than the file can hold", info.name,
                    info.size);
        room -= info.comp_size;
    }
    return TIDE_OK;
}

tide_status tide_archive_open(tide_archive *out, const tide_input *input)
{
    TIDE_TRY(tide_library_require(&libzip));
    int descriptor = fcntl(input->descriptor, F_DUPFD_CLOEXEC, 0); /* libzip closes it, if it succeeds */
    if (descriptor < 0)
        return tide_fail_on_file("read", input->path);
    int code;
    tide_archive archive = {.zip = lib.zip_fdopen(descriptor, 0, &code)};
    if (!archive.zip) {
        close(descriptor);
        return fail_to_open(code);
    }
    archive.count = lib.zip_get_num_entries(archive.zip, 0);
    tide_status status = check_sizes(&archive, (uint64_t)input->size);
    if (status == TIDE_OK)
        *out = archive;
    else
        tide_archive_close(&archive);
    return status;
}

void tide_archive_close(tide_archive *archive)
{
    lib.zip_discard(archive->zip);
}

const char *tide_archive_name(const tide_archive *archive, int64_t member)
{
    const char *name = lib.zip_get_name(archive->zip, (zip_uint64_t)member, 0);
    return name ? name : "";
}

int64_t tide_archive_find(const tide_archive *archive, const char *name)
{
    return lib.zip_name_locate(archive->zip, name, 0);
}

static tide_status read_from_member(void *out, tide_stream *stream, int64_t count)
{
    enum { PIECE = 256 << 10 }; /* small enough that the checksum finds it in the cache */
    for (int64_t done = 0; done < count;) {
        zip_uint64_t wanted = (zip_uint64_t)tide_min(count - done, PIECE);
        int64_t got = lib.zip_fread(stream->source, (char *)out + done, wanted);
        TIDE_EXPECT(got > 0, "it is damaged (%s)", got ? lib.zip_file_strerror(stream->source) : "cut off");
        done += got;
    }
    return TIDE_OK;
}

/* libzip compares the checksum when it is asked to read past the end. torch.save can be told to write 0. */
static tide_status check_end(const tide_stream *stream, bool has_checksum)
{
    TIDE_EXPECT(stream->position == stream->size, "it has " TIDE_I64 " bytes, but should have " TIDE_I64,
                stream->size, stream->position);
    char byte;
    int64_t got = has_checksum ? lib.zip_fread(stream->source, &byte, 1) : 0;
    TIDE_EXPECT(got == 0, "it is damaged (%s)", got < 0 ? lib.zip_file_strerror(stream->source) : "too long");
    return TIDE_OK;
}

static tide_status read_member(zip_t *zip, zip_uint64_t member,
                               tide_status (*reader)(void *context, tide_stream *stream), void *context)
{
    zip_stat_t info;
    zip_file_t *file = lib.zip_stat_index(zip, member, 0, &info) ? NULL : lib.zip_fopen_index(zip, member, 0);
    TIDE_EXPECT(file, "it cannot be opened (%s)", lib.zip_strerror(zip));
    tide_stream stream = {read_from_member, file, .size = (int64_t)info.size};
    tide_status status = reader(context, &stream);
    if (status == TIDE_OK)
        status = check_end(&stream, info.crc != 0);
    lib.zip_fclose(file);
    return status;
}

tide_status tide_archive_read(const tide_archive *archive, int64_t member,
                              tide_status (*reader)(void *context, tide_stream *stream), void *context)
{
    tide_status status = read_member(archive->zip, (zip_uint64_t)member, reader, context);
    if (status != TIDE_OK)
        tide_set_error("in \"%.200s\": %s", tide_archive_name(archive, member), tide_error_message());
    return status;
}
