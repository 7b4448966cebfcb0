/* What torch.save writes: a zip archive with one folder, which holds a pickle and a file per storage. */
#pragma once

#include "io/archive.h"
#include "tide/files.h"

bool tide_pytorch_recognises(const tide_archive *archive);

/* Fills the NONE at `datum`, which is to be released whatever this returns. */
tide_status tide_pytorch_read(tide_datum *datum, const tide_archive *archive, tide_device device);
