/* Writing a data set so that a reader finds the old one or the new one, and never a mixture. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "data/parts.h"
#include "data/record.h"
#include "io/file.h"

struct tide_record_writer {
    tide_part_names names;
    tide_output *outputs; /* one for each part */
    int64_t written;
    size_t first_made; /* the length of the path of the outermost folder that the writer made, or 0 */
    bool is_stopped;   /* by a commit, or by a write that left a part incomplete */
};

static tide_status make_folders(tide_record_writer *writer)
{
    char path[sizeof writer->names.folder];
    const char *folder = writer->names.folder;
    for (size_t length = 1; length <= strlen(folder); length++) {
        if (folder[length] != '/' && folder[length] != '\0')
            continue;
        snprintf(path, length + 1, "%s", folder);
        if (access(path, F_OK) == 0)
            continue;
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return tide_fail_on_file("make the folder", path);
        writer->first_made = writer->first_made ? writer->first_made : length;
    }
    return TIDE_OK;
}

/* Only empty folders go, so after a commit none does. */
static void remove_made_folders(tide_record_writer *writer)
{
    char *path = writer->names.folder;
    while (writer->first_made > 0 && strlen(path) >= writer->first_made) {
        rmdir(path);
        char *slash = strrchr(path, '/');
        *(slash ? slash : path) = '\0';
    }
}

/* The host may change directory before the commit, which must not then remove another folder's parts. */
static tide_status name_parts(tide_part_names *out, const tide_parts *parts)
{
    TIDE_TRY(tide_part_names_from(out, parts));
    TIDE_REQUIRE(parts->count > 0, "a data set has from 1 to %d parts, not 0", TIDE_MAX_PARTS);
    if (parts->folder[0] == '/')
        return TIDE_OK;
    char here[PATH_MAX];
    if (!getcwd(here, sizeof here))
        return tide_fail_on_file("write to", parts->folder);
    char *folder = tide_format("%s/%s", here, parts->folder);
    tide_parts absolute = {folder, parts->prefix, parts->count, parts->digits};
    tide_status status = folder ? tide_part_names_from(out, &absolute) : TIDE_OUT_OF_MEMORY;
    free(folder);
    return status;
}

static tide_status start_writer(tide_record_writer *writer, const tide_parts *parts)
{
    TIDE_TRY(name_parts(&writer->names, parts));
    writer->outputs = tide_calloc((size_t)parts->count, sizeof *writer->outputs);
    if (!writer->outputs)
        return TIDE_OUT_OF_MEMORY;
    TIDE_TRY(make_folders(writer));
    for (int64_t part = 0; part < parts->count; part++)
        TIDE_TRY(tide_output_open(&writer->outputs[part], tide_part_path_of(&writer->names, part).text));
    return TIDE_OK;
}

tide_status tide_record_writer_open(tide_record_writer **out, const tide_parts *parts)
{
    tide_record_writer *writer = tide_calloc(1, sizeof *writer);
    if (!writer)
        return TIDE_OUT_OF_MEMORY;
    tide_status status = start_writer(writer, parts);
    if (status == TIDE_OK)
        *out = writer;
    else
        tide_record_writer_close(writer);
    return status;
}

void tide_record_writer_close(tide_record_writer *writer)
{
    if (!writer)
        return;
    for (int64_t part = 0; writer->outputs && part < writer->names.count; part++)
        tide_output_close(&writer->outputs[part]);
    remove_made_folders(writer);
    free(writer->outputs);
    free(writer);
}

static tide_status require_running(const tide_record_writer *writer)
{
    if (!writer->is_stopped)
        return TIDE_OK;
    return TIDE_FAIL(TIDE_IO_ERROR, "cannot finish the data set in %s, because an earlier write failed",
                     writer->names.folder);
}

tide_status tide_record_writer_write(tide_record_writer *writer, const tide_feature *features, size_t count)
{
    TIDE_TRY(require_running(writer));
    uint8_t *frame;
    size_t size;
    TIDE_TRY(tide_record_serialise(&frame, &size, features, count));
    tide_status status =
        tide_output_write(&writer->outputs[writer->written++ % writer->names.count], frame, size);
    free(frame);
    writer->is_stopped = status != TIDE_OK;
    return status;
}

static bool has_part(const tide_part_names *names, int64_t part)
{
    struct stat info;
    return stat(tide_part_path_of(names, part).text, &info) == 0 && S_ISREG(info.st_mode);
}

static tide_status remove_file(const char *path)
{
    return unlink(path) == 0 || errno == ENOENT ? TIDE_OK : tide_fail_on_file("remove", path);
}

/* Several files cannot be replaced in one step. So the old part 0 goes first and the new one comes
 * last: if the process dies in between, readers refuse the folder. */
tide_status tide_record_writer_commit(tide_record_writer *writer)
{
    TIDE_TRY(require_running(writer));
    writer->is_stopped = true;
    const tide_part_names *names = &writer->names;
    for (int64_t part = 0; part < names->count; part++)
        TIDE_TRY(tide_output_flush(&writer->outputs[part]));

    if (names->count > 1 || has_part(names, 1))
        TIDE_TRY(remove_file(writer->outputs[0].target));
    for (int64_t stale = names->count; has_part(names, stale); stale++)
        TIDE_TRY(remove_file(tide_part_path_of(names, stale).text));
    for (int64_t part = names->count - 1; part >= 0; part--)
        TIDE_TRY(tide_output_commit(&writer->outputs[part]));
    return TIDE_OK;
}
