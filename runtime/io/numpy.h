/* NumPy's files. Both fill the NONE at `datum`, which is to be released whatever they return. */
#pragma once

#include "io/archive.h"
#include "tide/files.h"

/* One array, which ends the stream, as a tensor. */
tide_status tide_npy_read(tide_datum *datum, tide_stream *stream, tide_device device);

/* An archive of arrays, as a table from name to tensor. */
tide_status tide_npz_read(tide_datum *datum, const tide_archive *archive, tide_device device);
