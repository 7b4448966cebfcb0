#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tide/files.h"
#include "tide/random.h"

char *tide_format(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    if (length < 0)
        tide_set_error("out of memory: cannot allocate a name");
    return length < 0 ? NULL : text;
}

tide_status tide_fail_on_file(const char *verb, const char *path)
{
    return TIDE_FAIL(TIDE_IO_ERROR, "cannot %s %s: %s", verb, path, strerror(errno));
}

static tide_status require_regular(const struct stat *info, const char *verb, const char *path)
{
    if (S_ISREG(info->st_mode))
        return TIDE_OK;
    return TIDE_FAIL(TIDE_IO_ERROR, "cannot %s %s: it is %s, not a regular file", verb, path,
                     S_ISDIR(info->st_mode) ? "a folder" : "a device, pipe or socket");
}

/* Input ---------------------------------------------------------------------------------------- */

tide_status tide_input_open(tide_input *out, const char *path)
{
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return tide_fail_on_file("read", path);

    struct stat info;
    tide_status status = fstat(descriptor, &info) == 0 ? require_regular(&info, "read", path)
                                                       : tide_fail_on_file("read", path);
    char *name = status == TIDE_OK ? tide_format("%s", path) : NULL;
    if (!name) {
        close(descriptor);
        return status == TIDE_OK ? TIDE_OUT_OF_MEMORY : status;
    }
    *out = (tide_input){name, descriptor, info.st_size};
    return TIDE_OK;
}

tide_status tide_input_read(void *out, const tide_input *input, int64_t offset, int64_t count)
{
    for (int64_t done = 0; done < count;) {
        ssize_t got = pread(input->descriptor, (char *)out + done, (size_t)(count - done), offset + done);
        if (got > 0)
            done += got;
        else if (got == 0)
            return TIDE_FAIL(TIDE_BAD_FILE, "cannot read %s: it has shrunk since it was opened", input->path);
        else if (errno != EINTR)
            return tide_fail_on_file("read", input->path);
    }
    return TIDE_OK;
}

void tide_input_close(tide_input *input)
{
    if (input->path)
        close(input->descriptor);
    free(input->path);
    input->path = NULL;
}

/* Output --------------------------------------------------------------------------------------- */

/* `name` in the folder that holds the absolute `path`. */
static char *beside(const char *path, const char *name)
{
    return tide_format("%.*s/%s", (int)(strrchr(path, '/') - path), path, name);
}

/* Unlike realpath, this also follows a link to a file that does not exist yet. */
static tide_status find_target(tide_output *output)
{
    enum { MOST_LINKS = 40 };
    char text[PATH_MAX] = "";
    bool is_relative = output->path[0] != '/';
    if (is_relative && !getcwd(text, sizeof text))
        return tide_fail_on_file("write", output->path);
    output->target = tide_format("%s%s%s", text, is_relative ? "/" : "", output->path);

    for (int links = 0; output->target && links < MOST_LINKS; links++) {
        ssize_t length = readlink(output->target, text, sizeof text - 1);
        if (length < 0)
            break;
        text[length] = '\0';
        char *link = output->target;
        output->target = text[0] == '/' ? tide_format("%s", text) : beside(link, text);
        free(link);
    }
    return output->target ? TIDE_OK : TIDE_OUT_OF_MEMORY;
}

static tide_status create_temporary(tide_output *output, mode_t mode)
{
    char name[32];
    snprintf(name, sizeof name, ".tide-%016" PRIx64 ".tmp", tide_generator_from_entropy().seed);
    char *path = beside(output->target, name);
    if (!path)
        return TIDE_OUT_OF_MEMORY;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0) {
        free(path);
        return tide_fail_on_file("write", output->path);
    }
    output->temporary = path;
    output->stream = fdopen(descriptor, "w");
    if (!output->stream) {
        close(descriptor);
        return tide_fail_on_file("write", output->path);
    }
    return TIDE_OK;
}

static tide_status start_output(tide_output *output)
{
    TIDE_TRY(find_target(output));
    struct stat old;
    if (stat(output->target, &old) != 0)
        return errno == ENOENT ? create_temporary(output, 0666) : tide_fail_on_file("write", output->path);

    TIDE_TRY(require_regular(&old, "write", output->path));
    if (access(output->target, W_OK) != 0) /* a rename would ignore that it is read-only */
        return tide_fail_on_file("write", output->path);
    TIDE_TRY(create_temporary(output, 0600));
    /* Only root may give a file away, and some file systems have no modes: neither spoils the data. */
    (void)!fchown(fileno(output->stream), old.st_uid, old.st_gid);
    (void)fchmod(fileno(output->stream), old.st_mode & 0777);
    return TIDE_OK;
}

tide_status tide_output_open(tide_output *out, const char *path)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    tide_output output = {.path = tide_format("%s", path), .room = limit.rlim_cur};
    tide_status status = output.path ? start_output(&output) : TIDE_OUT_OF_MEMORY;
    if (status == TIDE_OK)
        *out = output;
    else
        tide_output_close(&output);
    return status;
}

tide_status tide_output_write(tide_output *output, const void *data, size_t count)
{
    if (count > output->room)
        return TIDE_FAIL(TIDE_IO_ERROR, "cannot write %s: it would pass the limit on file size (ulimit -f)",
                         output->path);
    output->room -= count;
    return fwrite(data, 1, count, output->stream) == count ? TIDE_OK
                                                           : tide_fail_on_file("write", output->path);
}

tide_status tide_output_flush(tide_output *output)
{
    FILE *stream = output->stream;
    if (fflush(stream) != 0 || fsync(fileno(stream)) != 0)
        return tide_fail_on_file("write", output->path);
    output->stream = NULL;
    return fclose(stream) == 0 ? TIDE_OK : tide_fail_on_file("write", output->path);
}

/* Makes a rename outlast a power cut. A failure is not reported, since the new file is in place. */
static void sync_folder_of(const char *path)
{
    char *folder = beside(path, ".");
    int descriptor = folder ? open(folder, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
    free(folder);
}

tide_status tide_output_commit(tide_output *output)
{
    if (rename(output->temporary, output->target) != 0)
        return tide_fail_on_file("write", output->path);
    free(output->temporary);
    output->temporary = NULL;
    sync_folder_of(output->target);
    return TIDE_OK;
}

void tide_output_close(tide_output *output)
{
    if (output->stream)
        fclose(output->stream);
    if (output->temporary)
        unlink(output->temporary);
    free(output->temporary);
    free(output->target);
    free(output->path);
    *output = (tide_output){0};
}

tide_status tide_save_bytes(const void *bytes, size_t count, const char *path)
{
    tide_output output = {0};
    TIDE_TRY(tide_output_open(&output, path));
    tide_status status = tide_output_write(&output, bytes, count);
    if (status == TIDE_OK)
        status = tide_output_flush(&output);
    if (status == TIDE_OK)
        status = tide_output_commit(&output);
    tide_output_close(&output);
    return status;
}
