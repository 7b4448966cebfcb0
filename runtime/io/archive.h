/* Reading zip archives, through libzip, which is loaded on first use. */
#pragma once

#include "io/stream.h"

typedef struct tide_archive {
    struct zip *zip;
    int64_t count; /* of members, which are numbered from 0 */
} tide_archive;

/* Fails if the members claim more bytes than the file could hold, so their sizes may be trusted. */
tide_status tide_archive_open(tide_archive *out, const tide_input *input);
void tide_archive_close(tide_archive *archive);

/* Valid while the archive is open. */
const char *tide_archive_name(const tide_archive *archive, int64_t member);
/* The member's number, or -1. */
int64_t tide_archive_find(const tide_archive *archive, const char *name);

/* Calls `reader`, which must read the whole member, and then checks the checksum. A failure names the
 * member; what `reader` has made by then is the caller's to release. */
tide_status tide_archive_read(const tide_archive *archive, int64_t member,
                              tide_status (*reader)(void *context, tide_stream *stream), void *context);
