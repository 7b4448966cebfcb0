#include "tide/journal.h"

#include <stdlib.h>

#include "dispatch/apply.h"

typedef struct entry {
    struct entry *earlier;
    tide_tensor *tensor, *copy;
    uint64_t version;
} entry;

struct tide_journal {
    entry *latest;
};

tide_status tide_journal_new(tide_journal **out)
{
    tide_journal *journal = tide_calloc(1, sizeof *journal);
    if (!journal)
        return TIDE_OUT_OF_MEMORY;
    *out = journal;
    return TIDE_OK;
}

static void free_entry(entry *e)
{
    tide_tensor_release(e->tensor);
    tide_tensor_release(e->copy);
    free(e);
}

tide_status tide_journal_note(tide_journal *journal, tide_tensor *tensor)
{
    entry *e = tide_malloc(1, sizeof *e);
    if (!e)
        return TIDE_OUT_OF_MEMORY;
    *e = (entry){journal->latest, tide_tensor_retain(tensor), NULL, tensor->storage->version};
    tide_status status = tide_tensor_empty(&e->copy, &tensor->shape, tensor->dtype, tensor->device);
    if (status == TIDE_OK)
        status = tide_copy_elements(e->copy, tensor);
    if (status == TIDE_OK)
        journal->latest = e;
    else
        free_entry(e);
    return status;
}

static tide_status restore(const entry *e)
{
    TIDE_REQUIRE(tide_shape_equal(&e->tensor->shape, &e->copy->shape),
                 "a write to %s cannot be undone, because it has since become %s", TIDE_SHOW(e->copy),
                 TIDE_SHOW(e->tensor));
    e->tensor->storage->version = e->version;
    e->tensor->storage->identity = 0; /* the versions after this one will now stand for other elements */
    return tide_copy_elements(e->tensor, e->copy);
}

tide_status tide_journal_roll_back(tide_journal *journal)
{
    tide_status status = TIDE_OK;
    for (const entry *e = journal->latest; e && status == TIDE_OK; e = e->earlier)
        status = restore(e);
    tide_journal_free(journal);
    return status;
}

void tide_journal_free(tide_journal *journal)
{
    for (entry *e = journal ? journal->latest : NULL, *earlier; e; e = earlier) {
        earlier = e->earlier;
        free_entry(e);
    }
    free(journal);
}
