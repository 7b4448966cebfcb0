/* tide_save and tide_load, and the formats that they know. */
#include <string.h>

#include "core/backend.h"
#include "global/global.h"
#include "global/lockstep.h"
#include "global/peers.h"
#include "io/numpy.h"
#include "io/pytorch.h"
#include "io/structure.h"

static tide_status commit(tide_output *output)
{
    TIDE_TRY(tide_output_flush(output));
    return tide_output_commit(output);
}

static tide_status write_file(const tide_safetensors *content, const char *path)
{
    tide_output output;
    TIDE_TRY(tide_output_open(&output, path));
    tide_status status = tide_safetensors_write(&output, content);
    if (status == TIDE_OK)
        status = commit(&output);
    tide_output_close(&output);
    return status;
}

/* Whether some tensor is spread over ranks, so that all must take part in saving it. */
static bool needs_every_rank(const tide_safetensors *content)
{
    for (size_t i = 0; i < content->count; i++)
        if (tide_is_spread(content->tensors[i]))
            return true;
    return false;
}

/* Rank 0 writes, and the others only gather the tensors with it, one at a time. All wait for the file. */
static tide_status write_file_together(const tide_safetensors *content, const char *path)
{
    bool is_writer = tide_get_world().rank == 0;
    tide_output output = {0};
    tide_status status =
        tide_share_outcome(is_writer ? tide_output_open(&output, path) : TIDE_OK, "opening a file");
    if (status == TIDE_OK)
        status = tide_safetensors_write(is_writer ? &output : NULL, content);
    if (status == TIDE_OK)
        status = tide_share_outcome(is_writer ? commit(&output) : TIDE_OK, "finishing a file");
    tide_output_close(&output);
    return status;
}

tide_status tide_save(const tide_datum *datum, const char *path)
{
    tide_safetensors content = {0};
    tide_status status = tide_structure_encode(&content, datum);
    if (status == TIDE_OK)
        status =
            TIDE_IN_LOCKSTEP((needs_every_rank(&content) ? write_file_together : write_file)(&content, path));
    tide_safetensors_release(&content);
    return status;
}

static tide_status load_safetensors(tide_datum *datum, const tide_input *input, tide_device device)
{
    tide_safetensors content = {0};
    tide_status status = tide_safetensors_read(&content, input, device);
    if (status == TIDE_OK)
        status = tide_structure_decode(datum, &content);
    tide_safetensors_release(&content);
    return status;
}

static tide_status load_npy(tide_datum *datum, const tide_input *input, tide_device device)
{
    tide_stream stream = tide_stream_of_file(input, 0);
    return tide_npy_read(datum, &stream, device);
}

static tide_status load_zip(tide_datum *datum, const tide_input *input, tide_device device)
{
    tide_archive archive;
    TIDE_TRY(tide_archive_open(&archive, input));
    tide_status status = tide_pytorch_recognises(&archive) ? tide_pytorch_read(datum, &archive, device)
                                                           : tide_npz_read(datum, &archive, device);
    tide_archive_close(&archive);
    return status;
}

typedef struct format {
    const char *description;
    const char *mark; /* the bytes that give it away */
    size_t mark_offset, mark_length;
    /* Fills the NONE at `datum`, which is released after a failure. NULL if the format is only named. */
    tide_status (*load)(tide_datum *datum, const tide_input *input, tide_device device);
} format;

#define MARK(offset, bytes) (bytes), (offset), sizeof(bytes) - 1

static const format formats[] = {
    /* It has no magic number, but the header's length is below 2^32 and the header is an object. */
    {"safetensors", MARK(4, "\0\0\0\0{"), load_safetensors},
    {"a NumPy array", MARK(0, "\x93NUMPY"), load_npy},
    {"a zip archive", MARK(0, "PK\3\4"), load_zip},
    {"an empty zip archive", MARK(0, "PK\5\6"), load_zip},
    {"in the format of PyTorch before 1.6; load it with a newer PyTorch and save it again",
     MARK(0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"), NULL},
    {"a Python pickle", MARK(0, "\x80\x02"), NULL},
    {"a Python pickle", MARK(0, "\x80\x04"), NULL},
    {"a Python pickle", MARK(0, "\x80\x05"), NULL},
    {"a Git LFS pointer, not the data that it stands for", MARK(0, "version https://git-lfs"), NULL},
};

#define READABLE "\n  tide reads safetensors, .npy, .npz and the zip files of torch.save"

static tide_status load_any(tide_datum *datum, const tide_input *input, tide_device device)
{
    char start[32];
    size_t length = (size_t)tide_min(input->size, sizeof start);
    TIDE_EXPECT(length > 0, "it is empty");
    TIDE_TRY(tide_input_read(start, input, 0, (int64_t)length));
    for (const format *f = formats; f < formats + TIDE_COUNT_OF(formats); f++) {
        if (f->mark_offset + f->mark_length > length ||
            memcmp(start + f->mark_offset, f->mark, f->mark_length) != 0)
            continue;
        if (!f->load)
            return TIDE_FAIL(TIDE_UNSUPPORTED, "it is %s" READABLE, f->description);
        return f->load(datum, input, device);
    }
    return TIDE_FAIL(TIDE_BAD_FILE, "its format is unknown" READABLE);
}

tide_status tide_load(tide_datum *out, const char *path, tide_device device)
{
    const tide_backend *backend;
    TIDE_TRY(tide_backend_of(&backend, device));
    tide_input input;
    TIDE_TRY(tide_input_open(&input, path));
    tide_datum datum = {0};
    tide_status status = load_any(&datum, &input, device);
    tide_input_close(&input);
    if (status != TIDE_OK) {
        tide_datum_release(&datum);
        return TIDE_FAIL(status, "cannot load %s: %s", path, tide_error_message());
    }
    *out = datum;
    return TIDE_OK;
}
