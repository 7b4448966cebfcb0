/* From one sample on disk to its fields. Any number of threads may do this at once. */
#pragma once

#include "core/base.h"
#include "tide/loader.h"

/* Where one field of a batch goes. */
typedef struct tide_column {
    const tide_field *field;
    tide_tensor *stack;  /* with a row for each sample, if the field is stacked */
    tide_tensor **items; /* otherwise, a slot for each */
} tide_column;

/* Makes room for `count` samples. Follow it with tide_column_release, whatever it returns. */
tide_status tide_column_init(tide_column *column, const tide_field *field, size_t count, bool pins);
void tide_column_release(tide_column *column, size_t count);
/* Puts sample `from` in the place of an earlier one. */
void tide_column_move(tide_column *column, size_t to, size_t from);

/* Fills `row` of every column. A failure names the sample. */
tide_status tide_sample_load(tide_column *columns, size_t column_count, size_t row, const tide_sample *sample,
                             tide_generator key);

/* Fails, naming the record, unless the feature is an image that decodes. */
tide_status tide_record_check_image(const tide_record *record, const char *name);
