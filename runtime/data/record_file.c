/* Reading the records of one file in order, through a window of bounded size. */
#include <stdlib.h>
#include <string.h>

#include "data/record.h"
#include "io/file.h"

/* How much to read at once: in order, and after a jump. */
enum { READ_AHEAD = 128 << 10, GLANCE = 4 << 10 };

struct tide_record_file {
    tide_input input;
    tide_record next; /* only where it is */
    char *window;
    int64_t capacity, begin, end; /* the window shows the file's bytes [begin, end) */
    bool is_browsed;              /* from a seek until the record there has been read */
};

tide_status tide_record_file_open(tide_record_file **out, const char *path)
{
    tide_record_file *file = tide_calloc(1, sizeof *file);
    if (!file)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = tide_input_open(&file->input, path);
    if (status != TIDE_OK) {
        free(file);
        return status;
    }
    file->next.path = file->input.path;
    *out = file;
    return TIDE_OK;
}

void tide_record_file_close(tide_record_file *file)
{
    if (!file)
        return;
    tide_input_close(&file->input);
    free(file->window);
    free(file);
}

/* Shows `count` bytes that the file is known to have. They last until the next call. */
static tide_status view(const char **out, tide_record_file *file, int64_t offset, int64_t count)
{
    if (offset < file->begin || offset + count > file->end) {
        bool has_jumped = file->end == 0 || offset < file->begin || offset > file->end + GLANCE;
        int64_t wanted = tide_max(count, has_jumped || file->is_browsed ? GLANCE : READ_AHEAD);
        wanted = tide_min(wanted, file->input.size - offset);
        if (wanted > file->capacity) {
            char *larger = tide_realloc(file->window, (size_t)wanted, 1);
            if (!larger)
                return TIDE_OUT_OF_MEMORY;
            file->window = larger;
            file->capacity = wanted;
        }
        file->begin = file->end = offset;
        TIDE_TRY(tide_input_read(file->window, &file->input, offset, wanted));
        file->end += wanted;
    }
    *out = file->window + (offset - file->begin);
    return TIDE_OK;
}

static tide_status read_length(int64_t *out, tide_record_file *file)
{
    int64_t length, left = file->input.size - file->next.offset - TIDE_RECORD_PREFIX;
    TIDE_EXPECT(left >= 0, "the file is cut off inside the record's length");
    const char *prefix;
    TIDE_TRY(view(&prefix, file, file->next.offset, TIDE_RECORD_PREFIX));
    memcpy(&length, prefix, sizeof length);
    TIDE_EXPECT(length > 0 && length <= TIDE_MAX_RECORD_BYTES,
                "its length is " TIDE_I64 "\n  a record has from 1 to %d bytes%s", length,
                TIDE_MAX_RECORD_BYTES,
                file->next.index == 0 ? "\n  hint: this may not be an OFRecord file" : "");
    TIDE_EXPECT(length <= left,
                "the file is cut off: the record has " TIDE_I64 " bytes, but " TIDE_I64 " are left", length,
                left);
    *out = length;
    return TIDE_OK;
}

/* Passes the next record, and parses it unless `out` is NULL. */
static tide_status advance(tide_record **out, tide_record_file *file)
{
    int64_t length;
    TIDE_TRY(read_length(&length, file));
    if (out) {
        tide_bytes payload = {.count = (size_t)length};
        TIDE_TRY(view(&payload.data, file, file->next.offset + TIDE_RECORD_PREFIX, length));
        TIDE_TRY(tide_record_parse(out, payload, &file->next));
    }
    file->next.offset += TIDE_RECORD_PREFIX + length;
    file->next.index++;
    file->is_browsed = false;
    return TIDE_OK;
}

tide_status tide_record_file_next(tide_record **out, tide_record_file *file)
{
    if (file->next.offset < file->input.size)
        return tide_record_blame(advance(out, file), &file->next);
    *out = NULL;
    return TIDE_OK;
}

tide_status tide_record_file_pass(int64_t *out, tide_record_file *file)
{
    int64_t offset = file->next.offset < file->input.size ? file->next.offset : -1;
    if (offset >= 0)
        TIDE_TRY(tide_record_blame(advance(NULL, file), &file->next));
    *out = offset;
    return TIDE_OK;
}

void tide_record_file_seek(tide_record_file *file, int64_t index, int64_t offset)
{
    file->next.index = index;
    file->next.offset = offset;
    file->is_browsed = true;
}

const tide_record *tide_record_file_place(const tide_record_file *file)
{
    return &file->next;
}

tide_status tide_record_read_at(tide_record **out, const tide_record *origin)
{
    tide_record_file *file;
    TIDE_TRY(tide_record_file_open(&file, origin->path));
    tide_record_file_seek(file, origin->index, origin->offset);
    tide_status status = tide_record_blame(advance(out, file), origin);
    tide_record_file_close(file);
    return status;
}
