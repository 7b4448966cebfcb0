/* Undoing writes. While tide_modes.journal is set, an op keeps a copy of each tensor that it is about to
 * write to. The tape is not covered, so set no_grad too. */
#pragma once

#include "tide/op.h"

TIDE_BEGIN_API

tide_status tide_journal_new(tide_journal **out);
/* Gives the tensors their elements and versions back, and frees the journal whatever the status. */
tide_status tide_journal_roll_back(tide_journal *journal);
/* Leaves the tensors as they are. Accepts NULL. */
void tide_journal_free(tide_journal *journal);

TIDE_END_API
